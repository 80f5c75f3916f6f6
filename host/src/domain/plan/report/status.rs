//! Puts into words why a procedure waits.

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::limits::{self, policies};
use crate::domain::plan::{Action, Hold, demand, procedure, stateful_set};

/// Room for a few policies' reasons, within the 1,024 bytes of an event.
pub const MAX_STATUS: usize = 900;
pub const SLOW_GO: &str = "its policies agree, but each time that is more than 10 s old before the host can act on it; \
                           the API server or one of its policies is too slow";

/// The kind of event that it deserves, and its words.
type Status = (Option<&'static str>, String);

pub fn of(facts: &Facts, procedure: &Procedure) -> Status {
    let view = facts.view;
    if let Some(later) = facts.overtaker(procedure) {
        let whose = if later.pod == procedure.pod { "its" } else { "its replacement's" };
        return (None, format!("overtaken by {whose} {}", later.cause));
    }
    if let Some(rule) =
        view.procedure_paused_by(procedure).filter(|_| procedure.takes_budget() && !facts.is_overdue(&procedure.uid))
    {
        return (Some("Waiting"), Hold::PolicyPaused(rule.name.clone()).to_string());
    }
    let is_overlooked = |ordinal| stateful_set::may_be_overlooked(facts, ordinal);
    let words = match procedure.end_step() {
        None => {
            let (kind, status) = of_preparation(facts, procedure);
            let obstacle = procedure::out_of_service::obstacle(facts, procedure);
            let last_call = facts.ledger.last_call(&procedure.uid);
            let dying = last_call.map(|call| format!("its node is about to die, so it goes at {}", call.let_go_at));
            return (
                kind,
                Vec::from_iter(
                    [status]
                        .into_iter()
                        .chain(obstacle)
                        .chain(dying)
                        .chain(stateful_set::uncollected(facts, procedure)),
                )
                .join("; "),
            );
        }
        Some(EndStep::Lost) => return (Some("Lost"), of_loss(facts, procedure)),
        Some(EndStep::Paused) => "shut down",
        Some(EndStep::Leaving) if view.pod_by_uid(&procedure.uid).is_some() => "terminating",
        Some(EndStep::Leaving) if view.pods.is_empty() && procedure.ordinal.is_some_and(is_overlooked) => {
            "waiting for its replacement to start; if none is made, any change to the set wakes its controller"
        }
        Some(EndStep::Leaving) => "waiting for its replacement to start",
        _ if view.staying_pod(procedure).is_some() && facts.delete_may_land(procedure) => {
            "called off; making sure that no admitted delete lands before the undo"
        }
        _ if procedure.is_concluded() && limits::awaits_start(facts, procedure) => {
            "waiting for its replacement to start"
        }
        _ => return objections(view, procedure).unwrap_or((None, "finishing".into())),
    };
    (None, words.into())
}

fn of_preparation(facts: &Facts, procedure: &Procedure) -> Status {
    let released = facts.view.staying_pod(procedure).filter(|pod| pod.is_released());
    if released.is_some_and(|pod| !demand::is_left_to_host(facts, pod, procedure.cause)) {
        return (None, format!("it is released, and goes when its {} is repeated", procedure.cause));
    }
    if let Some(objections) = objections(facts.view, procedure).filter(|_| !facts.is_overdue(&procedure.uid)) {
        return objections;
    }
    let obstacle = || procedure::obstacle_to_go(facts, procedure, facts.view.staying_pod(procedure)?);
    match policies::expected(&facts.ledger).or_else(obstacle) {
        Some(hold) => (Some("Waiting"), hold.to_string()),
        None if procedure.is_waived() && facts.is_overdue(&procedure.uid) => {
            (None, "its policies are overruled; it may go".into())
        }
        None if has_slow_go(facts, procedure) => (Some("Stalled"), SLOW_GO.into()),
        None if procedure.all_have_answered() => (None, "its policies agree; it may go".into()),
        None => (None, Hold::Asking.to_string()),
    }
}

pub fn has_slow_go(facts: &Facts, procedure: &Procedure) -> bool {
    facts.answers(procedure).is_some_and(|answers| answers.expired_gos >= 2)
}

fn objections(view: &View, procedure: &Procedure) -> Option<Status> {
    let objection = |Vote { policy, verdict, reason, progress, failing, .. }: &Vote| {
        if let Some(hold) = view.rule(policy).and_then(policies::unusable) {
            return Some(("PolicyFailed", hold.to_string()));
        }
        let progress = progress.as_ref().map(|progress| format!(" ({progress})")).unwrap_or_default();
        let approve = format!("`offramp release {} --claims delete` restarts it on an empty volume", procedure.pod);
        Some(match verdict {
            Verdict::Wait if procedure.is_under_way() && view.rule(policy).is_some_and(Rule::is_retired) => {
                let way_out = format!("`offramp release {}` lets the pod go", procedure.pod);
                ("Waiting", format!("{policy}: {reason}{progress}; the policy is no longer in force, and {way_out}"))
            }
            Verdict::Wait if *failing => ("Failing", format!("{policy}: {reason}{progress}; this keeps failing")),
            Verdict::Wait => ("Waiting", format!("{policy}: {reason}{progress}")),
            Verdict::Blocked => ("Blocked", format!("{policy} is blocked: {reason}")),
            Verdict::Failed => ("PolicyFailed", format!("{policy} failed: {reason}")),
            Verdict::CannotReturn => ("CannotReturn", format!("{policy}: it cannot return: {reason}; {approve}")),
            _ => return None,
        })
    };
    let (kinds, texts): (Vec<_>, Vec<_>) = procedure.votes.iter().filter_map(objection).unzip();
    let worst = kinds.iter().find(|kind| **kind != "Waiting").or(kinds.first())?;
    Some((Some(worst), texts.join("; ")))
}

fn of_loss(facts: &Facts, procedure: &Procedure) -> String {
    let (pod, claims) = (&procedure.pod, stateful_set::undrained_claims(facts.view, procedure).join(", "));
    let revival = Action::Revive { pod: pod.clone(), ordinal: procedure.ordinal.unwrap_or_default() };
    let kept = if claims.is_empty() { String::new() } else { format!(", and its data is kept in {claims}") };
    let lost = format!("it left undrained{kept}");
    match facts.memory.failure_of(&revival) {
        None => lost,
        Some(failed) => format!(
            "{lost}. Scale up and down again to drain it, or give it up with `offramp release {pod} --claims keep` \
             (or `delete`). The host cannot bring it back: {}",
            failed.error
        ),
    }
}
