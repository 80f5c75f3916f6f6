//! `offramp doctor` tries an install from end to end, with its user's rights. It asks no policy, and removes the one
//! workload that it makes.

mod findings;
mod gates;
mod install;
mod policies;
mod rights;

use anyhow::{Result, ensure};

use self::findings::Doctor;
use super::local::BundledArgs;
use super::output::print;
use crate::config::names::{self, DEFAULT_NAMESPACE, Install};
use crate::k8s::Connection;

#[derive(clap::Args)]
pub struct Args {
    /// The host's own namespace
    #[arg(long, env = "OFFRAMP_NAMESPACE", value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = names::namespace)]
    host_namespace: String,
    /// Try the gates and the policies only here [default: the gates in one namespace, and every policy]
    #[arg(short, long, value_parser = names::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    bundled: BundledArgs,
}

impl Doctor {
    async fn examine(&mut self, only: Option<&str>) -> Result<()> {
        let version = install::version(&self.client).await?;
        if !self.report("version", Ok(version))? || !self.report("CRDs", install::crds(&self.client).await)? {
            return Ok(());
        }
        self.report("leader", install::leader(&self.client, &self.install).await)?;
        let has_webhook = self.report("webhook", install::webhook(&self.client, &self.install).await)?;
        let served = match install::served_namespaces(&self.client, &self.install, only).await {
            Ok(Ok(served)) => served,
            Ok(Err(finding)) => return self.report("gates", Ok(finding)).map(drop),
            Err(error) => return self.report("gates", Err(error)).map(drop),
        };
        let own = self.client.default_namespace();
        if let Some(namespace) = served.iter().find(|name| *name == own).or(served.first()) {
            self.report("host's rights", rights::of_host(&self.client, &self.install, namespace).await)?;
            gates::examine(self, namespace).await?;
        }
        policies::examine(self, &served, has_webhook).await
    }
}

pub async fn run(Args { host_namespace, namespace, connection, bundled }: Args) -> Result<()> {
    let (client, install) = (connection.client().await?, Install { namespace: host_namespace, scope: Vec::new() });
    let mut doctor = Doctor { connection, client, install, bundled: bundled.open()?, failures: 0 };
    doctor.examine(namespace.as_deref()).await?;
    ensure!(doctor.failures == 0, "{} of the checks failed", doctor.failures);
    print("Offramp is working.\n")
}
