//! What a seed draws: the workloads, their app and their policy.

use std::time::Duration;

use fastrand::Rng;

/// The `app` label of the pods that nothing replaces. They belong to no workload.
pub const BUILDS: &str = "ci";
/// How the name of an image starts if its release is aborted.
pub const ABORTED: &str = "aborted";

#[derive(Clone, Debug)]
pub struct World {
    pub workloads: Vec<Workload>,
    /// Each has one pod, which the policy selects and nothing replaces.
    pub builds: Vec<Maker>,
    pub policy: Policy,
    pub app: Habits,
    /// A quota leaves room for only one pod more than the workloads have at their largest.
    pub quota: bool,
    /// Nobody ever clears away the pods of a dead node.
    pub dead_pods_stay: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Maker {
    Job,
    /// It leaves its pod with no owner.
    Runner,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: &'static str,
    pub kind: Kind,
    pub replicas: u32,
    /// No step scales it beyond this.
    pub largest: u32,
    pub template: Template,
    pub paused: bool,
    /// It has been deleted with `--cascade=orphan`, and is about to be made again.
    pub orphaned: bool,
    pub pdb: Option<Pdb>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Set {
        parallel: bool,
        update: Update,
        claims: Option<WhenScaled>,
    },
    Rolling {
        max_surge: u32,
        max_unavailable: u32,
    },
    Recreate,
    /// An Argo Rollout with no traffic router, whose release pauses for a moment half-way.
    Canary {
        max_surge: u32,
        max_unavailable: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Update {
    Rolling { partition: u32 },
    OnDelete,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhenScaled {
    Retain,
    Delete,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pub image: String,
    /// The value of the label that the policy selects.
    pub tier: String,
}

/// What is wrong with a bad image, whose name starts with the flaw's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    Crashes,
    Missing,
    Unready,
}

#[derive(Clone, Copy, Debug)]
pub struct Pdb {
    pub limit: PdbLimit,
    pub always_allow: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum PdbLimit {
    MaxUnavailable(u32),
    MinAvailable(u32),
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub budget: Budget,
    pub sharing: Sharing,
    pub hours: Hours,
    pub replace_first: bool,
    pub rolls_on_delete: bool,
    pub tier: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Budget {
    Pods(u32),
    Percent(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    Apart,
    Together,
    /// Each workload is a zone.
    ByZone,
}

/// When the policy lets procedures begin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hours {
    Always,
    OpenWindow,
    ClosedWindow,
    Paused,
}

/// How every pod of a history behaves.
#[derive(Clone, Copy, Debug)]
pub struct Habits {
    pub start_up: Duration,
    pub drain: Duration,
    pub shut_down: Duration,
    pub unready_while_draining: bool,
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn one_in(rng: &mut Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}

impl World {
    pub fn draw(rng: &mut Rng, has_argo: bool) -> Self {
        let mut workloads = match one_in(rng, 4) {
            true => vec![Workload::draw(rng, "a", 3), Workload::draw(rng, "b", 2)],
            false => vec![Workload::draw(rng, "a", 4)],
        };
        if has_argo {
            let (max_surge, max_unavailable) = pick(rng, &[(1, 0), (1, 0), (0, 1), (1, 1), (2, 0)]);
            workloads[0].kind = Kind::Canary { max_surge, max_unavailable };
        }
        let sharing = match workloads.len() {
            1 => Sharing::Apart,
            _ => pick(rng, &[Sharing::Apart, Sharing::Together, Sharing::Together, Sharing::ByZone]),
        };
        let policy = Policy {
            budget: Budget::draw(rng),
            sharing,
            hours: pick(rng, &[Hours::Always, Hours::Always, Hours::Always, Hours::OpenWindow, Hours::ClosedWindow]),
            replace_first: rng.bool(),
            rolls_on_delete: rng.bool(),
            tier: "t0".into(),
        };
        // No write to a Rollout wakes its stable ReplicaSet once a quota has refused that.
        let quota = one_in(rng, 5) && !has_argo;
        // Only a rolling Deployment gets past a pod that never ends, and only if nothing else counts that pod.
        let gets_past = !quota && matches!(workloads[..], [Workload { kind: Kind::Rolling { .. }, .. }]);
        // A build that ended would loosen the quota.
        let builds = if quota { 0 } else { pick(rng, &[0, 0, 0, 0, 2, 3]) };
        let builds = (0..builds).map(|_| pick(rng, &[Maker::Job, Maker::Runner])).collect();
        Self { workloads, builds, policy, app: Habits::draw(rng), quota, dead_pods_stay: gets_past && rng.bool() }
    }
}

impl Workload {
    fn draw(rng: &mut Rng, name: &'static str, largest: u32) -> Self {
        Self {
            name,
            kind: Kind::draw(rng),
            replicas: rng.u32(largest / 2..=largest),
            largest,
            template: Template { image: "v0".into(), tier: "t0".into() },
            paused: false,
            orphaned: false,
            pdb: one_in(rng, 2).then(|| Pdb::draw(rng)),
        }
    }

    pub fn is_set(&self) -> bool {
        matches!(self.kind, Kind::Set { .. })
    }

    pub fn is_canary(&self) -> bool {
        matches!(self.kind, Kind::Canary { .. })
    }

    pub fn claims(&self) -> Option<WhenScaled> {
        if let Kind::Set { claims, .. } = self.kind { claims } else { None }
    }

    /// The names of a StatefulSet's pods with these ordinals.
    pub fn pod_names(&self, ordinals: std::ops::Range<u32>) -> impl Iterator<Item = String> {
        ordinals.map(|ordinal| format!("{}-{ordinal}", self.name))
    }

    pub fn is_out_of_range(&self, pod: &str) -> bool {
        self.is_set() && self.pod_names(0..self.replicas).all(|name| name != pod)
    }

    /// Whether Kubernetes replaces this pod when the template changes.
    pub fn updates(&self, pod: &str) -> bool {
        match self.kind {
            Kind::Set { update: Update::OnDelete, .. } => false,
            Kind::Set { update: Update::Rolling { partition }, .. } => self.pod_names(0..partition).all(|it| it != pod),
            Kind::Rolling { .. } | Kind::Recreate | Kind::Canary { .. } => true,
        }
    }
}

impl Kind {
    fn draw(rng: &mut Rng) -> Self {
        match rng.u32(..10) {
            0 => Self::Recreate,
            1..5 => {
                let (max_surge, max_unavailable) = pick(rng, &[(1, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (4, 0)]);
                Self::Rolling { max_surge, max_unavailable }
            }
            _ => {
                let whole = Update::Rolling { partition: 0 };
                Self::Set {
                    parallel: rng.bool(),
                    update: pick(rng, &[whole, whole, whole, Update::Rolling { partition: 1 }, Update::OnDelete]),
                    claims: pick(rng, &[None, Some(WhenScaled::Retain), Some(WhenScaled::Delete)]),
                }
            }
        }
    }
}

impl Flaw {
    pub const ALL: [Self; 3] = [Self::Crashes, Self::Missing, Self::Unready];

    pub fn name(self) -> &'static str {
        match self {
            Self::Crashes => "crashes",
            Self::Missing => "missing",
            Self::Unready => "unready",
        }
    }
}

impl Template {
    pub fn is_aborted(&self) -> bool {
        self.image.starts_with(ABORTED)
    }

    pub fn flaw(&self) -> Option<Flaw> {
        Flaw::ALL.into_iter().find(|flaw| self.image.starts_with(flaw.name()))
    }
}

impl Pdb {
    fn draw(rng: &mut Rng) -> Self {
        use PdbLimit::{MaxUnavailable, MinAvailable};
        let limits = [MaxUnavailable(1), MaxUnavailable(1), MaxUnavailable(0), MinAvailable(1), MinAvailable(2)];
        Self { limit: pick(rng, &limits), always_allow: one_in(rng, 3) }
    }
}

impl Budget {
    pub fn draw(rng: &mut Rng) -> Self {
        pick(rng, &[Self::Pods(1), Self::Pods(1), Self::Pods(1), Self::Pods(2), Self::Percent(50), Self::Percent(100)])
    }

    pub fn of(self, replicas: u32) -> u32 {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => (replicas * percent / 100).max(1),
        }
    }
}

impl Habits {
    fn draw(rng: &mut Rng) -> Self {
        let mut time = || Duration::from_millis(pick(rng, &[0, 0, 1000, 3000]));
        Self { start_up: time(), drain: time(), shut_down: time(), unready_while_draining: one_in(rng, 3) }
    }
}
