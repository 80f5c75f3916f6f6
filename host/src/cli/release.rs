//! `offramp release` lets pods go, with its user's rights and no host. It deletes a claim only when told to.

mod free;
mod releaser;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use self::releaser::{Claims, Releaser};
use super::on_node;
use super::output::print;
use super::traces::user;
use super::wait::Workload;
use crate::domain::model::{self, Cause, Procedure, Queued, Verdict};
use crate::domain::plan;
use crate::k8s::{Connection, Guard, Writer, code_of, explain, gone, live, reference_to, workload};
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
    /// Skip only the budget and the windows; its policies still prepare the pod, which takes a host
    #[arg(long, conflicts_with = "claims")]
    only_budget: bool,
    /// Show what would be released, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Why, for the history and the event
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client().await?;
    let Args { only_budget, dry_run, reason, .. } = args;
    let releaser = Releaser { user: user(&client).await, client: client.clone(), only_budget, dry_run, reason };
    if let Some(node) = &args.node {
        return releaser.node(args.namespace.as_deref(), node).await;
    }
    let namespace = args.namespace.as_deref().unwrap_or(client.default_namespace());
    let Some(pod) = &args.pod else { return releaser.all((!args.all_namespaces).then_some(namespace)).await };
    let name = pod.strip_prefix("pod/").or(pod.strip_prefix("pods/")).unwrap_or(pod);
    if name.contains('/') {
        ensure!(
            args.claims.is_none(),
            "--claims is for one pod; a workload's release keeps the claims of its held pods"
        );
        ensure!(!only_budget, "--only-budget is for pods; name one, or give --node or --all");
        return free::run(&releaser, namespace, &Workload::parse(name)?).await;
    }
    ensure!(crate::config::policy::is_dns_name(name), "`{name}` is not a pod's name");
    releaser.named(namespace, name, args.claims).await
}

impl Releaser {
    async fn named(&self, namespace: &str, name: &str, claims: Option<Claims>) -> Result<()> {
        let guards = match live::guards(&self.client, Some(namespace)).await {
            // The right to patch a pod is enough to release it.
            Err(error) if matches!(code_of(&error), Some(403 | 404)) => Vec::new(),
            listed => listed.context("cannot list Guards")?,
        };
        let finishing = guards.iter().find(|guard| guard.ledger.current(name).is_some_and(Procedure::awaits_finish));
        if let Some(guard) = finishing.filter(|_| !self.only_budget) {
            self.end_finishing(guard, |procedure| procedure.pod == name, |_| {}).await?;
            // Nothing wants such a pod gone, so a release would only wait for some later cause.
            if claims.is_none() && !guard.ledger.queue.iter().any(|queued| queued.pod == name) {
                return Ok(());
            }
        }
        let fate = self.pod(namespace, name, claims).await?;
        let mut requests = guards.iter().flat_map(|guard| &guard.ledger.requests).filter(|request| request.pod == name);
        let is_evicted = !self.only_budget && requests.any(|request| request.cause == Cause::Eviction);
        self.say(name, &format!("{fate}{}", if is_evicted { "; it goes when its eviction is repeated" } else { "" }))
    }

    /// Stops waiting for the policies' `finish` or undo, and makes another change to each procedure that takes budget.
    /// Returns how many procedures it ends.
    async fn end_finishing(
        &self,
        guard: &Guard,
        is_meant: impl Fn(&Procedure) -> bool,
        change: fn(&mut Procedure),
    ) -> Result<usize> {
        let ended: Vec<_> = guard.ledger.at_work().filter(|it| it.awaits_finish() && is_meant(it)).collect();
        let conclude = |latest: Option<&Guard>| {
            let mut ledger = latest.filter(|latest| latest.uid == guard.uid && !self.dry_run)?.ledger.clone();
            let is_ended = |it: &&mut Procedure| it.awaits_finish() && ended.iter().any(|end| end.id == it.id);
            let meant = ledger.procedures.iter_mut().filter(is_ended);
            meant.flat_map(|procedure| &mut procedure.votes).for_each(|vote| vote.verdict = Verdict::Done);
            ledger.procedures.iter_mut().filter(|it| it.takes_budget()).for_each(change);
            Some(ledger)
        };
        let Guard { namespace, target, .. } = guard;
        let changed = Writer::change_without_lease(&self.client, namespace, target, Some(guard.clone()), conclude);
        changed.await.context("cannot write its Guard")?;
        for Procedure { pod, cause, votes, .. } in &ended {
            let policies = votes.iter().filter(|it| it.verdict != Verdict::Done).map(|it| &*it.policy).join(", ");
            let gave = if self.dry_run { "would give" } else { "gave" };
            let message =
                format!("{gave} up waiting for {policies} to finish the {cause} of {pod}; check the app by hand");
            self.leave_event(reference_to(namespace, target), &message).await;
            print(crate::domain::text::reason(message) + "\n")?;
        }
        Ok(ended.len())
    }

    /// One pod that fails does not keep the others held.
    async fn node(&self, namespace: Option<&str>, node: &str) -> Result<()> {
        let (mut released, mut failures) = (0, Vec::new());
        for (Guard { namespace, .. }, pod) in on_node::guarded_pods(&self.client, namespace, node).await? {
            match self.pod(&namespace, &pod.name, None).await {
                Ok(fate) => self.say(&format!("{namespace}/{}", pod.name), &fate).map(|()| released += 1)?,
                Err(error) => failures.push(format!("{namespace}/{}: {}", pod.name, explain(&error))),
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        print(if released == 0 { format!("no pod on {node} is being held\n") } else { String::new() })
    }

    /// One workload that fails does not keep the others held.
    async fn all(&self, namespace: Option<&str>) -> Result<()> {
        let (mut found, mut failures) = (0, Vec::new());
        for guard in live::guards(&self.client, namespace).await.map_err(live::unlisted_guards)? {
            match self.workload(&guard).await {
                Ok(count) => found += count,
                Err(error) => failures.push(format!("{}/{}: {}", guard.namespace, guard.name, explain(&error))),
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        print(if found == 0 { "no pod is being held\n" } else { "" })
    }

    /// The pods that are queued for a rollout are left out, since they would all restart at once. Returns how many
    /// holds it has found.
    async fn workload(&self, guard @ Guard { namespace, ledger, .. }: &Guard) -> Result<usize> {
        let Some(parts) = workload::of_guard(&self.client, guard).await? else { return Ok(0) };
        let view = parts.into_view(now());
        let surplus = plan::surplus_pods(&view, ledger);
        let is_held = |pod: &model::Pod| {
            surplus.iter().any(|other| other.uid == pod.uid)
                || ledger.at_work().any(|it| it.uid == pod.uid && it.is_under_way())
                || self.only_budget && ledger.is_requested(&pod.uid)
        };
        let held: Vec<_> = view.staying_pods().filter(|pod| is_held(pod)).collect();
        // One that has yet to be tried is not holding anything up. A deleted policy soon gives up on one that is forced.
        let ended = match self.only_budget {
            true => 0,
            false => self.end_finishing(guard, Procedure::all_have_answered, Procedure::force).await?,
        };
        for pod in &held {
            self.say(&format!("{namespace}/{}", pod.name), &self.pod(namespace, &pod.name, None).await?)?;
        }
        // With no host, nothing else would give them back.
        let detached = if self.only_budget || self.dry_run { Vec::new() } else { plan::reattachments(&view) };
        for action in &detached {
            gone(Writer::reattach_without_lease(&self.client, namespace, &view.owner, action).await)?;
            print(action.notice().map(|notice| notice.message + "\n").unwrap_or_default())?;
        }
        let queued = Vec::from_iter(ledger.queue.iter().filter(|it| held.iter().all(|pod| pod.name != it.pod)));
        if let Some(Queued { pod, status, .. }) = queued.first() {
            let left = format!("the queued pods of {namespace}/{} stay held, such as {pod}: {status}", guard.name);
            print(crate::domain::text::reason(left) + "\n")?;
        }
        Ok(held.len() + detached.len() + ended + queued.len())
    }
}
