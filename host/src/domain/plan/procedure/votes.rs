//! Which policies have a vote in a procedure, and what each vote counts as. A policy's silence is never its "go".

use super::outcome;
use crate::domain::model::*;
use crate::domain::plan::demand::repair;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::memory::Answers;
use crate::domain::plan::times::{FAILURE_LASTS, GO_IS_FRESH, RETIRED_LASTS};
use crate::domain::plan::{Notice, Topic, stateful_set};

/// With their pauses, these take about a minute.
const MAX_RETIRED_FAILURES: u32 = 7;

/// What one policy's vote counts as now.
#[derive(Debug, PartialEq)]
pub enum Say {
    /// It said so at this time, which is recent.
    Go(Time),
    Holds,
    /// The pod may go without its word, for this reason.
    Overruled(&'static str),
}

/// What the policies have just agreed to.
pub struct Agreement {
    /// When the oldest "go" was given. None if no policy had to give one.
    pub at: Option<Time>,
    /// Some policy was overruled.
    pub forced: bool,
}

/// The policies that must agree to such a departure.
pub fn voters<'a>(view: &'a View, cause: Cause, pod: Option<&'a Pod>) -> impl Iterator<Item = &'a Rule> {
    let in_force = view.rules.iter().filter(move |rule| !rule.is_retired() || cause.is_removal());
    in_force.filter(move |rule| rule.votes_on(cause) && pod.is_none_or(|pod| rule.selects(pod)))
}

pub fn can_be_asked(view: &View, vote: &Vote) -> bool {
    view.rule(&vote.policy).is_some_and(|rule| rule.why_unusable().is_none())
}

/// A procedure with the next id and its voters, which is not yet in the ledger.
pub fn open(facts: &mut Facts, pod: &str, uid: &str, ordinal: Option<u32>, cause: Cause) -> Procedure {
    let mut procedure = Procedure::new(facts.ledger.next_id(), pod, uid, ordinal, cause, facts.view.now);
    enrol(facts, &mut procedure);
    procedure
}

pub fn enrol(Facts { view, ledger, .. }: &Facts, procedure: &mut Procedure) {
    for rule in voters(view, procedure.cause, view.pod_by_uid(&procedure.uid).map(AsRef::as_ref)) {
        if ledger.policies.contains(&rule.name) && !procedure.votes.iter().any(|vote| vote.policy == rule.name) {
            procedure.votes.push(Vote { policy: rule.name.clone(), ..Vote::default() });
            procedure.withdraw_go();
        }
    }
}

pub fn take_answers(facts: &Facts, procedure: &mut Procedure) {
    let Some(answers) = facts.answers(procedure) else { return };
    // An answer counts only for the question that is open: `prepare`, or `finish` with today's outcome.
    let open = match procedure.end_step() {
        None => Some(None),
        Some(EndStep::Finishing) => outcome::of(facts, procedure).map(|outcome| Some(outcome.to_string())),
        Some(_) => None,
    };
    // A new pod's app is bound to fail its calls until it has started.
    let successor = facts.view.successor(procedure).filter(|_| facts.has_gone(procedure));
    let counts_from = successor.map_or(Some(Time::default()), |pod| pod.ready_changed_at.filter(|_| pod.ready));
    for reply in &answers.replies {
        let Some(vote) = procedure.votes.iter_mut().find(|vote| vote.policy == reply.policy) else { continue };
        if let Some(state) = &reply.answer.state {
            vote.state = state.clone();
        }
        if open.as_ref() == Some(&reply.outcome) && vote.verdict != Verdict::Done {
            let Answer { verdict, reason, progress, .. } = reply.answer.clone();
            (vote.verdict, vote.reason, vote.progress) = (verdict, reason, progress);
            let since = reply.past.failing_since.zip(counts_from).map(|(failing, counted)| failing.max(counted));
            vote.failing = since.is_some_and(|since| vote.failing || reply.at >= since + FAILURE_LASTS);
        }
    }
}

/// A policy of which no version is left cannot be asked anything.
pub fn drop_absent(Facts { view, ledger, .. }: &Facts, procedure: &mut Procedure, notices: &mut Vec<Notice>) {
    let is_present =
        |name: &String| ledger.policies.contains(name) && view.rule(name).is_some_and(|it| it.abilities.removal);
    if give_up(procedure, |vote| !is_present(&vote.policy), notices) {
        procedure.waive();
    }
}

/// Drops these votes, with a warning for each that was not done. Returns whether there was such a one.
pub fn give_up(procedure: &mut Procedure, is_meant: impl Fn(&Vote) -> bool, notices: &mut Vec<Notice>) -> bool {
    let dropped = procedure.votes.extract_if(.., |vote| is_meant(vote));
    let unfinished: Vec<Vote> = dropped.filter(|vote| vote.verdict != Verdict::Done).collect();
    for Vote { policy, .. } in &unfinished {
        let (pod, cause) = (&procedure.pod, procedure.cause);
        let message = format!("policy {policy} can no longer finish the {cause} of {pod}; check the app by hand");
        notices.push(Notice::warning(procedure, "Unfinished", message));
    }
    !unfinished.is_empty()
}

pub fn say(facts: &Facts, procedure: &Procedure, pod: &Pod, vote: &Vote) -> Say {
    let answers = current_answers(facts, procedure, pod);
    let reply = answers.and_then(|answers| answers.replies.iter().find(|reply| reply.policy == vote.policy));
    let fresh = reply.filter(|reply| !facts.clock.has_passed_or_wake(reply.at + GO_IS_FRESH));
    match fresh.filter(|reply| reply.answer.verdict == Verdict::Go && can_be_asked(facts.view, vote)) {
        Some(reply) => Say::Go(reply.at),
        None if facts.must_go(&pod.uid) => Say::Overruled("its node is about to die"),
        None if vote.verdict != Verdict::Go && is_past_deadline(facts, procedure, vote) => {
            Say::Overruled("its deadline passed")
        }
        None if is_past_ceiling(facts, procedure, vote) => Say::Overruled("--max-eviction-hold passed"),
        None if is_past_help(facts, procedure, vote) => Say::Overruled("it has gone, and keeps failing"),
        None => Say::Holds,
    }
}

/// Every policy's agreement, if it is recent and nothing that it rested on has changed.
pub fn agreement(facts: &Facts, procedure: &Procedure, pod: &Pod) -> Option<Agreement> {
    let is_doubtful = match procedure.cause {
        Cause::Repair if !repair::fault_is_confirmed(facts, procedure) => true,
        Cause::Repair => procedure.votes.is_empty() && !repair::are_fresh(facts, Topic::PodChecks),
        Cause::Rollout => facts.view.kind.revision_is_unknown(),
        _ => false,
    };
    if is_doubtful && !facts.is_overdue(&pod.uid) || !can_have_go(facts, pod) {
        return None;
    }
    let mut agreement = Agreement { at: None, forced: false };
    for vote in &procedure.votes {
        match say(facts, procedure, pod, vote) {
            Say::Go(at) => agreement.at = Some(agreement.at.map_or(at, |oldest| oldest.min(at))),
            Say::Overruled(_) => agreement.forced = true,
            Say::Holds => return None,
        }
    }
    Some(agreement)
}

/// A "go" that has merely grown old stands until a policy says otherwise.
pub fn go_still_stands(facts: &Facts, procedure: &Procedure, pod: &Pod) -> bool {
    procedure.go_until().is_some()
        && procedure.votes.iter().all(|vote| vote.verdict == Verdict::Go)
        && can_have_go(facts, pod)
        && facts.answers(procedure).is_none_or(|answers| answers.basis == go_basis(facts, pod))
}

/// Whether the policies have agreed, but too long ago to act on.
pub fn go_has_expired(facts: &Facts, procedure: &Procedure, pod: &Pod) -> bool {
    current_answers(facts, procedure, pod).is_some_and(|Answers { replies, .. }| {
        replies.iter().all(|reply| reply.answer.verdict == Verdict::Go)
            && replies.iter().any(|reply| facts.view.now >= reply.at + GO_IS_FRESH)
    })
}

/// No "go" counts for a pod that a person has released, or while a policy is paused or is being created.
fn can_have_go(facts: &Facts, pod: &Pod) -> bool {
    !pod.is_released()
        && (facts.view.pod_paused_by(pod).is_none() || facts.is_overdue(&pod.uid))
        && (facts.ledger.expected.is_empty() || facts.must_go(&pod.uid))
}

fn current_answers<'a>(facts: &Facts<'a>, procedure: &Procedure, pod: &Pod) -> Option<&'a Answers> {
    facts.answers(procedure).filter(|answers| answers.basis == go_basis(facts, pod))
}

/// The facts without which a "go" means nothing.
pub fn go_basis(facts: &Facts, pod: &Pod) -> u64 {
    let restarts: Vec<u32> = pod.containers.iter().map(|container| container.restarts).collect();
    let rules: Vec<_> = facts.view.rules.iter().map(|rule| &rule.digest).collect();
    let spec = facts.view.kind.set().map(|set| (set.range(), set.deletes_claims));
    let fate = stateful_set::fate_of(facts.view, &facts.ledger, pod.ordinal) as u8;
    digest((&pod.uid, pod.has_started(), facts.never_ran(pod), fate, restarts, rules, spec))
}

fn deadline(view: &View, procedure: &Procedure, vote: &Vote) -> Option<Deadline> {
    view.rule(&vote.policy)?.deadline.filter(|deadline| deadline.causes.contains(procedure.cause))
}

/// A policy gets a last word before it is overruled, in case nobody has asked it for a long time.
fn was_asked_since(facts: &Facts, procedure: &Procedure, time: Time) -> bool {
    facts.answers(procedure).is_some_and(|answers| answers.at >= time)
}

/// Whether the policy's own deadline has passed and says to let go.
pub fn is_past_deadline(facts: &Facts, procedure: &Procedure, vote: &Vote) -> bool {
    let deadline = deadline(facts.view, procedure, vote).filter(|it| it.releases && vote.verdict != Verdict::Asking);
    deadline.is_some_and(|deadline| was_asked_since(facts, procedure, procedure.timer.since + deadline.after))
}

/// Whether a deadline lets the pod go that would not let it go for a rollout.
pub fn is_overruled_only_for_its_own_cause(facts: &Facts, procedure: &Procedure) -> bool {
    let spares_rollouts =
        |vote| deadline(facts.view, procedure, vote).is_some_and(|it| !it.causes.contains(Cause::Rollout));
    let mut objecting = procedure.votes.iter().filter(|vote| vote.verdict != Verdict::Go);
    objecting.any(|vote| spares_rollouts(vote) && is_past_deadline(facts, procedure, vote))
}

/// Past the host's ceiling on an eviction the pod goes on nobody's "go", so its claims are kept.
fn is_past_ceiling(facts: &Facts, procedure: &Procedure, vote: &Vote) -> bool {
    facts.overdue_since(&procedure.uid).is_some_and(|since| {
        let is_silent = facts.view.procedure_paused_by(procedure).is_some() || !can_be_asked(facts.view, vote);
        is_silent || was_asked_since(facts, procedure, since) && vote.verdict != Verdict::Go
    })
}

/// Whether a policy that has long gone keeps failing, as when its rights went with it. One that says "wait" is heeded.
fn is_past_help(facts: &Facts, procedure: &Procedure, vote: &Vote) -> bool {
    let has_long_gone = |since: &Time| facts.clock.has_passed_or_wake(*since + RETIRED_LASTS);
    vote.verdict == Verdict::Failed
        && facts.answers(procedure).is_some_and(|answers| answers.failures >= MAX_RETIRED_FAILURES)
        && facts.ledger.retired.get(&vote.policy).is_some_and(has_long_gone)
}

/// It is given once in each phase.
pub fn deadline_warning(facts: &Facts, procedure: &mut Procedure) -> Option<Notice> {
    let pending = procedure.votes.iter().filter(|vote| !matches!(vote.verdict, Verdict::Go | Verdict::Done));
    let mut deadlines = pending.filter_map(|vote| Some((vote, deadline(facts.view, procedure, vote)?)));
    let passed = deadlines.find(|(_, deadline)| facts.clock.has_passed_or_wake(procedure.timer.since + deadline.after));
    let (vote, deadline) = passed.filter(|_| !procedure.timer.overdue && !procedure.timer.paused)?;
    let then = if deadline.releases { ", so it is overruled" } else { "" };
    let (pod, after) = (&procedure.pod, spell(deadline.after));
    let message = format!("{} has held {pod} past its deadline of {after}{then}: {}", vote.policy, vote.reason);
    procedure.timer.overdue = true;
    Some(Notice::warning(procedure, "DeadlinePassed", message))
}
