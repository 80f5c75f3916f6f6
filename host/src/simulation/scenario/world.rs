//! A scenario's cluster, with the host at work in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::app::{App, ScriptedIo};
use super::objects::Lent;
use super::reads;
use super::timeline::{Timeline, heading};
use crate::config::policy::Mode;
use crate::controller::{Looker, Observed, Observer};
use crate::domain::cleanup::{self, Review, Schedule};
use crate::domain::model::*;
use crate::domain::plan::{Action, ClaimChange, Departed, EVICTION_LAPSES};
use crate::domain::worker::{Command, Event};
use crate::plugin::sandbox::{Call, Policy, Sandbox};
use crate::simulation::cluster::Cluster;
use crate::simulation::cluster::driver::Driver;
use crate::simulation::what_if;
use crate::support::sync::lock;

/// As `kubectl drain` does.
const EVICT_EVERY: Millis = 5 * SECOND;
/// Steps at one instant, past which something is going round in circles.
const MAX_STEPS: usize = 50_000;

pub struct World<'a> {
    pub sandbox: &'a Sandbox,
    pub policy: Arc<Policy>,
    pub cluster: Cluster,
    /// The StatefulSet, if the scenario pasted one.
    pub manifest: Option<Value>,
    pub app: Arc<Mutex<App>>,
    pub start: Time,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    pub timeline: Timeline,
    pub driver: Driver,
    pub observer: Observer,
    /// As the observer last saw them.
    pub observed_pods: Pods,
    /// Pods that are not the set's.
    pub loose: BTreeMap<String, Arc<Pod>>,
    pub unready: BTreeSet<String>,
    pub pending: BTreeSet<String>,
    /// By name: the UID that is being evicted, and when to try next.
    pub evicting: BTreeMap<String, (String, Time)>,
    /// By UID: the version that cleanup last saw, and when it asked to see it again.
    pub reviewed: BTreeMap<String, (String, Schedule)>,
    pub deleted: Vec<String>,
    pub answers: BTreeMap<String, Answer>,
}

impl World<'_> {
    pub fn note(&mut self, text: String) {
        self.state.timeline.add(self.cluster.now.since(self.start), text);
    }

    /// Lets everything that can happen by `until` happen.
    pub async fn run_until(&mut self, until: Time) -> Result<()> {
        loop {
            let next = self.come_to_rest().await?;
            if self.cluster.now >= until {
                return Ok(());
            }
            self.cluster.now = next.map_or(until, |next| next.min(until));
        }
    }

    async fn come_to_rest(&mut self) -> Result<Option<Time>> {
        for _ in 0..MAX_STEPS {
            // The host comes first, so that a new set has its Guard before its controller acts.
            let Some(rest) = self.host_step().await else { continue };
            let rest = rest.into_iter().chain(self.observer_step().await);
            if !self.kubernetes_step() && !self.evictor_step() && !self.cleanup_step().await {
                let evictions = self.state.evicting.values().map(|(_, at)| *at);
                return Ok(evictions
                    .chain(self.state.reviewed.values().filter_map(|(_, due)| due.again_at))
                    .chain(rest)
                    .min());
            }
        }
        bail!("pods keep coming and going with no time passing")
    }

    /// Returns until when the host rests, if it does.
    async fn host_step(&mut self) -> Option<Option<Time>> {
        let command = self.state.driver.next(self.cluster.now);
        match &command {
            Command::Rest(until) => return Some(*until),
            Command::BackOff { until, .. } => return Some(Some(*until)),
            Command::End => return Some(None),
            Command::Read(_) => self.state.driver.read(&self.cluster, self.cluster.view(Vec::from_iter(self.rule()))),
            Command::Ask(questions) => {
                let mut answers = Vec::new();
                for query in questions {
                    answers.push((self.ask(&query.question).await, self.cluster.now));
                }
                self.state.driver.event = Some(Event::Answered(answers));
            }
            Command::Store { notices, .. } => {
                // The timeline shows the answers themselves.
                let news =
                    notices.iter().filter(|notice| !["Waiting", "PolicyFailed", "Blocked"].contains(&notice.kind));
                news.for_each(|notice| self.note(notice.message.clone()));
            }
            // The host's own bookkeeping would only clutter the timeline.
            Command::Act(Action::TryDelete { .. } | Action::Claim { change: ClaimChange::Anchor(_), .. })
            | Command::Dissolve => {}
            Command::Act(Action::Label { labels, .. }) if labels.is_empty() => {}
            Command::Act(action) => self.note(format!("the host acts: {action}")),
        }
        if let (true, Command::Act(Action::Delete { pod, .. })) =
            (self.state.driver.write(&mut self.cluster, &command), command)
        {
            self.state.deleted.push(pod);
        }
        None
    }

    /// Returns when the observer looks again.
    async fn observer_step(&mut self) -> Option<Time> {
        if self.policy.spec.mode != Mode::Observe || self.cluster.set.name.is_empty() {
            return None;
        }
        let (view, policy) = (self.cluster.view(Vec::new()), self.policy.clone());
        let mut observer = std::mem::take(&mut self.state.observer);
        let earlier = std::mem::replace(&mut self.state.observed_pods, view.pods.clone());
        let departed = |pod: &Arc<Pod>| {
            let going = view.pod_by_uid(&pod.uid).filter(|later| pod.is_staying() && later.terminating)?;
            Some(Departed { pod: going.clone(), siblings: earlier.staying_under(&pod.controller()?.uid), at: view.now })
        };
        let departed = Vec::from_iter(earlier.iter().filter_map(departed));
        let Observed { notices, again_at, .. } = observer.observe(&mut *self, &view, &departed, &policy).await;
        self.state.observer = observer;
        notices
            .into_iter()
            .for_each(|notice| self.state.timeline.add_call(view.now.since(self.start), notice.message, Vec::new()));
        again_at
    }

    pub async fn preview(&mut self, pod: &Arc<Pod>, cause: Cause) -> Result<()> {
        ensure!(self.policy.abilities.preview, "the policy answers no preview");
        ensure!(
            self.policy.spec.causes().contains(cause),
            "the policy is not asked about {cause}; give another `cause`"
        );
        let (view, ledger) = (self.cluster.view(Vec::new()), self.cluster.guard.clone().unwrap_or_default());
        let (departure, _) = what_if::departure(&view, &ledger, pod, cause)?;
        self.ask(&Question::Preview { departure }).await;
        Ok(())
    }

    fn rule(&self) -> Option<Rule> {
        let (policy, set, abilities) = (&self.policy, &self.cluster.set, self.policy.abilities);
        let applies = (abilities.holds() || abilities.repair) && !set.name.is_empty();
        applies.then(|| policy.spec.rule_for(&policy.name, &policy.digest, abilities, &self.cluster.kind()))
    }

    async fn ask(&mut self, question: &Question) -> Answer {
        let reads = !self.policy.spec.allow.reads.is_empty();
        let io = ScriptedIo {
            model: if reads { reads::of_model(&self.cluster, self.manifest.as_ref()) } else { Lent::default() },
            app: self.app.clone(),
            now: self.cluster.now,
            pods: question.pods().to_vec(),
            streams: Default::default(),
            neighbours: match self.policy.spec.allow.companions.is_empty() {
                true => Vec::new(),
                false => self.state.loose.values().chain(&self.cluster.pods).cloned().collect(),
            },
        };
        let call = Call { policy: &self.policy, question, read_only: self.policy.spec.mode == Mode::Observe };
        let answer = self.sandbox.ask(call, Box::new(io)).await;
        let exchanges = std::mem::take(&mut lock(&self.app).exchanges);
        self.state.timeline.add_call(
            self.cluster.now.since(self.start),
            format!("{}: {}", heading(question), Answer { progress: None, ..answer.clone() }),
            exchanges,
        );
        // A routine check would hide the verdict on a pod that is leaving.
        let leaving = |pod: &str| self.cluster.guard.as_ref().is_some_and(|ledger| ledger.current(pod).is_some());
        let subject = question.subject().map(|pod| &pod.name).or(answer.pod.as_ref());
        if let Some(pod) = subject.filter(|pod| !matches!(question, Question::CheckPod { .. }) || !leaving(pod)) {
            // A bare "done" would hide why the pod was let go.
            let earlier =
                self.state.answers.get(pod).filter(|_| answer.reason.is_empty() && answer.verdict == Verdict::Done);
            let reason = earlier.map_or(answer.reason.clone(), |earlier| earlier.reason.clone());
            self.state.answers.insert(pod.clone(), Answer { reason, ..answer.clone() });
        }
        answer
    }

    /// Pods start and stop at once.
    fn kubernetes_step(&mut self) -> bool {
        let starts = |pod: &&Arc<Pod>| !pod.has_run() && !self.state.pending.contains(&pod.name);
        let happened = if let Some(pod) = self.cluster.pods.iter().find(|pod| pod.terminating).cloned() {
            self.cluster.remove(&pod.name);
            Some(format!("{} has gone", pod.name))
        } else if let Some(pod) = self.cluster.pods.iter().find(starts).cloned() {
            self.cluster.run(&pod.name, !self.state.unready.contains(&pod.name));
            Some(format!("{} starts", pod.name))
        } else if let Some(claim) = self.cluster.collect() {
            Some(format!("claim {} is collected", claim.name))
        } else {
            let done = self.cluster.reconcile().map(|_| String::new());
            self.state
                .deleted
                .extend(self.cluster.pods.iter().filter(|pod| pod.terminating).map(|pod| pod.name.clone()));
            done
        };
        happened.map(|what| (!what.is_empty()).then(|| self.note(what))).is_some()
    }

    fn evictor_step(&mut self) -> bool {
        let now = self.cluster.now;
        self.state.evicting.retain(|name, (uid, _)| self.cluster.pod(name).is_some_and(|pod| pod.uid == *uid));
        let Some((name, (_, again))) = self.state.evicting.iter_mut().find(|(_, (_, at))| *at <= now) else {
            return false;
        };
        *again = now + EVICT_EVERY;
        let name = name.clone();
        if self.cluster.admit(&name, Cause::Eviction).and_then(|uid| self.cluster.terminate(&name, &uid)).is_ok() {
            self.cluster.edit_pod(&name, |pod| pod.disruption = Some(Disruption::Eviction));
            self.note(format!("{name} is evicted"));
            self.state.deleted.push(name);
        }
        true
    }

    async fn cleanup_step(&mut self) -> bool {
        let (policy, now) = (self.policy.clone(), self.cluster.now);
        let pods: Vec<_> =
            self.state.loose.values().chain(&self.cluster.pods).filter(|pod| pod.is_reviewable()).cloned().collect();
        self.state.reviewed.retain(|uid, _| pods.iter().any(|pod| pod.uid == *uid));
        let seen = |pod: &Pod| {
            self.state
                .reviewed
                .get(&pod.uid)
                .is_some_and(|(version, due)| *version == pod.version && due.again_at.is_none_or(|at| now < at))
        };
        let due = pods.into_iter().find(|pod| policy.spec.selector.matches(&pod.labels) && !seen(pod));
        let Some(pod) = due.filter(|_| policy.abilities.cleanup && policy.spec.mode != Mode::Paused) else {
            return false;
        };
        let failures = self.state.reviewed.get(&pod.uid).map_or(0, |(_, earlier)| earlier.failures);
        let mut review = Review::new(&policy.name, policy.spec.mode == Mode::Observe, failures, EVICTION_LAPSES);
        let mut command = cleanup::Command::Ask;
        loop {
            let event = match command {
                cleanup::Command::Ask => cleanup::Event::Answered(Some((
                    pod.clone(),
                    self.ask(&Question::Review { pod: pod.clone() }).await,
                ))),
                cleanup::Command::WaitForTurn => cleanup::Event::HasTurn,
                cleanup::Command::Remove(..) if self.state.loose.remove(&pod.name).is_some() => cleanup::Event::Deleted,
                cleanup::Command::Remove(pod, request) => self.cluster.clean_up(&pod, &request),
                cleanup::Command::End(schedule, _) => {
                    self.state.reviewed.insert(pod.uid.clone(), (pod.version.clone(), schedule));
                    return true;
                }
            };
            if matches!(event, cleanup::Event::Deleted) {
                self.note_deleted(&pod.name);
            }
            command = review.step(event, now);
        }
    }

    pub fn delete(&mut self, name: &str) {
        let is_loose = self.state.loose.remove(name).is_some();
        if is_loose
            || self.cluster.admit(name, Cause::Deletion).and_then(|uid| self.cluster.terminate(name, &uid)).is_ok()
        {
            self.note_deleted(name);
        }
    }

    fn note_deleted(&mut self, name: &str) {
        self.note(format!("{name} is deleted"));
        self.state.deleted.push(name.into());
    }
}

impl Looker for &mut World<'_> {
    async fn look(&mut self, _: &Arc<Policy>, question: &Question) -> Answer {
        self.ask(question).await
    }
}
