//! `offramp install` prints the manifests, and applies nothing. The Helm chart fills in the same files.

use anyhow::{Result, ensure};
use serde_json::json;

use super::output::print;
use crate::config::names::{HOST, Install, WEBHOOK_PORT};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    install: Install,
    /// Leave out the Deployment, for a host that runs outside the cluster
    #[arg(long)]
    external: bool,
    /// Point the webhooks at a host outside, such as https://192.0.2.1:9443
    #[arg(long, value_name = "URL", conflicts_with = "no_webhook")]
    webhook_url: Option<String>,
    /// Leave evictions and `kubectl delete pod` ungated
    #[arg(long)]
    no_webhook: bool,
    /// Have cert-manager issue the webhook's certificate
    #[arg(long, conflicts_with_all = ["external", "no_webhook", "webhook_url"])]
    cert_manager: bool,
    /// The host's image
    #[arg(long, default_value = concat!("offramp:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// Print only the custom resource definitions
    #[arg(long)]
    crds_only: bool,
    /// More flags for `offramp run`
    #[arg(last = true, value_name = "RUN FLAGS")]
    run_flags: Vec<String>,
}

macro_rules! manifest {
    ($name:literal) => {
        include_str!(concat!("../../manifests/", $name, ".yaml")).to_string()
    };
}

pub fn run(args: &Args) -> Result<()> {
    let Args { install, external, cert_manager, .. } = args;
    ensure!(
        !install.scope.contains(&install.namespace),
        "the host cannot serve its own namespace; take it out of --namespaces"
    );
    if args.crds_only {
        return print(manifest!("crds"));
    }
    let has_webhook = !args.no_webhook && (!external || args.webhook_url.is_some());
    if !has_webhook {
        eprintln!("note: with no webhook, evictions and `kubectl delete pod` are not gated; --webhook-url adds one");
    }
    // A gate whose CRD is missing refuses everything that it matches, so the CRDs come first.
    let mut parts = vec![manifest!("crds"), manifest!("namespace"), manifest!("access")];
    parts.extend(install.scope.is_empty().then(|| manifest!("serve-all")));
    parts.extend(install.scope.iter().map(|tenant| manifest!("serve-one").replace("$TENANT", tenant)));
    parts.extend(cert_manager.then(|| manifest!("cert-manager")));
    parts.extend((!external).then(|| manifest!("host")));
    parts.push(manifest!("gates"));
    parts.extend(has_webhook.then(|| manifest!("webhook")));

    let (operator, values) = match install.scope.is_empty() {
        true => ("NotIn", vec![install.namespace.clone()]),
        false => ("In", install.scope.clone()),
    };
    let client = match &args.webhook_url {
        Some(url) => json!({"url": webhook_url(url)?}),
        None => json!({"service": {"name": HOST, "namespace": install.namespace}}),
    };
    let injection = json!({"cert-manager.io/inject-ca-from": format!("{}/offramp-tls", install.namespace)});
    let mut flags =
        ["run", "--cache-dir=/cache", "--log-format=json", "--shutdown-delay=5s"].map(String::from).to_vec();
    flags.extend((!install.scope.is_empty()).then(|| format!("--namespaces={}", install.scope.join(","))));
    flags.extend(cert_manager.then(|| "--tls-dir=/tls".into()));
    flags.extend(args.run_flags.iter().cloned());
    // Outside the cluster people may share the host's credentials, so its deletes go to the webhook like any other.
    let hosts_user =
        if *external { String::new() } else { format!(", 'system:serviceaccount:{}:{HOST}'", install.namespace) };
    let fields = [
        ("$HOSTS_USER", hosts_user),
        ("$PREFIX", install.prefix()),
        ("$NAMESPACE", install.namespace.clone()),
        ("$SCOPE", json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": operator, "values": values}]}).to_string()),
        ("$RESOURCES", json!({"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}}).to_string()),
        ("$WEBHOOK_ANNOTATIONS", if *cert_manager { injection } else { json!({"offramp.dev/certificate": "self-managed"}) }.to_string()),
        ("$CLIENT", client.to_string()),
        ("$IMAGE", json!(args.image).to_string()),
        ("$ARGS", json!(flags).to_string()),
    ];
    print(fields.iter().fold(parts.join("---\n"), |text, (field, value)| text.replace(field, value)))
}

fn webhook_url(url: &str) -> Result<String> {
    let parsed =
        url.parse::<hyper::Uri>().ok().filter(|uri| uri.scheme_str() == Some("https") && uri.query().is_none());
    let Some((uri, authority)) = parsed.as_ref().and_then(|uri| Some((uri, uri.authority()?))) else {
        anyhow::bail!("--webhook-url must be an https URL, such as https://192.0.2.1:{WEBHOOK_PORT}");
    };
    Ok(format!("https://{authority}{}/admit", uri.path().trim_end_matches('/')))
}
