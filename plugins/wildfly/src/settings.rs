//! The policy's settings.

use std::time::Duration;

use offramp_sdk::flaws::{self, Setting};
use offramp_sdk::net::{Port, Tls};
use offramp_sdk::secrets::Credentials;
use offramp_sdk::{Container, Pod, Policy, Result, Span, allow, bail};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WildFly {
    pub transport: Transport,
    pub management_port: Option<Port>,
    pub credentials: Option<Credentials>,
    pub tls: Setting<Tls>,
    pub recovery_port: Port,
    /// The server's `periodicRecoveryPeriod`.
    pub recovery_period: Span,
    /// The pause before each scan. The first pause outlasts any scan that began while transactions
    /// were live, which a request would merely join. The second lets an orphaned branch reach the
    /// age (`orphanSafetyInterval`) below which no scan rolls it back.
    pub scan_interval: Span,
    /// Whether to look in a thread dump for transactions that are being completed.
    pub check_threads: bool,
    /// Whether scans count only while every XA datasource can connect.
    pub check_datasources: bool,
    /// Whether `ejb-xa-recovery` must be seen to be empty, on a server that can have one.
    pub check_remote_ejb: bool,
    pub container: Setting<String>,
    pub exec: Setting<Exec>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Transport {
    Http,
    Cli,
}

/// Paths in the server's container.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Exec {
    pub jboss_home: Option<String>,
    pub data_dir: Setting<String>,
}

impl Default for WildFly {
    fn default() -> Self {
        Self {
            transport: Transport::Http,
            management_port: None,
            credentials: None,
            tls: Setting::default(),
            recovery_port: 4712.into(),
            recovery_period: Span::from_secs(120),
            scan_interval: Span::from_secs(20),
            check_threads: true,
            check_datasources: true,
            check_remote_ejb: true,
            container: Setting::default(),
            exec: Setting::default(),
        }
    }
}

impl Policy for WildFly {
    fn validate(&self) -> Result<()> {
        if self.recovery_period.0.is_zero() {
            bail!("recoveryPeriod must not be zero; give the server's periodicRecoveryPeriod, such as 120s");
        }
        if self.transport == Transport::Cli && self.exec.get().is_none() {
            bail!("transport: cli runs jboss-cli.sh in the pod; add `exec: {{}}`, and the container to allow.exec");
        }
        if self.transport == Transport::Cli && (self.credentials.is_some() || self.tls.get().is_some()) {
            bail!("transport: cli authenticates locally in the pod; remove `credentials` and `tls`");
        }
        let mut paths =
            self.exec.get().into_iter().flat_map(|exec| [exec.jboss_home.as_ref(), exec.data_dir.get()]).flatten();
        if let Some(path) = paths.find(|path| !path.starts_with('/')) {
            bail!("exec: `{path}` must be an absolute path");
        }
        self.report_empty_keys();
        self.report_denied_port()?;
        self.tls.get().map_or(Ok(()), Tls::validate)
    }
}

impl WildFly {
    /// The port of the management API.
    pub fn web_port(&self) -> Port {
        let usual = if self.tls.get().is_some() { 9993 } else { 9990 };
        self.management_port.clone().unwrap_or(usual.into())
    }

    /// The host cannot tell that `tls` moves the port.
    fn report_denied_port(&self) -> Result<()> {
        let (allow, port) = (allow::get()?, self.web_port());
        if self.transport == Transport::Http && !allow.ports.is_empty() && allow.lacks_port(&port) {
            flaws::report(&format!("management is reached on port {port}, which allow.ports lacks; add it there"));
        }
        Ok(())
    }

    fn report_empty_keys(&self) {
        let no_data_dir = self.exec.get().is_some_and(|exec| exec.data_dir.is_left_empty());
        // A port that is given speaks either TLS or not, so a mistake there holds the pod.
        let plain_port =
            self.tls.is_left_empty() && self.management_port.is_none() && self.transport == Transport::Http;
        for (name, empty, effect, value) in [
            ("exec", self.exec.is_left_empty(), "ejb-xa-recovery cannot be checked", "`{}`"),
            ("exec.dataDir", no_data_dir, "the wrong directory may be checked", "a path"),
            ("container", self.container.is_left_empty(), "the first container is taken for the server", "a name"),
            ("tls", plain_port, "management is reached over plain HTTP", "a `secret`"),
        ] {
            if empty {
                flaws::report(&format!("settings.{name} is empty, so {effect}; give it {value}, or remove the key"));
            }
        }
    }

    /// How long two whole periodic scans may take to pass. The period runs from the end of one scan
    /// to the start of the next, so each cycle also gets time for the scan itself.
    pub fn two_cycles(&self) -> Duration {
        self.recovery_period.0.saturating_add(self.scan_interval.0).saturating_mul(2)
    }

    /// The containers that may hold the server: the one that is named, or else all of them.
    pub fn containers<'a>(&self, pod: &'a Pod) -> Result<Vec<&'a Container>> {
        let wanted =
            |container: &&Container| self.container.get().map_or(!container.init, |name| *name == container.name);
        let containers: Vec<_> = pod.containers.iter().filter(wanted).collect();
        if let Some(name) = self.container.get().filter(|_| containers.is_empty()) {
            bail!("{} has no container {name}; set `container` to the one that runs WildFly", pod.name);
        }
        Ok(containers)
    }
}
