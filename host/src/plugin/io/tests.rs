//! Imports against an API server whose every answer is late, on a paused clock.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::{CallIo, ClusterIo, Dialler, Route};
use crate::config::names::Install;
use crate::k8s::LeanPod;
use crate::plugin::sandbox::{Effect, Endpoint, ImportTimer, IoError, PluginIo, Reply, SecretKey, Tls};
use crate::support::sync::lock;

const LATE: Duration = Duration::from_secs(2);

fn pod(uid: &str) -> Value {
    let status = json!({"phase": "Running", "podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]});
    json!({"metadata": {"name": "db-0", "uid": uid}, "spec": {"containers": []}, "status": status})
}

struct Fixture {
    io: CallIo,
    app: TcpListener,
    /// The last part of each path that the API server was asked for.
    asked: Arc<Mutex<Vec<String>>>,
}

impl Fixture {
    /// The pod is replaced once the API server has been asked so many times.
    fn new(route: Route, replaced_after: usize) -> Self {
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let log = asked.clone();
        let service = tower::service_fn(move |request: hyper::Request<kube::client::Body>| {
            let (name, mut log) = (request.uri().path().rsplit('/').next().unwrap(), lock(&log));
            let body = match name {
                "db-0" => pod(if log.len() < replaced_after { "first" } else { "second" }),
                _ => json!({"data": {"ca.crt": ""}}),
            };
            log.push(name.into());
            async move {
                tokio::time::sleep(LATE).await;
                std::io::Result::Ok(hyper::Response::new(kube::client::Body::from(body.to_string().into_bytes())))
            }
        });
        let cluster = ClusterIo {
            client: kube::Client::new(service, "shop"),
            install: Install { namespace: "offramp-system".into(), scope: Vec::new() },
            dialler: Dialler::new(route),
            kinds: Default::default(),
            leadership: None,
        };
        crate::support::crypto::provider();
        let pods = [Arc::new(serde_json::from_value::<LeanPod>(pod("first")).unwrap().into())];
        let app = TcpListener::bind("127.0.0.1:0").unwrap();
        app.set_nonblocking(true).unwrap();
        Self { io: CallIo::new(Arc::new(cluster), "shop", &pods), app, asked }
    }

    /// Panics if a timeout as short as the API server's delay runs out.
    async fn connect(&mut self, tls: bool) -> Result<Reply, IoError> {
        let authority = Some(SecretKey { name: "ca".into(), key: "ca.crt".into() });
        let tls = tls.then(|| Box::new(Tls { server_name: None, authority, identity: None }));
        let to = Endpoint { pod: "db-0".into(), port: self.app.local_addr().unwrap().port(), tls };
        let (timer, effect) = (ImportTimer::default(), Effect::Connect { to, stream: 1 });
        timer.run(LATE / 2, self.io.perform(&effect, &timer)).await.unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_confirmation_is_not_the_apps_time_and_lasts_a_second_from_its_arrival() {
    let mut fixture = Fixture::new(Route::Direct, 1);
    for _ in 0..2 {
        assert_eq!(fixture.connect(false).await, Ok(Reply::Done));
    }
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!(fixture.connect(false).await, Err(IoError::Unreachable("db-0 has gone".into())));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_replaced_while_a_secret_is_read_is_not_dialled() {
    let mut fixture = Fixture::new(Route::Direct, 2);
    assert_eq!(fixture.connect(true).await, Err(IoError::Unreachable("db-0 has gone".into())));
    assert_eq!(*lock(&fixture.asked), ["db-0", "ca", "db-0"]);
    assert!(fixture.app.accept().is_err());
}

#[tokio::test(start_paused = true)]
async fn opening_a_port_forward_or_a_command_is_not_the_apps_time() {
    let mut fixture = Fixture::new(Route::PortForward, usize::MAX);
    assert!(fixture.connect(false).await.unwrap_err().to_string().starts_with("cannot port-forward"));
    let (timer, (argv, stdin)) = (ImportTimer::default(), Default::default());
    let exec = Effect::Exec { pod: "db-0".into(), container: "db".into(), argv, stdin, read_only: false };
    assert!(timer.run(LATE / 2, fixture.io.perform(&exec, &timer)).await.is_ok());
    assert_eq!(*lock(&fixture.asked), ["db-0", "portforward", "db-0", "exec"]);
}

#[tokio::test(start_paused = true)]
async fn the_ports_and_conditions_of_a_successor_are_not_given_for_the_pod() {
    let mut fixture = Fixture::new(Route::Direct, 1);
    let (ports, conditions) = (Effect::Ports { pod: "db-0".into() }, Effect::Conditions { pod: "db-0".into() });
    assert_eq!(fixture.io.perform(&ports, &ImportTimer::default()).await, Ok(Reply::Ports(Vec::new())));
    for effect in [ports, conditions] {
        assert_eq!(
            fixture.io.perform(&effect, &ImportTimer::default()).await,
            Err(IoError::Unreachable("db-0 has gone".into()))
        );
    }
}
