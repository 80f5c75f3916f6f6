//! Takes down how a departure came about, for the history.

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Hold, stateful_set};
use crate::domain::text;

const MAX_WHY: usize = 240;
const MAX_BY: usize = 128;
const MAX_WAIT: usize = 160;

pub fn open(Facts { view, ledger, .. }: &Facts, pod: &Pod, cause: Cause, fault: Option<&Fault>) -> Summary {
    let request = ledger.request(&pod.uid, cause);
    let by = match (fault, request) {
        (Some(fault), _) => format!("{}: {}", fault.policy, fault.reason),
        (None, Some(request)) => request.by.clone(),
        (None, None) if cause == Cause::Rollout => format!("a new template of its {}", view.owner.kind),
        (None, None) => format!("its {}, scaled to {}", view.owner.kind, view.desired()),
    };
    let queued = ledger.queue.iter().find(|queued| queued.pod == pod.name && queued.cause == cause);
    let held_from = request.and_then(|request| request.since).or(queued.and_then(|it| it.since)).or(Some(view.now));
    let waited_for = queued.map(|queued| text::line(Hold::gist(&queued.status), MAX_WAIT)).unwrap_or_default();
    Summary { by: text::line(&by, MAX_BY), held_from, waited_for, ..Summary::default() }
}

/// Who released a pod, or that its node was dying, can be read only while the pod is there.
pub fn note_release(facts: &Facts, procedure: &mut Procedure) {
    if let Some(pod) = facts.view.pod_by_uid(&procedure.uid) {
        procedure.summary.why = match () {
            () if pod.is_released() => released(Some(pod)),
            // Its request goes as soon as the pod does.
            () if !pod.is_staying() => return,
            () if facts.must_go(&pod.uid) => word::NODE_DIED.into(),
            () => String::new(),
        };
    }
}

/// A build's pod ends by itself or is deleted by its maker, and neither is a loss. Any other pod was taken.
pub fn without_verdict(view: &View, uid: &str) -> &'static str {
    match view.pod_by_uid(uid).filter(|pod| pod.disruption.is_none()) {
        Some(pod) if pod.has_run_its_course() => word::FINISHED,
        Some(pod) if pod.terminating && view.owner.is_unreplaced() => word::NO_SAY,
        _ => word::UNASKED,
    }
}

pub fn released(pod: Option<&Pod>) -> String {
    deed(pod, "released it")
}

/// Who has done this to the pod and why, by their own account. A semicolon would end the first part of `why`.
fn deed(pod: Option<&Pod>, done: &str) -> String {
    let note = |key| Some(text::line(pod?.annotations.get(key)?, MAX_BY).replace(';', ","));
    let reason = note(RELEASE_REASON).map(|reason| format!(" ({reason})")).unwrap_or_default();
    format!("{} {done}{reason}", note(RELEASED_BY).unwrap_or("someone".into()))
}

/// The reason for which any policy held the pod longest. A new leader knows only what they last said.
fn longest_wait(facts: &Facts, procedure: &Procedure) -> Option<String> {
    let replies = facts.answers(procedure).into_iter().flat_map(|answers| &answers.replies);
    let heard = replies.filter_map(|it| it.past.longest_wait.as_ref().map(|(lasted, why)| (*lasted, &it.policy, why)));
    let waiting = procedure.votes.iter().filter(|vote| vote.verdict == Verdict::Wait);
    let (_, policy, why) = heard.max().or_else(|| waiting.map(|vote| (0, &vote.policy, &vote.reason)).next())?;
    Some(text::line(&format!("{policy}: {why}"), MAX_WAIT))
}

/// Takes down what the policies last said, before they are asked to finish. `exit` is None if the pod stays.
pub fn close(facts: &Facts, procedure: &mut Procedure, exit: Option<Exit>) {
    let Facts { view, ledger, .. } = facts;
    let has_gone = |vote: &Vote| vote.verdict == Verdict::Failed && ledger.retired.contains_key(&vote.policy);
    let word = match exit {
        None => word::STAYED.into(),
        Some(Exit::Agreed) if procedure.votes.is_empty() => word::NO_SAY.into(),
        Some(Exit::Agreed) => word::AGREED.into(),
        Some(_) if !procedure.summary.why.is_empty() => procedure.summary.why.clone(),
        Some(Exit::Forced) if view.released.contains(&procedure.pod) => released(None),
        Some(Exit::Forced) if procedure.votes.iter().all(has_gone) => word::GONE.into(),
        Some(Exit::Forced) => word::OVERRULED.into(),
        Some(Exit::Unapproved) => without_verdict(view, &procedure.uid).into(),
    };
    // What they said of a running pod is out of date once it has ended.
    let is_current = word != word::FINISHED;
    let said = procedure.votes.iter().filter(|it| is_current && !it.reason.is_empty());
    let said = said.map(|it| format!("{}: {}", it.policy, it.reason));
    let expedited = view.pod_by_uid(&procedure.uid).filter(|pod| pod.is_expedited() && !pod.is_released());
    let expedited = expedited.map(|pod| deed(Some(pod), "let it skip its budget"));
    let uncollected = stateful_set::uncollected(facts, procedure).filter(|_| exit == Some(Exit::Agreed));
    let why = Vec::from_iter([word].into_iter().chain(expedited).chain(uncollected).chain(said)).join("; ");
    let waited_for = longest_wait(facts, procedure).unwrap_or(procedure.summary.waited_for.clone());
    procedure.summary = closed(view, Summary { why, waited_for, ..procedure.summary.clone() });
}

pub fn closed(view: &View, summary: Summary) -> Summary {
    let policies = view.rules.iter().map(|rule| format!("{}={}", rule.name, rule.digest)).collect();
    Summary { held_until: Some(view.now), why: text::line(&summary.why, MAX_WHY), policies, ..summary }
}

/// Whether it only tells the policies of an ordinal whose pod was released in the queue, which the history has already.
pub fn is_on_record(ledger: &Ledger, procedure: &Procedure) -> bool {
    let latest = ledger.history.iter().rfind(|past| past.pod == procedure.pod);
    (procedure.summary.is_empty() && procedure.cause == Cause::ScaleDown && procedure.exit() == Some(Exit::Forced))
        && latest.is_some_and(|past| past.cause == Cause::ScaleDown && past.ending() == Ending::Released)
}

pub fn record(Facts { view, ledger, .. }: &Facts, procedure: Procedure, outcome: &Outcome) -> PastDeparture {
    let by_hand = procedure.exit() == Some(Exit::Forced);
    let Procedure { pod, uid, cause, mut summary, since, timer, admitted_at, .. } = procedure;
    if summary.held_until.is_none() {
        let why = if by_hand { released(None) } else { word::UNASKED.into() };
        summary = Summary { held_until: Some(timer.since), ..closed(view, Summary { why, ..summary }) };
    }
    summary.held_from.get_or_insert(since);
    // A pod may go during its undo. Unless a later departure took it, this is the only record of that.
    let was_taken = ledger.history.iter().any(|past| past.uid == uid && past.ending() != Ending::CalledOff);
    if summary.ending() == Ending::CalledOff && *outcome != Outcome::CalledOff && !was_taken {
        let word = match admitted_at {
            Some(_) if !by_hand => word::AGREED.into(),
            _ if view.released.contains(&pod) => released(None),
            _ => without_verdict(view, &uid).into(),
        };
        summary.why = summary.why.replacen(word::STAYED, &word, 1);
    }
    PastDeparture { pod, uid, cause, outcome: outcome_name(&summary, outcome), summary }
}

pub fn outcome_name(summary: &Summary, outcome: &Outcome) -> String {
    match (summary.ending(), outcome) {
        (Ending::Drained, _) | (Ending::Unasked, Outcome::Lost) => outcome.to_string(),
        (ending, _) => ending.to_string(),
    }
}
