//! Takes down how a departure came about, for the history.

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::text;

const MAX_WHY: usize = 240;
const MAX_BY: usize = 128;
pub const UNASKED: &str = "it went without a verdict, as when it is forced, preempted or loses its node";

pub fn open(Facts { view, ledger, .. }: &Facts, pod: &Pod, cause: Cause, fault: Option<&Fault>) -> Summary {
    let request = ledger.request(&pod.uid, cause);
    let by = match (fault, request) {
        (Some(fault), _) => format!("{}: {}", fault.policy, fault.reason),
        (None, Some(request)) => request.by.clone(),
        (None, None) if cause == Cause::Rollout => format!("a new template of its {}", view.owner.kind),
        (None, None) => format!("its {}, scaled to {}", view.owner.kind, view.desired()),
    };
    let held_from = request.and_then(|request| request.since).or(Some(view.now));
    Summary { by: text::line(&by, MAX_BY), held_from, ..Summary::default() }
}

/// Who released a pod can be read only while the pod is there.
pub fn note_release(view: &View, procedure: &mut Procedure) {
    if let Some(pod) = view.pod_by_uid(&procedure.uid) {
        procedure.summary.why = if pod.is_released() { released(Some(pod)) } else { String::new() };
    }
}

pub fn released(pod: Option<&Pod>) -> String {
    let by = pod.and_then(|pod| pod.annotations.get(RELEASED_BY)).map_or("someone", String::as_str);
    format!("{} released it", text::line(by, MAX_BY))
}

/// Takes down what the policies last said, before they are asked to finish. `exit` is None if the pod stays.
pub fn close(Facts { view, ledger, .. }: &Facts, procedure: &mut Procedure, exit: Option<Exit>) {
    let has_gone = |vote: &Vote| vote.verdict == Verdict::Failed && ledger.retired.contains_key(&vote.policy);
    let word = match exit {
        None => "it stayed".into(),
        Some(Exit::Agreed) if procedure.votes.is_empty() => "no policy had a say in it".into(),
        Some(Exit::Agreed) => "its policies agreed".into(),
        Some(_) if !procedure.summary.why.is_empty() => procedure.summary.why.clone(),
        Some(Exit::Forced) if view.released.contains(&procedure.pod) => released(None),
        Some(Exit::Forced) if procedure.votes.iter().all(has_gone) => "its policies had gone".into(),
        Some(Exit::Forced) => "a deadline or --max-eviction-hold overruled its policies".into(),
        Some(Exit::Unapproved) => UNASKED.into(),
    };
    let said =
        procedure.votes.iter().filter(|it| !it.reason.is_empty()).map(|it| format!("{}: {}", it.policy, it.reason));
    let why = Vec::from_iter([word].into_iter().chain(said)).join("; ");
    procedure.summary = closed(view, Summary { why, ..procedure.summary.clone() });
}

pub fn closed(view: &View, summary: Summary) -> Summary {
    let policies = view.rules.iter().map(|rule| format!("{}={}", rule.name, rule.digest)).collect();
    Summary { held_until: Some(view.now), why: text::line(&summary.why, MAX_WHY), policies, ..summary }
}

pub fn record(view: &View, procedure: Procedure, outcome: &Outcome) -> PastDeparture {
    let why = if procedure.exit() == Some(Exit::Unapproved) { UNASKED } else { "" }.into();
    let Procedure { pod, uid, cause, mut summary, since, timer, .. } = procedure;
    if summary.held_until.is_none() {
        summary = Summary { held_until: Some(timer.since), ..closed(view, Summary { why, ..summary }) };
    }
    summary.held_from.get_or_insert(since);
    PastDeparture { pod, uid, cause, outcome: outcome.to_string(), summary }
}
