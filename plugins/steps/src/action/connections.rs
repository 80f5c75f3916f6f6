//! The `connections` of a step, which counts a pod's clients in the kernel's own tables. Any app has those.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use offramp_sdk::exec::Command;
use offramp_sdk::holding::Step;
use offramp_sdk::net::Port;
use offramp_sdk::{Container, ContainerState, Error, Pod, Result, Wait, bail};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::exec::end_of;
use super::{Call, unanswered};
use crate::expression::{Datum, Fields, Scope, Type};
use crate::given::Given;

pub const COUNTED: Type = Type::Record(&[&[("count", Type::Number), ("ports", Type::List(&Type::Number))]]);
const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
const ESTABLISHED: &str = "01";
const LISTENING: &str = "0A";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping, such as {} or {ports: [8080]}")]
pub struct Connections {
    #[serde(default)]
    ports: Given<Vec<Port>>,
    #[serde(default)]
    pub container: Given<String>,
}

struct Socket<'a> {
    port: u16,
    is_from_inside: bool,
    state: &'a str,
}

impl Connections {
    pub fn identity(&self) -> Json {
        json!(["connections", *self.container, Vec::from_iter(self.ports.iter().flatten().map(Port::to_string))])
    }

    pub fn check(&self, key: &str) -> Result<()> {
        if self.ports.as_ref().is_some_and(Vec::is_empty) {
            bail!(
                "{key}.ports: the list is empty, so nothing would be counted; name a port, or remove the key for all"
            );
        }
        Ok(())
    }

    /// The port of each connection that a client has open.
    pub fn count(&self, call: &Call) -> Step<Vec<u16>> {
        let pod = call.pod;
        if pod.host_network && self.ports.is_none() {
            return Err(Error::new(format!("{} shares its node's network, so name its `ports`", pod.name)).into());
        }
        let number = |port: &Port| port.on(pod).map(|it| it.port).map_err(|error| unanswered("naming a port", &error));
        let ports = self.ports.as_ref().map(|ports| ports.iter().map(number).collect()).transpose()?;
        let tables = self.read_tables(call)?;
        Ok(clients(&tables, ports).ok_or_else(|| Wait::new(format!("the TCP table of {} is cut short", pod.name)))?)
    }

    fn read_tables(&self, call: &Call) -> Step<String> {
        let (pod, timeout) = (call.pod.name.clone(), call.time_allowed()?.as_millis().try_into().ok());
        let container = self.container.clone().or_else(|| first_running(call.pod));
        let container = container.ok_or_else(|| Wait::new(format!("no container of {pod} is running")))?;
        let what = format!("reading the TCP table takes `cat`, or a `container` that has it, and `cat` in {container}");
        let argv = ["cat"].into_iter().chain(TABLES).map(String::from).collect();
        let output = Command { pod, container, argv, stdin: Vec::new(), timeout }.run_read_only();
        let output = output.map_err(|error| unanswered(&what, &error))?;
        let (tables, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        // A kernel with no IPv6 has no table for it.
        let lacks_second = output.exit_code == 1 && errors.contains(TABLES[1]) && errors.contains("No such file");
        match tables.matches("local_address").count() {
            2 if output.exit_code == 0 => Ok(tables.into()),
            1 if lacks_second => Ok(tables.into()),
            _ => Err(Wait::new(format!("{what} exited with {}: {}", output.exit_code, end_of(&output.stderr))).into()),
        }
    }
}

/// All of a pod's containers see the same tables.
fn first_running(pod: &Pod) -> Option<String> {
    let runs = |container: &&Container| matches!(container.state, ContainerState::Running(_));
    pod.containers.iter().filter(runs).min_by_key(|container| container.init).map(|container| container.name.clone())
}

/// None if a line cannot be read. With no `ports`, a connection from inside the pod is no client, since a sidecar may
/// keep one open for ever. Its own clients are counted on its own port.
fn clients(tables: &str, ports: Option<BTreeSet<u16>>) -> Option<Vec<u16>> {
    let lines = tables.strip_suffix('\n')?.lines().filter(|line| !line.contains("local_address"));
    let sockets: Vec<Socket> = lines.map(socket).collect::<Option<_>>()?;
    let listening: BTreeSet<u16> = sockets.iter().filter(|it| it.state == LISTENING).map(|it| it.port).collect();
    let is_client = |socket: &&Socket| match &ports {
        Some(ports) => ports.contains(&socket.port),
        None => listening.contains(&socket.port) && !socket.is_from_inside,
    };
    Some(sockets.iter().filter(|it| it.state == ESTABLISHED).filter(is_client).map(|it| it.port).collect())
}

/// Such as `0: 0500F40A:1F90 0100F40A:D431 01 …`.
fn socket(line: &str) -> Option<Socket<'_>> {
    let mut fields = line.split_ascii_whitespace().skip(1);
    let ((own, port), peer, state) =
        (fields.next()?.split_once(':')?, fields.next()?.split_once(':')?.0, fields.next()?);
    let is_from_inside = address(peer)?.to_canonical().is_loopback() || peer == own;
    Some(Socket { port: u16::from_str_radix(port, 16).ok()?, is_from_inside, state })
}

/// It is in words of four bytes, each with its lowest first.
fn address(hex: &str) -> Option<IpAddr> {
    let number = u128::from_str_radix(hex, 16).ok()?;
    Some(match hex.len() {
        8 => Ipv4Addr::from((number as u32).swap_bytes()).into(),
        _ => {
            let mut bytes = number.to_be_bytes();
            bytes.chunks_mut(4).for_each(<[u8]>::reverse);
            Ipv6Addr::from(bytes).into()
        }
    })
}

pub fn bind(scope: Scope, clients: Vec<u16>) -> Scope {
    scope.with("connections", move || {
        let ports = BTreeSet::from_iter(&clients).into_iter().map(|port| Datum::from(i64::from(*port)));
        Fields::default().with("count", clients.len() as i64).with("ports", ports.collect::<Datum>())
    })
}

#[cfg(test)]
mod tests {
    use super::clients;

    const TABLES: &str = "  sl  local_address rem_address   st
   0: 00000000:1F90 00000000:0000 0A 0
   1: 0500F40A:1F90 0100F40A:D431 01 0
   2: 0500F40A:1F90 0100F40A:D432 06 0
   3: 0100007F:1F90 0600007F:D433 01 0
   4: 0500F40A:D434 0900F40A:1538 01 0
   5: 0500F40A:1F90 0500F40A:D438 01 0
  sl  local_address remote_address st
   0: 00000000000000000000000000000000:2382 00000000000000000000000000000000:0000 0A 0
   1: 0000000000000000FFFF00000500F40A:2382 0000000000000000FFFF00000100F40A:D435 01 0
   2: 0000000000000000FFFF00000100007F:2382 0000000000000000FFFF00000100007F:D436 01 0
   3: 00000000000000000000000001000000:2382 00000000000000000000000001000000:D437 01 0
";

    #[test]
    fn a_client_is_whoever_has_connected_from_outside_or_to_a_port_that_is_named() {
        assert_eq!(clients(TABLES, None), Some(vec![8080, 9090]));
        assert_eq!(clients(TABLES, Some([8080].into())), Some(vec![8080, 8080, 8080]));
        assert_eq!(clients(TABLES, Some([81].into())), Some(vec![]));
    }

    #[test]
    fn a_table_that_is_cut_short_counts_nothing() {
        assert_eq!(clients(&TABLES[..TABLES.len() - 9], None), None);
        assert_eq!(clients("sl local_address\n0: 0500F40A:1F90\n", None), None);
    }
}
