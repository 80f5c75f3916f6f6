//! Which policies a Guard answers to, and what its gates enforce. A policy that has gone holds nothing new. It
//! finishes its scale-downs and its undos, while the gates are open for all else.

use std::sync::Arc;

use super::{Facts, successors};
use crate::domain::model::*;
use crate::domain::plan::{POLICY_ARRIVES, stateful_set};

/// Holds a workload for a policy whose ConfigMap is being written, before any host can have loaded it. If admission
/// refuses it, the rest of the same `kubectl apply` still goes ahead, so the workload is held all the same.
pub fn expect_policy(view: &View, earlier: &Ledger, policy: &ListedPolicy, refusal: Option<&str>) -> Ledger {
    let mut facts = Facts::unheard(view, earlier);
    let ledger = &mut facts.ledger;
    // The fix may come under another name, as from a generator of ConfigMaps.
    ledger.forget_refused(|_| refusal.is_none());
    ledger.refused.extend(refusal.map(|why| (policy.name.clone(), why.into())));
    ledger.expected.insert(policy.name.clone(), view.now + POLICY_ARRIVES);
    ledger.gates.holds = true;
    ledger.gates.holds_evictions |= policy.needs_host;
    ledger.holds_deployment |= policy.holds_deployments && view.owner.has_replica_sets();
    ledger.selectors.clear();
    // Until it has loaded, no "go" of the other policies is enough.
    ledger.procedures.iter_mut().for_each(Procedure::withdraw_go);
    list_pods(view, ledger);
    // The view has only the pods that this policy selects.
    ledger.gates.pods.extend(earlier.gates.pods.iter().filter(|name| view.pod(name).is_none()).cloned());
    if !view.owner.is_stateful_set() && earlier.known_before.is_none() {
        successors::note_known(view, ledger);
        ledger.known.extend(earlier.known.iter().filter(|name| view.pod(name).is_none()).cloned());
    }
    // A scale-down in the same apply comes before any watch has seen the set.
    if earlier.policies.is_empty() && earlier.ordinals.set_generation.is_none() {
        stateful_set::settle_fates(view, ledger, &mut Vec::new());
    }
    facts.ledger
}

pub fn settle(facts: &mut Facts) {
    let view = facts.view;
    forget_expected_policies(facts);
    facts.ledger.procedures.iter_mut().for_each(|procedure| hand_votes_to_successors(view, procedure));
    let bound: Vec<&Rule> = view.rules.iter().filter(|it| !it.is_retired() || has_unfinished_work(facts, it)).collect();
    let holds = |rule: &&Rule| rule.abilities.holds() && (!rule.is_retired() || has_unfinished_removal(facts, rule));
    let holding: Vec<&Rule> = bound.iter().copied().filter(holds).collect();
    // The gates stay up until no undrained claim hangs on a pod that has gone.
    let is_owed = facts.ledger.gates.holds && view.claims.unusual().any(|claim| stateful_set::is_orphaned(view, claim));
    // Nothing else would remove a detached pod whose ReplicaSet has gone.
    let has_stray = facts.victims.all.iter().any(|(pod, _)| pod.is_detached());

    let ledger = &mut facts.ledger;
    let expecting = !ledger.expected.is_empty();
    ledger.gates.holds = expecting || !holding.is_empty() || is_owed || has_stray;
    ledger.gates.holds_evictions =
        holding.iter().any(|rule| rule.holds_evictions) || expecting && ledger.gates.holds_evictions;
    ledger.holds_deployment = view.owner.has_replica_sets()
        && (holding.iter().any(|rule| rule.deployments.holds()) || expecting && ledger.holds_deployment);
    ledger.replaces_first =
        ledger.holds_deployment && view.rules_in_force().any(|rule| rule.deployments == DeploymentMode::ReplaceFirst);
    ledger.skips_replaced = view.kind.deployment().is_some_and(|deployment| !deployment.recreates())
        && (!expecting && !bound.is_empty())
        && bound.iter().all(|rule| !rule.counts_replaced && rule.sharing.is_none());
    ledger.rolls_on_delete =
        view.kind.updates_on_delete() && holding.iter().any(|rule| rule.rolls_on_delete && !rule.is_retired());
    let selectors: Option<Vec<Selector>> = holding.iter().map(|rule| rule.selector.clone()).collect();
    ledger.selectors = selectors.filter(|_| !expecting).unwrap_or_default();
    list_pods(view, ledger);
    ledger.max_unavailable = bound.iter().map(|rule| rule.max_unavailable.of(view.desired())).min().unwrap_or(1);
    let since = |rule: &Rule| ledger.retired.get(&rule.name).copied().unwrap_or(view.now);
    ledger.retired =
        bound.iter().filter(|rule| rule.is_retired()).map(|rule| (rule.name.clone(), since(rule))).collect();
    ledger.policies = bound.iter().map(|rule| rule.name.clone()).collect();
}

/// The gates know a StatefulSet's pods and claims by their names, which a successor will take over.
fn list_pods(view: &View, ledger: &mut Ledger) {
    if let Some(set) = view.kind.set() {
        (ledger.gates.claim_templates, ledger.gates.pods) = (set.claim_templates.clone(), Vec::new());
    }
    if !view.owner.is_stateful_set() {
        let is_unlisted = |pod: &Pod| !view.owner.has_replica_sets() || !prefix_covers(&view.owner, &pod.name);
        let pods = in_order(view.pods.alike_to(None, is_unlisted).chain(view.pods.unusual()));
        let listed =
            pods.iter().filter(|pod| is_unlisted(pod) && (ledger.guards(pod) || ledger.current(&pod.name).is_some()));
        ledger.gates.pods = listed.map(|pod| pod.name.clone()).collect();
    }
}

/// Each has either arrived, or was never written after all.
fn forget_expected_policies(facts: &mut Facts) {
    let (view, ledger) = (facts.view, &facts.ledger);
    // The version that has loaded may be the one before an edit of `deployments`.
    let is_earlier = ledger.holds_deployment && !view.rules_in_force().any(|rule| rule.deployments.holds());
    let has_arrived =
        |name: &str| !is_earlier && view.rules_in_force().any(|it| it.name == name && it.abilities.holds());
    // A Deployment's rollout has begun even while it waits for a new pod, and none of the old is a victim.
    let is_to_leave = |pod: &Arc<Pod>| {
        let is_due =
            view.is_outdated(pod) || facts.is_surplus(pod) || facts.is_victim(pod) || ledger.is_requested(&pod.uid);
        is_due && !pod.is_released()
    };
    let holds_a_departure = |name: &str| ledger.refused.contains_key(name) && view.staying_pods().any(is_to_leave);
    let mut expected = ledger.expected.clone();
    expected.retain(|name, until| {
        !has_arrived(name) && (!facts.clock.has_passed_or_wake(*until) || holds_a_departure(name))
    });
    facts.ledger.refused.retain(|name, _| expected.contains_key(name));
    facts.ledger.expected = expected;
}

fn has_unfinished_work(facts: &Facts, rule: &Rule) -> bool {
    facts.ledger.policies.contains(&rule.name)
        && rule.abilities.removal
        && successor_of(facts.view, &rule.name).is_none()
        && (has_unfinished_removal(facts, rule)
            || facts.ledger.procedures.iter().any(|p| awaits(&facts.ledger, p, rule)))
}

fn has_unfinished_removal(facts: &Facts, rule: &Rule) -> bool {
    let is_owed = |pod: &Arc<Pod>| {
        rule.selects(pod) && rule.causes.contains(stateful_set::removal_cause(facts.view, &facts.ledger, pod.ordinal))
    };
    let has_left =
        |p: &Procedure| p.cause.is_removal() && facts.view.staying_pod(p).is_none() && awaits(&facts.ledger, p, rule);
    facts.surplus_pods().any(is_owed) || facts.ledger.procedures.iter().any(has_left)
}

/// One that a shutdown has overtaken cannot finish until the set is back, which may be never.
fn awaits(ledger: &Ledger, procedure: &Procedure, rule: &Rule) -> bool {
    procedure.takes_budget()
        && procedure.votes.iter().any(|it| it.policy == rule.name && it.verdict != Verdict::Done)
        && ledger.current(&procedure.pod).is_some_and(|current| current.end_step() != Some(EndStep::Paused))
}

/// Kustomize edits a policy by giving it a new name, so the new one carries on as a new version would.
fn successor_of<'a>(view: &'a View, policy: &str) -> Option<&'a Rule> {
    let stem = generated_from(policy).filter(|_| view.rule(policy).is_none_or(Rule::is_retired))?;
    view.rules_in_force().find(|rule| rule.abilities.removal && generated_from(&rule.name) == Some(stem))
}

/// The name to which a generator has added the hash of its contents, if it has.
fn generated_from(policy: &str) -> Option<&str> {
    let (stem, hash) = policy.rsplit_once('-')?;
    (hash.len() == 10 && hash.chars().all(|letter| "2456789bcdfghkmt".contains(letter))).then_some(stem)
}

fn hand_votes_to_successors(view: &View, procedure: &mut Procedure) {
    for vote in procedure.votes.extract_if(.., |vote| successor_of(view, &vote.policy).is_some()).collect::<Vec<_>>() {
        let successor = successor_of(view, &vote.policy).map(|rule| rule.name.clone());
        let policy = successor.filter(|name| procedure.votes.iter().all(|other| other.policy != *name));
        let verdict = if vote.verdict == Verdict::Done { Verdict::Done } else { Verdict::Asking };
        procedure.votes.extend(policy.map(|policy| Vote { policy, verdict, ..vote }));
        procedure.withdraw_go();
    }
}
