//! What stays the same throughout one history: the set, its policies, and how slow everything is.

use fastrand::Rng;

use crate::domain::model::*;

#[derive(Debug)]
pub struct Shape {
    pub set: Set,
    pub policies: Vec<Policy>,
    /// The longest that one request to the API server takes. Most take nearly as long.
    pub latency: Millis,
    /// The app fails its readiness probe while it is drained.
    pub drain_makes_unready: bool,
    pub lends_revival: bool,
    /// Someone may delete the Guard.
    pub loses_guard: bool,
}

#[derive(Debug)]
pub struct Policy {
    pub rule: Rule,
    /// About how long one `prepare` takes.
    pub takes: Millis,
}

impl Shape {
    pub fn draw(random: &mut Rng, seed: u64) -> Self {
        let max_unavailable = if random.u8(..4) == 0 { 2 } else { 1 };
        Self {
            set: Set { takes_claims_along: seed % 2 == 1, ..set(random) },
            policies: (0..random.u32(1..=2)).map(|n| policy(random, n, max_unavailable + n)).collect(),
            latency: *random.choice(&[5, 5, 50, 50, 600, 800, 2000]).unwrap(),
            drain_makes_unready: random.u8(..5) == 0,
            lends_revival: random.u8(..4) > 0,
            loses_guard: random.u8(..10) == 0,
        }
    }

    pub fn max_unavailable(&self) -> usize {
        self.policies[0].rule.max_unavailable.of(0) as usize
    }

    /// How old the host's knowledge of the cluster may be when a write of its own lands.
    pub fn lag(&self) -> Millis {
        2 * SECOND + 6 * self.latency
    }

    /// The policies that must agree to a departure for this cause.
    pub fn voters(&self, cause: Cause) -> impl Iterator<Item = (usize, &Rule)> {
        self.policies.iter().map(|policy| &policy.rule).enumerate().filter(move |(_, rule)| rule.causes.contains(cause))
    }
}

fn set(random: &mut Rng) -> Set {
    Set {
        name: "db".into(),
        uid: "set".into(),
        generation: 1,
        replicas: random.u32(1..=4),
        template_labels: [("serving".into(), "yes".into())].into(),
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
        ..Set::default()
    }
}

fn policy(random: &mut Rng, n: u32, max_unavailable: u32) -> Policy {
    let some_causes = |random: &mut Rng| match random.u8(..8) {
        0 => Causes::only(&[Cause::ScaleDown, Cause::Eviction]),
        1 => Causes::only(&[Cause::Rollout, Cause::Deletion, Cause::Repair]),
        _ => Causes::default(),
    };
    let deadline =
        Deadline { after: random.u64(10..60) * SECOND, releases: random.bool(), causes: some_causes(random) };
    let rule = Rule {
        name: n.to_string(),
        digest: String::new(),
        state: RuleState::Active,
        abilities: Interfaces {
            removal: true,
            repair: n == 0 && random.u8(..5) == 0,
            order: n == 1 && random.bool(),
            ..Interfaces::default()
        },
        causes: if n == 0 { Causes::default() } else { some_causes(random) },
        max_unavailable: MaxUnavailable::Pods(max_unavailable),
        while_leaving: if random.bool() { [("serving".into(), "no".into())].into() } else { Labels::new() },
        deadline: Some(deadline).filter(|_| random.u8(..5) == 0),
        ..Rule::default()
    };
    Policy { rule, takes: *random.choice(&[10, 10, 10, 200, 200, 1500, 20 * SECOND, 50 * SECOND]).unwrap() }
}
