//! `offramp release` lets pods go, with its user's rights and no host. It deletes a claim only when told to.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use serde_json::json;

use super::on_node;
use super::output::print;
use super::traces::{claims_of, keep, leave_event, user};
use super::wait::Workload;
use crate::domain::model::{self, Procedure, Queued, RELEASED, RELEASED_BY, Verdict, split_ordinal};
use crate::domain::plan;
use crate::k8s::workload;
use crate::k8s::{Connection, Guard, Writer, code_of, explain, gone, live, reference, reference_to, timed};
use crate::support::sync::now;

#[derive(clap::Args)]
pub struct Args {
    /// The pod, or the name of a lost one; or a workload such as statefulset/db, to free it from a refused policy or while no host leads
    #[arg(required_unless_present_any = ["all", "node"])]
    pod: Option<String>,
    /// Every pod that is being prepared or that a scale-down is holding, and every finish that waits
    #[arg(long, conflicts_with_all = ["pod", "claims"])]
    all: bool,
    /// Every guarded pod on this node, in every namespace unless one is named
    #[arg(long, value_name = "NAME", conflicts_with_all = ["pod", "claims", "all"])]
    node: Option<String>,
    /// With --all, in every namespace
    #[arg(short = 'A', long, conflicts_with_all = ["pod", "namespace"])]
    all_namespaces: bool,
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
    let client = args.connection.client().await?;
    if let Some(node) = &args.node {
        return release_node(&client, args.namespace.as_deref(), node).await;
    }
    let namespace = args.namespace.as_deref().unwrap_or(client.default_namespace());
    let Some(pod) = &args.pod else { return release_all(&client, (!args.all_namespaces).then_some(namespace)).await };
    let name = pod.strip_prefix("pod/").or(pod.strip_prefix("pods/")).unwrap_or(pod);
    if name.contains('/') {
        ensure!(
            args.claims.is_none(),
            "--claims is for one pod; a workload's release keeps the claims of its held pods"
        );
        return super::free::run(&client, namespace, &Workload::parse(name)?).await;
    }
    ensure!(crate::config::policy::is_dns_name(name), "`{name}` is not a pod's name");
    let guards = match live::guards(&client, Some(namespace)).await {
        // The right to patch a pod is enough to release it.
        Err(error) if matches!(code_of(&error), Some(403 | 404)) => Vec::new(),
        listed => listed.context("cannot list Guards")?,
    };
    if let Some(guard) = guards.iter().find(|guard| guard.ledger.current(name).is_some_and(Procedure::awaits_finish)) {
        end_finishing(&client, guard, |procedure| procedure.pod == name, |_| {}).await?;
        // Nothing wants such a pod gone, so a release would only wait for some later cause.
        if args.claims.is_none() && !guard.ledger.queue.iter().any(|queued| queued.pod == name) {
            return Ok(());
        }
    }
    print(format!("released {}\n", release(&client, namespace, name, args.claims).await?))
}

/// Stops waiting for the policies' `finish` or undo, and makes another change to each procedure that takes budget.
/// Returns how many procedures it ends.
async fn end_finishing(
    client: &Client,
    guard: &Guard,
    is_meant: impl Fn(&Procedure) -> bool,
    change: fn(&mut Procedure),
) -> Result<usize> {
    let ended: Vec<_> = guard.ledger.at_work().filter(|it| it.awaits_finish() && is_meant(it)).collect();
    let conclude = |latest: Option<&Guard>| {
        let mut ledger = latest.filter(|latest| latest.uid == guard.uid)?.ledger.clone();
        let meant =
            ledger.procedures.iter_mut().filter(|it| it.awaits_finish() && ended.iter().any(|end| end.id == it.id));
        meant.flat_map(|procedure| &mut procedure.votes).for_each(|vote| vote.verdict = Verdict::Done);
        ledger.procedures.iter_mut().filter(|it| it.takes_budget()).for_each(change);
        Some(ledger)
    };
    let changed = Writer::change_without_lease(client, &guard.namespace, &guard.target, Some(guard.clone()), conclude);
    changed.await.context("cannot write its Guard")?;
    for Procedure { pod, cause, votes, .. } in &ended {
        let policies: Vec<_> = votes.iter().filter(|it| it.verdict != Verdict::Done).map(|it| &*it.policy).collect();
        let message = format!(
            "gave up waiting for {} to finish the {cause} of {pod}; check the app by hand",
            policies.join(", ")
        );
        leave_event(client, reference_to(&guard.namespace, &guard.target), &message).await;
        print(crate::domain::text::reason(message) + "\n")?;
    }
    Ok(ended.len())
}

/// One pod that fails does not keep the others held.
async fn release_node(client: &Client, namespace: Option<&str>, node: &str) -> Result<()> {
    let (mut released, mut failures) = (0, Vec::new());
    for (guard, pod) in on_node::guarded_pods(client, namespace, node).await? {
        match release(client, &guard.namespace, &pod.name, None).await {
            Ok(done) => print(format!("released {}/{done}\n", guard.namespace)).map(|()| released += 1)?,
            Err(error) => failures.push(format!("{}/{}: {}", guard.namespace, pod.name, explain(&error))),
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    print(if released == 0 { format!("no pod on {node} is being held\n") } else { String::new() })
}

/// One workload that fails does not keep the others held.
async fn release_all(client: &Client, namespace: Option<&str>) -> Result<()> {
    let (mut found, mut failures) = (0, Vec::new());
    for guard in live::guards(client, namespace).await.context("cannot list Guards")? {
        match release_workload(client, &guard).await {
            Ok(count) => found += count,
            Err(error) => failures.push(format!("{}/{}: {}", guard.namespace, guard.name, explain(&error))),
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    print(if found == 0 { "no pod is being held\n" } else { "" })
}

/// The pods that are queued for a rollout are left out, since they would all restart at once. Returns how many holds it
/// has found.
async fn release_workload(client: &Client, guard: &Guard) -> Result<usize> {
    let Some(parts) = workload::of_guard(client, guard).await? else { return Ok(0) };
    let view = parts.into_view(now());
    let surplus = plan::surplus_pods(&view, &guard.ledger);
    let is_surplus = |pod: &model::Pod| surplus.iter().any(|other| other.uid == pod.uid);
    let is_prepared = |pod: &model::Pod| guard.ledger.at_work().any(|it| it.uid == pod.uid && it.is_under_way());
    let held: Vec<_> =
        view.pods.iter().filter(|pod| pod.is_staying() && (is_surplus(pod) || is_prepared(pod))).collect();
    // One that has yet to be tried is not holding anything up. A deleted policy soon gives up on one that is forced.
    let ended = end_finishing(client, guard, Procedure::all_have_answered, Procedure::force).await?;
    for pod in &held {
        print(format!("released {}/{}\n", guard.namespace, release(client, &guard.namespace, &pod.name, None).await?))?;
    }
    // With no host, nothing else would give them back.
    let detached = plan::reattachments(&view);
    for action in &detached {
        gone(Writer::reattach_without_lease(client, &guard.namespace, action).await)?;
        print(action.notice().map(|notice| notice.message + "\n").unwrap_or_default())?;
    }
    let queued = Vec::from_iter(guard.ledger.queue.iter().filter(|it| held.iter().all(|pod| pod.name != it.pod)));
    if let Some(Queued { pod, status, .. }) = queued.first() {
        let left = format!("the queued pods of {}/{} stay held, such as {pod}: {status}", guard.namespace, guard.name);
        print(crate::domain::text::reason(left) + "\n")?;
    }
    Ok(held.len() + detached.len() + ended + queued.len())
}

/// Returns the pod's name, and what became of its claims.
async fn release(client: &Client, namespace: &str, name: &str, choice: Option<Claims>) -> Result<String> {
    let pod = live::pod(client, namespace, name).await?;
    let set = match split_ordinal(name).filter(|_| pod.as_ref().is_none_or(|pod| pod.ordinal.is_some())) {
        Some((set, _)) => live::set(client, namespace, set).await?,
        None => None,
    };
    let claims = claims_of(client, namespace, name, set.as_ref()).await?;
    let names = claims.iter().filter_map(|claim| claim.metadata.name.as_deref()).collect::<Vec<_>>().join(", ");
    let in_range =
        set.as_ref().zip(split_ordinal(name)).is_some_and(|(set, (_, ordinal))| set.range().contains(&ordinal));
    match (&pod, choice) {
        (None, _) if claims.is_empty() => bail!("there is no pod {name} in {namespace}, and no claim that it left"),
        (None, None) => {
            bail!("{name} has gone and left {names}; say what becomes of that with --claims keep or --claims delete")
        }
        (Some(_), Some(Claims::Delete)) if claims.is_empty() => {
            bail!("{name} has no StatefulSet's claims; leave out --claims")
        }
        _ => {}
    }

    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let claim_api = Api::<PersistentVolumeClaim>::namespaced(client.clone(), namespace);
    let (user, deletes) = (user(client).await, choice == Some(Claims::Delete));
    // The claims come first: once the pod is released it may be gone in a moment.
    for claim in claims.iter().filter(|_| deletes || !in_range || pod.is_none()) {
        let claim_name = claim.metadata.name.as_deref().unwrap_or_default();
        if deletes {
            timed(claim_api.delete(claim_name, &only(claim.metadata.uid.clone())))
                .await
                .with_context(|| format!("cannot delete {claim_name}"))?;
            continue;
        }
        let is_at_risk = pod.is_some() && set.as_ref().is_some_and(|set| set.deletes_claims);
        keep(client, claim, pod.as_ref().map_or("lost", |pod| &pod.uid), is_at_risk).await?;
    }
    if let Some(pod) = &pod {
        let patch =
            Patch::Merge(json!({"metadata": {"uid": pod.uid, "annotations": {RELEASED: pod.uid, RELEASED_BY: user}}}));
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
    let message = format!("{user} released {name} without its policies' verdict{fate}");
    let of_pod = pod.iter().map(|pod| reference("v1", "Pod", namespace, name, &pod.uid));
    let of_set = set.iter().map(|set| reference_to(namespace, &set.owner()));
    for about in of_pod.chain(of_set) {
        leave_event(client, about, &message).await;
    }
    Ok(format!("{name}{fate}"))
}

fn only(uid: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid, resource_version: None })
}
