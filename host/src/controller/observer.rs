//! `mode: observe`: says what a policy would do. Every call is read-only, and nothing is held.

use std::collections::HashSet;
use std::sync::Arc;

use super::Context;
use crate::domain::model::*;
use crate::domain::plan::{self, Departed, Notice};
use crate::domain::text;
use crate::plugin::sandbox::Policy;

const CHECK_EVERY: Millis = 30 * SECOND;
const MAX_WHY: usize = 240;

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
    /// The UID of each pod that has been reported.
    told: HashSet<String>,
    checked: Option<(u64, Time)>,
}

#[derive(Default)]
pub struct Observed {
    pub notices: Vec<Notice>,
    pub departures: Vec<PastDeparture>,
    /// When to look again.
    pub again_at: Option<Time>,
}

impl Observer {
    /// `departed` are the pods that have begun to go since the last time.
    pub async fn observe(
        &mut self,
        mut looker: impl Looker,
        view: &View,
        departed: &[Departed],
        policy: &Arc<Policy>,
    ) -> Observed {
        let rule = policy.spec.rule_for(&policy.name, &policy.digest, policy.abilities, &view.kind);
        let rule = Rule { state: RuleState::Active, ..rule };
        let (view, mut observed) = (&View { rules: vec![rule.clone()], ..view.clone() }, Observed::default());
        for (departed, departure) in departures(view, departed) {
            let Departure { pod, cause, .. } = &departure;
            let is_held = rule.deployments.holds() || view.kind.deployment().is_none() || !is_owners(*cause);
            if is_held && rule.votes_on(*cause) && rule.selects(pod) && self.told.insert(pod.uid.clone()) {
                let cause = *cause;
                let answer = preview(&mut looker, policy, view, departure).await;
                observed.note(policy, &departed, cause, &answer);
            }
        }
        self.told.retain(|uid| view.pod_by_uid(uid).is_some());
        let contents = view.pods.contents();
        if self.checked.as_ref().is_none_or(|(seen, at)| *seen != contents || view.now >= *at + CHECK_EVERY) {
            observed.notices.extend(diagnose(&mut looker, policy, view).await);
            self.checked = Some((contents, view.now));
        }
        observed.again_at = self.checked.filter(|_| policy.abilities.repair).map(|(_, at)| at + CHECK_EVERY);
        observed
    }
}

impl Observed {
    fn note(&mut self, policy: &Policy, departed: &Departed, cause: Cause, answer: &Answer) {
        let (Departed { pod, .. }, name) = (departed, &policy.name);
        let (ending, reason) = answer.forecast();
        let (kind, would, ending) = match ending {
            _ if is_unstoppable(pod) => ("CannotHold", "could not have held it", Ending::Unasked),
            Ending::WouldGo => ("WouldAllow", "would let it go", ending),
            Ending::WouldHold => ("WouldHold", "would hold it", ending),
            _ => ("CannotTell", "cannot tell whether it would hold it", ending),
        };
        let message = format!("{} ({cause}): {name} {would}: {reason}", pod.name);
        self.notices.push(Notice { pod: Some((pod.name.clone(), pod.uid.clone())), warning: false, kind, message });
        let why = text::line(&format!("{name}: {reason}"), MAX_WHY);
        let waited_for = if ending == Ending::WouldHold { why.clone() } else { String::new() };
        let summary =
            Summary { why, waited_for, policies: vec![format!("{name}={}", policy.digest)], ..Summary::default() };
        self.departures.push(departed.record(cause, ending, summary));
    }
}

fn is_owners(cause: Cause) -> bool {
    cause.is_removal() || cause == Cause::Rollout
}

fn is_unstoppable(pod: &Pod) -> bool {
    pod.disruption.is_some_and(|it| it.unstoppable_by().is_some())
}

/// Nothing holds these pods, so most are already terminating. They are shown to the policy as if they had been held.
fn departures(view: &View, departed: &[Departed]) -> Vec<(Departed, Departure)> {
    // A StatefulSet's pod that waits for its turn in a scale-down can still be asked about while it serves.
    let surplus = view.pods_out_of_range().filter(|pod| pod.is_staying() && pod.has_run());
    let surplus = surplus.map(|pod| Departed { pod: pod.clone(), siblings: 0, at: view.now });
    let depart = |departed: Departed| {
        let (mut held, pod) = (view.clone(), Arc::new(Pod { terminating: false, ..Pod::clone(&departed.pod) }));
        held.pods.put(pod.clone());
        let departure = plan::departure_of(&held, &Ledger::default(), &pod, departed.cause(view)).0;
        (departed, departure)
    };
    departed.iter().cloned().chain(surplus).map(depart).collect()
}

async fn preview(looker: &mut impl Looker, policy: &Arc<Policy>, view: &View, departure: Departure) -> Answer {
    let has_stopped = |pod: &Arc<Pod>| {
        pod.is_finished() || pod.terminating && pod.containers.iter().any(|it| !it.init && it.has_just_ended())
    };
    match departure.pod.disruption.and_then(Disruption::unstoppable_by) {
        Some(by) => Answer::cannot_tell(format_args!("it was taken by {by}")),
        None if !policy.abilities.preview => Answer::cannot_tell("its plugin has no preview"),
        None if view.pod_by_uid(&departure.pod.uid).is_none_or(has_stopped) => {
            Answer::cannot_tell("its app had stopped before it could be asked")
        }
        None => looker.look(policy, &Question::Preview { departure }).await,
    }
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
