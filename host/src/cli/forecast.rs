//! `offramp status --node`: what a drain would wait for. Previews run here, with the user's own rights.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client};
use serde::Serialize;

use super::local::{Local, SandboxArgs};
use super::output::table;
use crate::config::names::{Install, cluster_policy_of};
use crate::config::policy::{Mode, Source};
use crate::domain::model::{Answer, Cause, Departure, Ending, Kind, Question, Rule, Time, Verdict};
use crate::domain::plan::{self, Hold};
use crate::k8s::workload;
use crate::k8s::{self, Guard, Rights, explain, timed};
use crate::plugin::fetch::Modules;
use crate::plugin::io::{CallIo, ClusterIo, Route};
use crate::plugin::sandbox::{Call, Effect, ImportTimer, IoError, PluginIo, Reply, Sandbox, SecretKey, Tls};

#[derive(Serialize)]
pub struct Row {
    namespace: String,
    pod: String,
    /// Whether nothing is known that would hold it.
    clear: bool,
    /// One of go, wait and cannot-tell.
    would: &'static str,
    reasons: Vec<String>,
}

pub async fn of_node(
    client: &Client,
    namespace: Option<&str>,
    node: &str,
    install: Install,
    args: &SandboxArgs,
) -> Result<Vec<Row>> {
    let guarded = super::on_node::guarded_pods(client, namespace, node).await?;
    let Local { sandbox, modules } = args.local()?;
    let previewer =
        Previewer { sandbox, modules, cluster_io: Arc::new(ClusterIo::as_user(client, Route::Auto)), install };
    let mut rows: Vec<Row> = Vec::new();
    let mut earlier: Vec<(String, String)> = Vec::new();
    let nodes = k8s::NodeLabels::default();
    for (guard, pod) in guarded {
        let Some(parts) = workload::of_guard(client, &guard).await? else { continue };
        let mut view = parts.into_view(crate::support::sync::now());
        workload::add_peers(client, &nodes, &guard, &mut view).await?;
        // Someone who cannot read PodDisruptionBudgets still gets the rest.
        view.neighbours.pdbs = k8s::live_pdbs(client, &guard.namespace).await.unwrap_or_default();
        let (departure, obstacle) = plan::departure_of(&view, &guard.ledger, &pod, Cause::Eviction);
        let at_work = guard.ledger.current(&pod.name).filter(|p| p.takes_budget());
        let busy = at_work.map(|p| Hold::OtherCause { cause: p.cause, status: p.status.clone() });
        let mut reasons: Vec<String> = busy.or(obstacle).iter().map(Hold::to_string).collect();
        let siblings: Vec<&str> =
            earlier.iter().filter(|(uid, _)| *uid == guard.uid).map(|(_, pod)| pod.as_str()).collect();
        if siblings.len() >= guard.ledger.max_unavailable as usize && !guard.target.is_unreplaced() {
            reasons.push(format!("takes its turn with {}", siblings.join(", ")));
        }
        let mut worst = if reasons.is_empty() { Ending::WouldGo } else { Ending::WouldHold };
        for policy in &guard.ledger.policies {
            let answer = previewer
                .preview(&guard, policy, &departure)
                .await
                .unwrap_or_else(|error| Some(Answer::failed(explain(&error))));
            worst = answer.as_ref().map_or(worst, |answer| worst.max(answer.forecast().0));
            reasons.extend(answer.map(|answer| format!("{policy}: {}", answer.as_forecast())));
        }
        earlier.push((guard.uid, pod.name.clone()));
        let (clear, would) = match worst {
            Ending::WouldGo => (true, "go"),
            Ending::WouldHold => (false, "wait"),
            _ => (false, "cannot-tell"),
        };
        rows.push(Row { namespace: guard.namespace, pod: pod.name.clone(), clear, would, reasons });
    }
    Ok(rows)
}

struct Previewer {
    sandbox: Sandbox,
    modules: Modules,
    cluster_io: Arc<ClusterIo>,
    install: Install,
}

impl Previewer {
    /// None for a policy that has no say in evictions.
    async fn preview(&self, guard: &Guard, name: &str, departure: &Departure) -> Result<Option<Answer>> {
        let namespace = &guard.namespace;
        if cluster_policy_of(name).is_some() {
            return Ok(Some(Answer::cannot_tell("it will be asked; only the host previews a cluster policy")));
        }
        let Some(map) =
            timed(Api::<core::ConfigMap>::namespaced(self.cluster_io.client.clone(), namespace).get_opt(name)).await?
        else {
            return Ok(None);
        };
        let source = Source::of(map);
        let (text, _) = source.spec()?;
        let spec = self.modules.bundled.spec(&text, name)?;
        let rule = spec.rule_for(name, "", Default::default(), &Kind::Other);
        let rule = Rule { selector: rule.selector.filter(|_| !guard.target.is_stateful_set()), ..rule };
        let window = plan::closed_window(&[&rule], &departure.pod, departure.cause, departure.since);
        match spec.mode {
            Mode::Observe => return Ok(None),
            Mode::Paused => return Ok(Some(Answer::new(Verdict::Wait, "it is paused"))),
            Mode::Enforce if let Some((hold, _)) = window => {
                return Ok(Some(Answer::new(Verdict::Wait, hold.to_string())));
            }
            Mode::Enforce if !spec.causes().contains(departure.cause) => return Ok(None),
            Mode::Enforce if !guard.target.is_stateful_set() && !spec.selector.matches(&departure.pod.labels) => {
                return Ok(None);
            }
            Mode::Enforce => {}
        }
        let plugin = self.modules.plugin(&self.sandbox, namespace, &spec, source.module).await?;
        let policy = self.sandbox.accept(namespace, name, &text, plugin).await?;
        if !policy.abilities.preview {
            let asked = || Answer::cannot_tell("it will be asked; its plugin has no preview");
            return Ok(policy.abilities.removal.then(asked));
        }
        let question = Question::Preview { departure: departure.clone() };
        let rights = Rights { client: &self.cluster_io.client, install: &self.install, namespace, is_host: false };
        let has_exec = !spec.allow.exec.is_empty() && rights.has_exec().await.unwrap_or(false);
        let io = CallIo::new(self.cluster_io.clone(), namespace, question.pods());
        let io = Unlent { io, has_exec, needed: Arc::default() };
        let needed = io.needed.clone();
        let answer =
            self.sandbox.ask(Call { policy: &policy, question: &question, read_only: true }, Box::new(io)).await;
        // An answer that was given without it is not the one that the host would get, even if it is a "go".
        let skipped = |what| format!("it will be asked; its preview needs {what}, which only the host may use");
        Ok(Some(needed.get().map_or(answer, |what| Answer::cannot_tell(skipped(what)))))
    }
}

/// Keeps a tenant's code from reading with the rights of whoever happens to run the forecast.
struct Unlent {
    io: CallIo,
    /// The namespace has lent exec, so the policy could have the host run the same commands.
    has_exec: bool,
    /// The first thing that it was refused.
    needed: Arc<OnceLock<String>>,
}

#[async_trait::async_trait]
impl PluginIo for Unlent {
    async fn perform(&mut self, effect: &Effect, timer: &ImportTimer) -> Result<Reply, IoError> {
        let secret = |key: &SecretKey| format!("Secret {}", key.name);
        let of_tls = |tls: &Tls| tls.authority.as_ref().or(tls.identity.as_ref().map(|it| &it.0)).map(secret);
        let needed = match effect {
            Effect::Secret(key) => Some(secret(key)),
            Effect::Get { kind, .. } | Effect::Select { kind, .. } => Some(kind.clone()),
            Effect::Exec { .. } => (!self.has_exec).then(|| "exec".into()),
            Effect::Http { to, .. } | Effect::Connect { to, .. } => to.tls.as_deref().and_then(of_tls),
            Effect::StartTls { tls, .. } => of_tls(tls),
            Effect::Write { .. } | Effect::Read { .. } => None,
            // These tell only of the namespace's pods, and need no loan.
            Effect::Ports { .. } | Effect::Conditions { .. } | Effect::Zone { .. } | Effect::Companions { .. } => None,
        };
        let Some(needed) = needed else { return self.io.perform(effect, timer).await };
        self.needed.get_or_init(|| needed);
        Err(IoError::Denied("a forecast reads nothing that was lent to the host".into()))
    }

    fn now(&mut self) -> Time {
        self.io.now()
    }
}

pub fn render(node: &str, rows: &[Row]) -> String {
    let cells = |Row { namespace, pod, would, reasons, .. }: &Row| {
        [format!("{namespace}/{pod}"), would.to_string(), reasons.join("; ")]
    };
    let none = || format!("No guarded pod is on {node}. A policy that only observes guards none.\n");
    table(["POD", "WOULD", "BECAUSE"], rows.iter().map(cells)).unwrap_or_else(none)
}
