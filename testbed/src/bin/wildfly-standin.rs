//! The WildFly stand-in as a program, to run in a real container: `wildfly-standin POD IP`.

use std::net::{IpAddr, Ipv4Addr};

use offramp_standins::wildfly::{RECOVERY_PORT, WildFly};
use offramp_standins::{App, Port, Shared, Start};
use offramp_testbed::Server;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let [_, pod, ip]: [String; 3] =
        std::env::args().collect::<Vec<_>>().try_into().expect("a pod's name and its address");
    let app = Shared::new(WildFly::new());
    app.lock().started(Start { pod: &pod, ip: &ip, empty_volume: true });
    let (ports, mut listeners) = (app.lock().ports(&pod), Vec::new());
    for port in ports {
        // As WildFly binds them in a pod.
        let address: IpAddr = if port == Port::Tcp(RECOVERY_PORT) {
            ip.parse().expect("an address")
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        listeners.push(
            Server { app: app.erased(), pod: pod.clone(), port, tls: None }.listen(address).await.expect("a free port"),
        );
    }
    tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()).expect("a handler").recv().await;
}
