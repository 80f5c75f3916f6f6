//! Carries out one workload's plan, a step at a time.

mod look;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use tokio::sync::Notify;

use super::observer::Observer;
use super::tenant::Tenant;
use crate::domain::model::{Answer, Owner, Pod, Question, Set, Time, Verdict, View};
use crate::domain::plan::{self, Action, Memory, Notice, Round, Step, Topic};
use crate::domain::text;
use crate::k8s::{Guard, Report, explain, is_stale, reference};
use crate::support::sync::{lock, now, sleep_until};

/// Questions of one round that are in flight at once.
const QUESTIONS_AT_ONCE: usize = 8;
/// A live read older than this is not acted on.
const LOOK_LASTS: u64 = 2000;

pub async fn run(tenant: Arc<Tenant>, name: String, owner: Owner, wake: Arc<Notify>) {
    let mut worker =
        Worker { tenant, name, owner, memory: Memory::default(), guard_uid: None, observer: Observer::default() };
    let mut failures = 0;
    loop {
        // Boxed, so that a worker at rest holds none of its work's state.
        let rest = match Box::pin(worker.work()).await {
            Ok(Rest::Until(time)) => time,
            Ok(Rest::Done) if worker.tenant.dismiss(&worker.name) => return,
            Ok(Rest::Done) => continue,
            Err(error) => {
                failures += 1;
                worker.complain(&error, failures);
                tokio::time::sleep(Duration::from_millis(plan::backoff(failures) / 10)).await;
                continue;
            }
        };
        failures = 0;
        tokio::select! {
            () = wake.notified() => {}
            () = sleep_until(rest) => {}
        }
    }
}

enum Rest {
    Until(Option<Time>),
    /// The workload has no policy and no Guard.
    Done,
}

struct Worker {
    tenant: Arc<Tenant>,
    name: String,
    owner: Owner,
    memory: Memory,
    /// The Guard whose procedures `memory` is about.
    guard_uid: Option<String>,
    observer: Observer,
}

impl Worker {
    /// Plans on the caches, and on a live read as soon as there is anything to do.
    async fn work(&mut self) -> Result<Rest> {
        let mut look = self.look_in_cache();
        if look.guard.is_none() && !lock(&self.tenant.state).is_of_interest(&self.owner) {
            return Ok(Rest::Done);
        }
        loop {
            if !self.tenant.sees_workloads() {
                return Ok(Rest::Until(Some(now() + 100)));
            }
            let live = look.live_at.is_some_and(|at| now().since(at) < LOOK_LASTS);
            let Some((set, pods)) = look.parts.clone() else {
                match &look.guard {
                    None => return self.finish_deletion().await.map(|()| Rest::Done),
                    Some(guard) if live => self.tenant.context.writer.dissolve(guard).await?,
                    Some(_) => {}
                }
                look = self.look_live().await?;
                continue;
            };
            let Some(view) = self.view(look.guard.as_deref(), set, pods) else { return Ok(Rest::Until(None)) };
            let ledger = look.guard.as_ref().map(|guard| &guard.ledger);
            let step = plan::plan(&view, ledger, &self.memory);
            let only_looks =
                matches!(&step, Step::Ask(round) if matches!(round.topic, Topic::PodChecks | Topic::SetChecks));
            match step {
                Step::Rest(until) => return Ok(self.rest(&view, look.guard.is_some(), until).await),
                Step::Ask(round) if live || only_looks => self.ask(round).await,
                _ if !live => {}
                Step::Store { ledger, notices } => {
                    let stored = self
                        .tenant
                        .context
                        .writer
                        .store(&self.tenant.namespace, &self.owner, &ledger, look.guard.as_deref())
                        .await?;
                    self.memory.prune(&ledger, now());
                    notices.into_iter().for_each(|notice| self.announce(&view, notice));
                    look.guard = Some(Arc::new(stored));
                    continue;
                }
                Step::Act(action) => self.act(&view, action).await?,
                Step::Dissolve => {
                    if let Some(guard) = &look.guard {
                        self.tenant.context.writer.dissolve(guard).await?;
                    }
                }
                Step::Ask(_) => {}
            }
            look = if only_looks { self.look_in_cache() } else { self.look_live().await? };
        }
    }

    async fn finish_deletion(&self) -> Result<()> {
        let actions = {
            let state = lock(&self.tenant.state);
            let deleting = state.sets.get(&self.name).filter(|set| set.deleting).cloned();
            plan::unblock_claims(&state.view(&self.owner, deleting, state.pods_of(&self.owner), &[], false))
        };
        for action in actions {
            self.tenant.context.writer.act(&self.tenant.namespace, &self.owner, &action).await?;
        }
        Ok(())
    }

    /// None while a policy that may bear on it is loading.
    fn view(&mut self, guard: Option<&Guard>, set: Option<Arc<Set>>, pods: Vec<Arc<Pod>>) -> Option<View> {
        if let Some(guard) = guard.filter(|guard| self.guard_uid.as_ref() != Some(&guard.uid)) {
            (self.guard_uid, self.memory) = (Some(guard.uid.clone()), Memory::default());
        }
        let (context, state) = (&self.tenant.context, lock(&self.tenant.state));
        let listed = guard.map_or(&[][..], |guard| &guard.ledger.policies);
        let view = || View {
            eviction_lapse: context.eviction_lapse,
            ..state.view(&self.owner, set, pods, listed, context.writer.paused)
        };
        (!state.is_unsettled(listed)).then(view)
    }

    async fn rest(&mut self, view: &View, guarded: bool, until: Option<Time>) -> Rest {
        let observers = lock(&self.tenant.state).observers(view);
        if observers.is_empty() {
            return if guarded { Rest::Until(until) } else { Rest::Done };
        }
        let (notices, again) = self.observer.observe(&self.tenant.context, view, &observers).await;
        let mut view = view.clone();
        view.rules = observers.iter().map(|p| p.spec.rule_for(&p.name, &p.digest, p.plugin.abilities, None)).collect();
        notices.into_iter().for_each(|notice| self.announce(&view, notice));
        Rest::Until(until.into_iter().chain(again).min())
    }

    async fn ask(&mut self, round: Round) {
        let tenant = &self.tenant;
        let ask = |(name, question): (String, Question)| async move {
            let policy = lock(&tenant.state).policies.get(&name).and_then(|entry| entry.good.clone());
            let answer = match policy {
                Some(policy) => tenant.context.ask(&policy, &question, false).await.0,
                None => Answer::failed("it has been unloaded"),
            };
            (answer, now())
        };
        let mut answers: Vec<_> =
            stream::iter(round.questions.clone()).map(ask).buffered(QUESTIONS_AT_ONCE).collect().await;
        // One policy's "go" may have grown old while a slower one was being asked.
        let (ended, agreed) = (now(), answers.iter().all(|(answer, _)| answer.verdict == Verdict::Go));
        for ((name, question), heard) in round.questions.iter().zip(&mut answers) {
            if let (Question::Prepare { departure, .. }, true) = (question, agreed && ended.since(heard.1) > LOOK_LASTS)
            {
                let state = heard.0.state.clone();
                *heard = ask((
                    name.clone(),
                    Question::Prepare { departure: departure.clone(), state: state.clone().unwrap_or_default() },
                ))
                .await;
                heard.0.state = heard.0.state.take().or(state);
            }
        }
        self.memory.heard(round, answers.into_iter().map(|(answer, _)| answer).collect(), now());
    }

    async fn act(&mut self, view: &View, action: Action) -> Result<()> {
        ensure!(self.tenant.sees_workloads(), "its watches are behind");
        let context = self.tenant.context.clone();
        let changed_claim = match context.writer.act(&self.tenant.namespace, &self.owner, &action).await {
            Ok(claim) => claim,
            Err(error) if is_stale(&error) => return Err(error),
            Err(error) => {
                self.memory.acted(&action, Err(text::reason(explain(&error))), now());
                return Ok(());
            }
        };
        self.memory.acted(&action, Ok(()), now());
        changed_claim.into_iter().for_each(|claim| lock(&self.tenant.state).put_claim(claim));
        if let Action::Delete { cause, .. } = &action {
            context.metrics.deleted(cause);
        }
        match action.notice() {
            Some(notice) => self.announce(view, notice),
            None => tracing::debug!(namespace = self.tenant.namespace, "{action}"),
        }
        Ok(())
    }

    /// Tells the log, the owner and the pod, since people describe either.
    fn announce(&self, view: &View, notice: Notice) {
        let (namespace, owner) = (self.tenant.namespace.as_str(), &self.owner);
        let message = text::line(&notice.message, 1024);
        match notice.warning {
            true => tracing::warn!(namespace, guard = self.name, "{message}"),
            false => tracing::info!(namespace, guard = self.name, "{message}"),
        }
        let digests: Vec<_> = view.rules.iter().map(|rule| format!("{}={}", rule.name, rule.digest)).collect();
        let report = Report {
            about: reference(&owner.api_version, &owner.kind, namespace, &owner.name, &owner.uid),
            series: notice.pod.as_ref().map(|(name, _)| name.clone()).unwrap_or_default(),
            warning: notice.warning,
            kind: notice.kind,
            message,
            digests: digests.join(","),
        };
        if let Some((name, uid)) = notice.pod.filter(|(_, uid)| view.pod_by_uid(uid).is_some()) {
            self.tenant
                .events
                .publish(Report { about: reference("v1", "Pod", namespace, &name, &uid), ..report.clone() });
        }
        self.tenant.events.publish(report);
    }

    /// A conflict now and then is how the Guard's lock works, and is no news.
    fn complain(&self, error: &anyhow::Error, failures: u32) {
        if failures.is_power_of_two() && (failures >= 8 || failures >= 2 && !is_stale(error)) {
            let message = format!("cannot work on {}: {}", self.name, explain(error));
            self.announce(&View::default(), Notice { pod: None, warning: true, kind: "Problem", message });
        }
    }
}
