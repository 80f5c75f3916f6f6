//! `mode: observe`: says what a policy would do. Every call is read-only, and nothing is stored.

use std::collections::HashSet;
use std::sync::Arc;

use super::Context;
use crate::domain::model::*;
use crate::domain::plan::{self, Notice};
use crate::plugin::sandbox::Policy;

const CHECK_EVERY: Millis = 30 * SECOND;

/// Puts a read-only question to a policy, in a cluster or in a scenario.
pub trait Looker {
    fn look(&mut self, policy: &Arc<Policy>, question: &Question) -> impl Future<Output = Answer> + Send;
}

impl Looker for &Arc<Context> {
    async fn look(&mut self, policy: &Arc<Policy>, question: &Question) -> Answer {
        self.ask(policy, question, true).await.0
    }
}

#[derive(Default)]
pub struct Observer {
    /// The UID of each pod that has been reported, with the policy's digest.
    told: HashSet<(String, String)>,
    checked: Option<(u64, Time)>,
}

impl Observer {
    /// Returns what to report, and when to look again.
    pub async fn observe(
        &mut self,
        mut looker: impl Looker,
        view: &View,
        policies: &[Arc<Policy>],
    ) -> (Vec<Notice>, Option<Time>) {
        self.told.retain(|(uid, _)| view.pod_by_uid(uid).is_some());
        let contents = view.pods.contents();
        let checks_due =
            self.checked.as_ref().is_none_or(|(seen, at)| *seen != contents || view.now >= *at + CHECK_EVERY);
        let mut notices = Vec::new();
        for policy in policies {
            let mut view = view.clone();
            let target = &view.kind;
            let rule = policy.spec.rule_for(&policy.name, &policy.digest, policy.abilities, target);
            view.rules = vec![Rule { state: RuleState::Active, ..rule }];
            let is_asked =
                |it: &Departure| view.rules.iter().all(|rule| rule.causes.contains(it.cause) && rule.selects(&it.pod));
            if policy.abilities.removal {
                for departure in departures(&view).into_iter().filter(is_asked) {
                    if self.told.insert((departure.pod.uid.clone(), policy.digest.clone())) {
                        notices.push(preview(&mut looker, policy, departure).await);
                    }
                }
            }
            if checks_due {
                notices.extend(diagnose(&mut looker, policy, &view).await);
            }
        }
        if checks_due {
            self.checked = Some((contents, view.now));
        }
        let repairs = policies.iter().any(|policy| policy.abilities.repair);
        (notices, self.checked.as_ref().filter(|_| repairs).map(|(_, at)| *at + CHECK_EVERY))
    }
}

/// Nothing holds these pods, so most are already terminating when they are first seen.
fn departures(view: &View) -> Vec<Departure> {
    let mut held = view.clone();
    let terminating = view.pods.unusual().filter(|pod| pod.terminating);
    let terminating = Vec::from_iter(terminating.map(|pod| Arc::new(Pod { terminating: false, ..Pod::clone(pod) })));
    terminating.iter().for_each(|pod| held.pods.put(pod.clone()));
    let going = |pod: &Pod| view.pod_by_uid(&pod.uid).is_some_and(|pod| pod.terminating);
    let unfinished = terminating.iter().filter(|pod| !pod.is_finished());
    if let Some(deployment) = view.kind.deployment() {
        return departures_of_deployment(&held, deployment, unfinished);
    }
    let mut due = plan::due(&held);
    due.retain(|departure| departure.cause.is_removal() || going(&departure.pod));
    let others = unfinished.filter(|pod| !due.iter().any(|due| due.pod.uid == pod.uid));
    let deletions: Vec<_> =
        others.map(|pod| plan::departure_of(&held, &Ledger::default(), pod, Cause::Deletion).0).collect();
    [due, deletions].concat()
}

/// Its ReplicaSets have chosen their own victims, which a policy would have been asked about unless it opts out.
fn departures_of_deployment<'a>(
    held: &View,
    deployment: &Deployment,
    going: impl Iterator<Item = &'a Arc<Pod>>,
) -> Vec<Departure> {
    let holds_deployment = held.rules.iter().all(|rule| rule.deployments.holds());
    let depart = |pod: &Arc<Pod>| {
        let cause = match deployment.replica_set_of(pod).filter(|set| deployment.surplus(set, &held.pods) > 0) {
            Some(set) => holds_deployment.then(|| deployment.cause_for(set))?,
            None => Cause::Deletion,
        };
        Some(plan::departure_of(held, &Ledger::default(), pod, cause).0)
    };
    going.filter_map(depart).collect()
}

async fn preview(looker: &mut impl Looker, policy: &Arc<Policy>, departure: Departure) -> Notice {
    let (pod, cause, name) = (departure.pod.clone(), departure.cause, &policy.name);
    let (kind, would) = if policy.abilities.preview {
        let answer = looker.look(policy, &Question::Preview { departure }).await;
        match answer.verdict {
            Verdict::Go => ("WouldAllow", format!("would let it go: {}", answer.reason)),
            _ => ("WouldHold", format!("would hold it: {}", answer.reason)),
        }
    } else {
        ("WouldHold", "would hold it until its plugin says go; the plugin has no preview".into())
    };
    let message = format!("{} ({cause}): {name} {would}", pod.name);
    Notice { pod: Some((pod.name.clone(), pod.uid.clone())), warning: false, kind, message }
}

async fn diagnose(looker: &mut impl Looker, policy: &Arc<Policy>, view: &View) -> Vec<Notice> {
    let (pod_checks, set_check) = plan::repair_checks(view);
    let mut answers = Vec::new();
    for question in &pod_checks {
        answers.push(looker.look(policy, question).await);
    }
    if let Some(question) = set_check.filter(|_| answers.iter().all(|answer| answer.verdict == Verdict::Healthy)) {
        answers.push(looker.look(policy, &question).await);
    }
    let notice = |answer: Answer| {
        let pod = view.pod(answer.pod.as_deref()?)?;
        let message = format!("{} would replace {}: {}", policy.name, pod.name, answer.reason);
        Some(Notice { pod: Some((pod.name.clone(), pod.uid.clone())), warning: false, kind: "WouldReplace", message })
    };
    answers.into_iter().filter_map(notice).collect()
}
