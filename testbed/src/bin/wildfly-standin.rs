//! The WildFly stand-in as a program, to run in a real container.
//!
//! `wildfly-standin POD IP` is the server. Linked to as `jboss-cli.sh`, it is that server's command line.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;

use anyhow::{Context, Result};
use offramp_standins::wildfly::{RECOVERY_PORT, WildFly};
use offramp_standins::{App, Port, Shared, Start};
use offramp_testbed::Server;
use tokio::signal::unix::{SignalKind, signal};

/// Only a process in the container can reach it, as with WildFly's local authentication.
const CLI_SOCKET: &str = "/cli.sock";

fn main() -> Result<ExitCode> {
    match &std::env::args().collect::<Vec<_>>()[..] {
        argv @ [program, ..] if program.ends_with("jboss-cli.sh") => cli(argv),
        [_, pod, ip] => serve(pod, ip).map(|()| ExitCode::SUCCESS),
        _ => anyhow::bail!("give a pod's name and its address"),
    }
}

fn cli(argv: &[String]) -> Result<ExitCode> {
    let mut server = UnixStream::connect(CLI_SOCKET)?;
    serde_json::to_writer(&server, argv)?;
    server.shutdown(Shutdown::Write)?;
    let mut reply = String::new();
    server.read_to_string(&mut reply)?;
    let (code, output): (u8, String) = serde_json::from_str(&reply)?;
    std::io::stdout().write_all(output.as_bytes())?;
    Ok(code.into())
}

#[tokio::main(flavor = "current_thread")]
async fn serve(pod: &str, ip: &str) -> Result<()> {
    let app = Shared::new(WildFly::new());
    app.lock().started(Start { pod, ip, empty_volume: true });
    let (ports, mut listeners) = (app.lock().ports(pod), Vec::new());
    for port in ports {
        // As WildFly binds them in a pod.
        let address: IpAddr = if port == Port::Tcp(RECOVERY_PORT) { ip.parse()? } else { Ipv4Addr::UNSPECIFIED.into() };
        let server = Server { app: app.erased(), pod: pod.into(), port, tls: None };
        listeners.push(server.listen(address).await.context("a port is taken")?);
    }
    let (clients, pod) = (UnixListener::bind(CLI_SOCKET)?, pod.to_string());
    std::thread::spawn(move || {
        clients.incoming().flatten().try_for_each(|client| {
            let argv: Vec<String> = serde_json::from_reader(&client)?;
            serde_json::to_writer(&client, &app.lock().exec(&pod, &argv))
        })
    });
    signal(SignalKind::terminate())?.recv().await;
    Ok(())
}
