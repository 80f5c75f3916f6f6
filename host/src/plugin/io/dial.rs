//! Opens a stream to a pod, directly or through the API server.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Stream;
use crate::domain::model::Pod;
use crate::plugin::sandbox::IoError;
use crate::support::sync::lock;

const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a namespace keeps using port-forward before a direct dial is tried again.
const DETOUR_LASTS: Duration = Duration::from_secs(600);
/// A port-forward opens before the kubelet has dialled, and a refusal follows. One that comes
/// later than this shows as a closed stream.
const REFUSAL_COMES: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Route {
    /// In a cluster, dial directly and fall back on port-forward; outside one, the reverse
    Auto,
    Direct,
    PortForward,
}

pub struct Dialler {
    route: Route,
    in_cluster: bool,
    /// The namespaces in which the second choice worked and the first did not.
    detours: Mutex<HashMap<String, Instant>>,
}

/// Why one route did not work.
enum Miss {
    /// The other route might.
    NoWay(String),
    Final(IoError),
}

impl Dialler {
    pub fn new(route: Route) -> Self {
        Self { route, in_cluster: std::env::var_os("KUBERNETES_SERVICE_HOST").is_some(), detours: Mutex::default() }
    }

    pub async fn dial(
        &self,
        client: &Client,
        namespace: &str,
        pod: &Pod,
        port: u16,
    ) -> Result<Box<dyn Stream>, IoError> {
        let addresses = addresses(pod, port)?;
        // PluginIo a cluster a pod's address may well belong to some other machine.
        let near = self.in_cluster || addresses[0].ip().is_loopback();
        let mut routes = match self.route {
            Route::Auto if near => vec![Route::Direct, Route::PortForward],
            Route::Auto => vec![Route::PortForward, Route::Direct],
            only => vec![only],
        };
        let first_choice = routes[0];
        if near && lock(&self.detours).get(namespace).is_some_and(|since| since.elapsed() < DETOUR_LASTS) {
            routes.reverse();
        }
        let mut misses = Vec::new();
        for route in routes {
            let opened = match route {
                Route::Direct => direct(pod, &addresses).await,
                _ => forward(client, namespace, pod, port).await,
            };
            match opened {
                Ok(stream) if misses.is_empty() => return Ok(stream),
                Ok(stream) => {
                    let mut detours = lock(&self.detours);
                    detours.retain(|known, since| known != namespace && since.elapsed() < DETOUR_LASTS);
                    detours.extend((route != first_choice).then(|| (namespace.into(), Instant::now())));
                    return Ok(stream);
                }
                Err(Miss::NoWay(why)) => {
                    tracing::debug!(namespace, "{}", crate::domain::text::reason(&why));
                    misses.push(why);
                }
                Err(Miss::Final(IoError::Unreachable(why))) if near => misses.push(why),
                Err(Miss::Final(error)) => return Err(error),
            }
        }
        Err(IoError::Unreachable(misses.join("; ")))
    }
}

/// At least one.
pub fn addresses(pod: &Pod, port: u16) -> Result<Vec<SocketAddr>, IoError> {
    let plausible = |ip: &IpAddr| match ip {
        _ if ip.is_unspecified() || ip.is_multicast() => false,
        IpAddr::V4(ip) => !ip.is_link_local(),
        IpAddr::V6(ip) => !ip.is_unicast_link_local(),
    };
    let ips = pod.ips.iter().filter_map(|ip| ip.parse::<IpAddr>().ok()).map(|ip| ip.to_canonical()).filter(plausible);
    let addresses: Vec<_> = ips.map(|ip| SocketAddr::new(ip, port)).collect();
    if addresses.is_empty() { Err(IoError::Unreachable(format!("{} has no address", pod.name))) } else { Ok(addresses) }
}

/// A dual-stack pod may listen on either family, so each address is tried.
async fn direct(pod: &Pod, addresses: &[SocketAddr]) -> Result<Box<dyn Stream>, Miss> {
    let mut miss = None;
    for address in addresses {
        let place = format!("{} at {address}", pod.name);
        match timeout(DIAL_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => {
                stream.set_nodelay(true).ok();
                return Ok(Box::new(stream));
            }
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => {
                miss = Some(Miss::Final(IoError::Refused(format!("{place} refused the connection"))));
            }
            Ok(Err(error)) => miss = miss.or(Some(Miss::NoWay(format!("cannot dial {place}: {error}")))),
            Err(_) => miss = miss.or(Some(Miss::NoWay(format!("cannot dial {place}: no answer")))),
        }
    }
    Err(miss.unwrap_or(Miss::NoWay(format!("{} has no address", pod.name))))
}

async fn forward(client: &Client, namespace: &str, pod: &Pod, port: u16) -> Result<Box<dyn Stream>, Miss> {
    let no_way = |why: String| Miss::NoWay(format!("cannot port-forward to {}: {why}", pod.name));
    let api = Api::<core::Pod>::namespaced(client.clone(), namespace);
    let mut tunnel =
        api.portforward(&pod.name, &[port]).await.map_err(|error| no_way(crate::k8s::explain(&error.into())))?;
    let (mut inner, refusal) =
        tunnel.take_stream(port).zip(tunnel.take_error(port)).ok_or_else(|| no_way("no stream".into()))?;
    let tunnel = Tunnel(tunnel);
    if let Ok(Some(error)) = timeout(REFUSAL_COMES, refusal).await {
        tracing::debug!(namespace, pod = pod.name, "port-forward: {}", crate::domain::text::reason(error));
        // This is not "refused": the app may be listening, where port-forward cannot go.
        let why = format!(
            "port-forward finds no listener on {}:{port}, and cannot reach one that is bound only to the pod's IP",
            pod.name
        );
        return Err(Miss::Final(IoError::Unreachable(why)));
    }
    let (stream, mut outer) = tokio::io::duplex(16 << 10);
    tokio::spawn(async move {
        let _tunnel = tunnel;
        let (mut from_pod, mut to_pod) = tokio::io::split(&mut inner);
        let (mut from_plugin, mut to_plugin) = tokio::io::split(&mut outer);
        tokio::select! {
            _ = tokio::io::copy(&mut from_pod, &mut to_plugin) => {}
            _ = tokio::io::copy(&mut from_plugin, &mut to_pod) => {}
        }
    });
    Ok(Box::new(stream))
}

/// Closes when dropped, even if the pod never hangs up.
struct Tunnel(kube::api::Portforwarder);

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.0.abort();
    }
}
