//! `offramp push` publishes a module, to no registry but the one that it is told by name.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use oci_client::Reference;

use super::output::print;
use crate::config::policy::Module;
use crate::plugin::fetch::{Repository, users_docker_config};

#[derive(clap::Args)]
pub struct Args {
    /// The component
    file: PathBuf,
    /// Where to publish it, as oci://HOST/REPOSITORY[:TAG]. Credentials come from Docker's config.json
    reference: String,
    /// Use HTTP and not HTTPS
    #[arg(long)]
    plain_http: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let bytes = std::fs::read(&args.file).with_context(|| format!("cannot read {}", args.file.display()))?;
    let module = Module::read(&bytes, 1 << 30)?;
    let name = args.reference.trim_start_matches("oci://");
    let reference: Reference = name.parse().with_context(|| format!("`{name}` is not HOST/REPOSITORY[:TAG]"))?;
    // A reference with no host would silently mean Docker Hub.
    ensure!(
        name.starts_with(reference.registry()) && reference.digest().is_none(),
        "write the target as oci://HOST/REPOSITORY[:TAG]"
    );
    let place = format!("{}/{}", reference.registry(), reference.repository());
    let repository = Repository::open(reference, args.plain_http, users_docker_config().as_deref())?;
    let digest = repository.push(module).await.with_context(|| format!("cannot push to {place}"))?;
    print(format!("oci://{place}@{digest}\n"))
}
