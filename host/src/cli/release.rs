//! `offramp release` lets one pod go, with its user's rights and no host. It deletes a claim only when told to.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Event, ObjectReference, PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client};
use serde_json::json;

use super::output::print;
use crate::domain::model::{KEPT, RELEASED, Set, split_ordinal};
use crate::k8s::{Connection, explain, gone, live, new_event, reference, timed, user_name};

#[derive(clap::Args)]
pub struct Args {
    /// The pod, or the name of a lost one
    pod: String,
    /// Its namespace [default: the context's]
    #[arg(short, long, value_parser = crate::config::names::namespace)]
    namespace: Option<String>,
    /// What becomes of its volume claims; they are kept unless you say otherwise
    #[arg(long, value_enum)]
    claims: Option<Claims>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Claims {
    /// Keep the data, and stop trying to drain it
    Keep,
    /// Delete the data, and the pod with it
    Delete,
}

pub async fn run(args: Args) -> Result<()> {
    let name = args.pod.strip_prefix("pod/").or(args.pod.strip_prefix("pods/")).unwrap_or(&args.pod);
    ensure!(crate::config::policy::is_dns_name(name), "`{name}` is not a pod's name");
    let client = args.connection.client().await?;
    let namespace = args.namespace.as_deref().unwrap_or(client.default_namespace());
    let pod = live::pod(&client, namespace, name).await?;
    let set = match split_ordinal(name).filter(|_| pod.as_ref().is_none_or(|pod| pod.ordinal.is_some())) {
        Some((set, _)) => live::set(&client, namespace, set).await?,
        None => None,
    };
    let claims = claims_of(&client, namespace, name, set.as_ref()).await?;
    let names = claims.iter().filter_map(|claim| claim.metadata.name.as_deref()).collect::<Vec<_>>().join(", ");
    let in_range =
        set.as_ref().zip(split_ordinal(name)).is_some_and(|(set, (_, ordinal))| set.range().contains(&ordinal));
    match (&pod, args.claims) {
        (None, _) if claims.is_empty() => bail!("there is no pod {name} in {namespace}, and no claim that it left"),
        (None, None) => {
            bail!("{name} has gone and left {names}; say what becomes of that with --claims keep or --claims delete")
        }
        (Some(_), Some(Claims::Delete)) if claims.is_empty() => {
            bail!("{name} has no StatefulSet's claims; leave out --claims")
        }
        _ => {}
    }

    let (pods, claim_api) = (
        Api::<Pod>::namespaced(client.clone(), namespace),
        Api::<PersistentVolumeClaim>::namespaced(client.clone(), namespace),
    );
    let deletes = args.claims == Some(Claims::Delete);
    // The claims come first: once the pod is released it may be gone in a moment.
    for claim in claims.iter().filter(|_| deletes || !in_range || pod.is_none()) {
        let claim_name = claim.metadata.name.as_deref().unwrap_or_default();
        if deletes {
            timed(claim_api.delete(claim_name, &only(claim.metadata.uid.clone())))
                .await
                .with_context(|| format!("cannot delete {claim_name}"))?;
            continue;
        }
        let owners: Vec<_> =
            claim.metadata.owner_references.iter().flatten().filter(|owner| owner.kind != "Pod").collect();
        let mark = pod.as_ref().map_or("lost", |pod| &pod.uid);
        let patch =
            json!({"metadata": {"uid": claim.metadata.uid, "annotations": {KEPT: mark}, "ownerReferences": owners}});
        timed(claim_api.patch(claim_name, &PatchParams::default(), &Patch::Merge(patch)))
            .await
            .with_context(|| format!("cannot keep {claim_name}"))?;
    }
    if let Some(pod) = &pod {
        let patch = Patch::Merge(json!({"metadata": {"uid": pod.uid, "annotations": {RELEASED: pod.uid}}}));
        timed(pods.patch(name, &PatchParams::default(), &patch))
            .await
            .with_context(|| format!("cannot release {name}"))?;
        if deletes {
            gone(timed(pods.delete(name, &only(Some(pod.uid.clone())))).await.map_err(Into::into))?;
        }
    }

    let fate = match (claims.is_empty(), deletes) {
        (true, _) => String::new(),
        (false, true) => format!(", deleting {names}"),
        (false, false) => format!(", keeping {names}"),
    };
    let user = user_name(&client).await.ok().flatten().unwrap_or("someone".into());
    let message = format!("{user} released {name} without its policies' verdict{fate}");
    let of_pod = pod.iter().map(|pod| reference("v1", "Pod", namespace, name, &pod.uid));
    let of_set = set.iter().map(|set| reference("apps/v1", "StatefulSet", namespace, &set.name, &set.uid));
    for about in of_pod.chain(of_set) {
        if let Err(error) = leave_event(&client, namespace, about, &message).await {
            eprintln!("warning: cannot record an event: {}", crate::domain::text::reason(explain(&error)));
        }
    }
    print(format!("released {name}{fate}\n"))
}

fn only(uid: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid, resource_version: None })
}

async fn claims_of(
    client: &Client,
    namespace: &str,
    pod: &str,
    set: Option<&Set>,
) -> Result<Vec<PersistentVolumeClaim>> {
    let (api, mut claims) = (Api::namespaced(client.clone(), namespace), Vec::new());
    for template in set.iter().flat_map(|set| &set.claim_templates) {
        claims.extend(timed(api.get_opt(&format!("{template}-{pod}"))).await?);
    }
    Ok(claims)
}

async fn leave_event(client: &Client, namespace: &str, about: ObjectReference, message: &str) -> Result<()> {
    let mut event = new_event(about, true, "Released", &crate::domain::text::line(message, 1024), "offramp-release");
    event.metadata.generate_name = Some("offramp-release-".into());
    timed(Api::<Event>::namespaced(client.clone(), namespace).create(&PostParams::default(), &event)).await?;
    Ok(())
}
