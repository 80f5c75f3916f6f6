//! What stays the same throughout one history: the workloads, their policies, and how slow everything is.

use fastrand::Rng;

use crate::cluster::Rolling;
use crate::domain::model::*;

/// Each workload is in a zone of its own name.
pub const ZONE: &str = "zone";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mix {
    StatefulSet,
    Deployment,
    /// Three workloads of either kind.
    Shared,
}

#[derive(Debug)]
pub struct Shape {
    pub workloads: Vec<(Set, Option<Rolling>)>,
    pub policies: Vec<Policy>,
    /// The longest that one request to the API server takes. Most take nearly as long.
    pub latency: Millis,
    /// The app fails its readiness probe while it is drained.
    pub drain_makes_unready: bool,
    pub lends_revival: bool,
    /// The `maxUnavailable` of each workload's PodDisruptionBudget, if they have one.
    pub pdb: Option<i64>,
    pub max_eviction_hold: Option<Millis>,
    /// Someone may delete a Guard, or the policies. Either opens the gates, after which less can be checked.
    pub loses_guard: bool,
    pub loses_policies: bool,
    /// The policies are deleted for good as the faults stop.
    pub ends_unguarded: bool,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub rule: Rule,
    /// About how long one `prepare` takes.
    pub takes: Millis,
    /// The workloads that it selects.
    pub members: Vec<usize>,
}

impl Shape {
    pub fn draw(mix: Mix, random: &mut Rng) -> Self {
        let names = if mix == Mix::Shared { &["a", "b", "c"][..] } else { &["db"] };
        let loses_policies = random.u8(..4) == 0;
        Self {
            workloads: names.iter().map(|name| workload(name, mix, random)).collect(),
            policies: policies(mix, random),
            latency: *random.choice(&[5, 5, 50, 50, 600, 800, 2000]).unwrap(),
            drain_makes_unready: random.u8(..3) == 0,
            lends_revival: random.u8(..4) > 0,
            pdb: random.choice([None, None, None, Some(0), Some(1)]).unwrap(),
            max_eviction_hold: (random.u8(..5) == 0).then_some(20 * SECOND),
            // With both gone, nothing is left that could undo a drain.
            loses_guard: random.u8(..8) == 0 && !loses_policies,
            loses_policies,
            ends_unguarded: loses_policies && random.bool(),
        }
    }

    /// The policy with the smallest budget, which is asked about every cause.
    pub fn rule(&self) -> &Rule {
        &self.policies[0].rule
    }

    pub fn max_unavailable(&self) -> usize {
        self.rule().max_unavailable.of(0) as usize
    }

    /// How old the host's knowledge of the cluster may be when a write of its own lands.
    pub fn lag(&self) -> Millis {
        2 * SECOND + 6 * self.latency
    }

    pub fn policies_of(&self, workload: usize) -> impl Iterator<Item = (usize, &Rule)> {
        let all = self.policies.iter().enumerate();
        all.filter(move |(_, policy)| policy.members.contains(&workload)).map(|(n, policy)| (n, &policy.rule))
    }

    /// The policies that must agree to a departure for this cause.
    pub fn voters(&self, workload: usize, cause: Cause) -> impl Iterator<Item = (usize, &Rule)> {
        self.policies_of(workload).filter(move |(_, rule)| rule.causes.contains(cause))
    }
}

fn workload(name: &str, mix: Mix, random: &mut Rng) -> (Set, Option<Rolling>) {
    let is_deployment = mix == Mix::Deployment || mix == Mix::Shared && random.u8(..3) == 0;
    let strategies = [(1, Some(0)), (0, Some(1)), (1, Some(1)), (5, Some(2)), (0, Some(3)), (0, None)];
    let (surge, unavailable) = random.choice(strategies).unwrap();
    let set = Set {
        name: name.into(),
        uid: name.into(),
        generation: 1,
        replicas: random.u32(1..=4),
        template_labels: [("serving".into(), "yes".into()), (ZONE.into(), name.into())].into(),
        selector: Selector { match_labels: [(ZONE.into(), name.into())].into(), ..Selector::default() },
        ..Set::default()
    };
    if is_deployment {
        let mut rolling = Rolling::new(surge, unavailable);
        rolling.makes_up_names = random.u8(..4) > 0;
        return (set, Some(rolling));
    }
    let set = Set {
        ordered: random.bool(),
        min_ready: if random.u8(..8) == 0 { 5 * SECOND } else { 0 },
        strategy: match random.u8(..10) {
            0 => Strategy::OnDelete,
            1 => Strategy::Rolling { partition: 1 },
            2 => Strategy::TopDown,
            _ => Strategy::Rolling { partition: 0 },
        },
        claim_templates: if random.u8(..5) == 0 { Vec::new() } else { vec!["data".into()] },
        deletes_claims: random.bool(),
        takes_claims_along: random.bool(),
        ..set
    };
    (set, None)
}

fn policies(mix: Mix, random: &mut Rng) -> Vec<Policy> {
    let budget = *random.choice(&[1, 1, 1, 2, 2, 3]).unwrap();
    let mut first = policy(random, 0, budget);
    first.rule.abilities.repair = random.u8(..5) == 0;
    first.rule.deployments = random.choice([DeploymentMode::Hold, DeploymentMode::ReplaceFirst]).unwrap();
    first.rule.windows.extend((random.u8(..5) == 0).then(closed_early_on));
    first.rule.abilities.joining = random.u8(..3) == 0;
    (first.rule.out_of_service, first.rule.counts_replaced) = (random.u8(..3) == 0, random.u8(..3) > 0);
    if mix != Mix::Shared {
        let mut second = policy(random, 1, budget + 1);
        second.rule.causes = some_causes(random);
        return [first, second][..random.usize(1..=2)].to_vec();
    }
    first.rule.sharing = Some(Sharing { by_label: random.bool().then(|| ZONE.into()) });
    let groups = if random.u8(..4) == 0 { vec![vec![0, 1], vec![1, 2]] } else { vec![vec![0, 1, 2]] };
    let of_group = |(n, members): (usize, _)| Policy {
        rule: Rule { name: n.to_string(), ..first.rule.clone() },
        members,
        ..first
    };
    groups.into_iter().enumerate().map(of_group).collect()
}

fn some_causes(random: &mut Rng) -> Causes {
    match random.u8(..8) {
        0 => Causes::only(&[Cause::ScaleDown, Cause::Eviction]),
        1 => Causes::only(&[Cause::Rollout, Cause::Deletion, Cause::Repair]),
        _ => Causes::default(),
    }
}

fn policy(random: &mut Rng, n: u32, max_unavailable: u32) -> Policy {
    let deadline =
        Deadline { after: random.u64(10..60) * SECOND, releases: random.bool(), causes: some_causes(random) };
    let rule = Rule {
        name: n.to_string(),
        abilities: Interfaces { removal: true, order: random.u8(..3) == 0, ..Interfaces::default() },
        max_unavailable: MaxUnavailable::Pods(max_unavailable),
        while_leaving: if random.bool() { [("serving".into(), "no".into())].into() } else { Labels::new() },
        deadline: Some(deadline).filter(|_| random.u8(..5) == 0),
        ..Rule::default()
    };
    let takes = *random.choice(&[10, 10, 10, 200, 200, 1500, 20 * SECOND, 50 * SECOND]).unwrap();
    Policy { rule, takes, members: vec![0] }
}

/// It closes a minute into the history, for five minutes.
fn closed_early_on() -> Window {
    let days = jiff::civil::Weekday::Monday.cycle_forward().take(7).collect();
    Window { days, from: 66, to: 61, zone: jiff::tz::TimeZone::UTC, causes: Causes::default() }
}
