//! Repair in two phases: every pod's own check, and only then the set's. A pod is replaced only while the latest
//! checks bear that out.

use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::Topic;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::memory::{Answers, Reply};
use crate::domain::plan::times::GO_IS_FRESH;

pub fn repairers(view: &View) -> impl Iterator<Item = &Rule> {
    view.rules.iter().filter(|rule| rule.state == RuleState::Active && repairs(view, rule))
}

/// Nothing replaces the pods that a StatefulSet has left behind.
fn repairs(view: &View, rule: &Rule) -> bool {
    let replaces_pods = !view.kind.is_other() || view.owner.replaces_pods() && !view.owner.is_stateful_set();
    replaces_pods && rule.abilities.repair && rule.causes.contains(Cause::Repair)
}

pub fn pod_checks(facts: &Facts) -> Vec<(String, Question)> {
    let (workload, mut checks) = (facts.workload(), Vec::new());
    for rule in repairers(facts.view) {
        for pod in facts.view.staying_pods().filter(|pod| !facts.is_surplus(pod) && rule.selects(pod)) {
            checks.push((rule.name.clone(), Question::CheckPod { workload: workload.clone(), pod: pod.clone() }));
        }
    }
    checks
}

pub fn set_checks(facts: &Facts) -> Vec<(String, Question)> {
    let repairers = repairers(facts.view).filter(|_| is_set_checked(facts));
    repairers.map(|rule| (rule.name.clone(), Question::CheckSet { workload: facts.workload() })).collect()
}

/// Whether the set is whole and quiet, and every pod's own check has just said healthy.
pub fn is_set_checked(facts: &Facts) -> bool {
    let is_going =
        |pod: &Arc<Pod>| pod.terminating && !facts.is_stuck(pod) || pod.is_finished() && !facts.is_leftover(pod);
    facts.view.missing() == 0
        && !facts.has_pods_out_of_range()
        && facts.victims.all.is_empty()
        && !facts.view.pods.unusual().any(is_going)
        && !facts.ledger.procedures.iter().any(Procedure::takes_budget)
        && checks(facts, Topic::PodChecks).is_some_and(|answers| answers.replies.iter().all(is_healthy))
}

/// The answers to a kind of check, unless the set has changed since.
fn checks<'a>(facts: &Facts<'a>, topic: Topic) -> Option<&'a Answers> {
    facts.memory.answers.get(&topic).filter(|answers| answers.basis == facts.shape())
}

pub fn are_fresh(facts: &Facts, topic: Topic) -> bool {
    checks(facts, topic).is_some_and(|answers| !facts.clock.has_passed_or_wake(answers.at + GO_IS_FRESH))
}

/// The UIDs of the pods that the latest checks would replace.
pub fn blamed<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let replies = [Topic::PodChecks, Topic::SetChecks].map(|topic| checks(facts, topic)).into_iter().flatten();
    let replies = replies.flat_map(|answers| &answers.replies).filter(|it| it.answer.verdict == Verdict::Replace);
    replies.filter_map(|reply| reply.uid.as_deref())
}

pub fn fresh_fault(facts: &Facts, pod: &Pod) -> Option<Fault> {
    let find = |topic| {
        let blames =
            |reply: &&Reply| blames(reply, &pod.uid) && repairers(facts.view).any(|it| it.name == reply.policy);
        let Reply { policy, answer, .. } = checks(facts, topic)?.replies.iter().find(blames)?;
        Some(Fault { policy: policy.clone(), reason: answer.reason.clone(), of_set: topic == Topic::SetChecks })
    };
    // The set's check is not repeated while any pod's own is in doubt, so it can grow old.
    let of_set = || find(Topic::SetChecks).filter(|_| are_fresh(facts, Topic::SetChecks) && is_set_checked(facts));
    find(Topic::PodChecks).or_else(of_set)
}

/// Whether the latest checks still bear out a repair that is under way.
pub fn fault_is_confirmed(facts: &Facts, Procedure { uid, fault, .. }: &Procedure) -> bool {
    checks(facts, Topic::PodChecks).is_some_and(|Answers { replies, .. }| {
        // Preparing the pod may well have made its own check say "wait".
        let others_are_healthy = replies.iter().all(|reply| is_healthy(reply) || reply.uid.as_ref() == Some(uid));
        replies.iter().any(|reply| blames(reply, uid))
            || fault.as_ref().is_some_and(|it| it.of_set) && others_are_healthy
    })
}

pub fn fault_has_passed(facts: &Facts, procedure: &Procedure) -> bool {
    let accuser = procedure.fault.as_ref().and_then(|fault| facts.view.rule(&fault.policy));
    accuser.is_none_or(|rule| rule.is_retired() || !repairs(facts.view, rule))
        || checks(facts, Topic::PodChecks).is_some() && !fault_is_confirmed(facts, procedure)
}

fn is_healthy(reply: &Reply) -> bool {
    reply.answer.verdict == Verdict::Healthy
}

fn blames(reply: &Reply, uid: &str) -> bool {
    reply.answer.verdict == Verdict::Replace && reply.uid.as_deref() == Some(uid)
}
