//! How long things last. `docs/limits.md` gives the reasons.

use crate::domain::model::{MINUTE, Millis, SECOND};

/// How long the host acts on a "go" before it asks again.
pub const GO_IS_FRESH: Millis = 10 * SECOND;
/// How long a webhook may act on a stored "go". It outlasts the pause between two askings.
pub const GO_IS_STORED: Millis = 15 * SECOND;
/// How long an admitted delete may take to land. The API server gives up on it after 34 s.
pub const ADMISSION_LANDS: Millis = 35 * SECOND;
/// How long a "yes" that came too late for one request waits for the next. Evictors ask every 5 to 10 s.
pub const PASS_LASTS: Millis = 15 * SECOND;
/// How long a pod that is not ready must keep running to count as started.
pub const START_TAKES: Millis = 30 * SECOND;
/// How long a pod whose drain was called off may take to be ready again.
pub const UNDO_SHOWS: Millis = MINUTE;
/// How long pods are held for a policy whose ConfigMap has been admitted and has not arrived. The rest of
/// the same `kubectl apply` has had its time by then.
pub const POLICY_ARRIVES: Millis = 30 * SECOND;
/// A release that finds no cause to serve lasts this many times as long as a cleanup policy's request.
pub const RELEASE_LASTS: u64 = 10;
/// How long a drain goes on once its PodDisruptionBudget has no room for it. The counts lag behind the pods.
pub const PDB_RECOVERS: Millis = 10 * SECOND;
/// How long a deleted policy may try to finish a departure that a person has forced.
pub const RETIRED_FINISHES: Millis = 30 * SECOND;
/// How long a policy that has gone may try to finish any other departure, or keep failing to prepare one.
pub const RETIRED_LASTS: Millis = 5 * MINUTE;
/// How long after its grace period a pod that is still terminating counts as gone.
pub const TERMINATION_LAGS: Millis = 30 * SECOND;
/// How long a drain may keep a Deployment's controller from a rollout that has budget to spare.
pub const CONTROLLER_WAITS: Millis = 5 * SECOND;
/// How long an evictor's request lasts, unless `--eviction-lapse` says otherwise.
pub const EVICTION_LAPSES: Millis = 10 * MINUTE;
/// How long an owner that the host cannot read has to replace a pod before it counts as left.
pub const REPLACEMENT_COMES: Millis = 5 * MINUTE;
/// The same for a pod that was deleted and has gone, since its owner may have deleted it in order to shrink.
pub const OWNER_REACTS: Millis = 10 * SECOND;
/// How soon a node that lacks its zone's label is looked at again. A new one gets it a little after it appears.
pub const LABEL_ARRIVES: Millis = 10 * SECOND;
/// How long others wait for a workload that could not use a shared budget if they left it free.
pub const TURN_IS_KEPT: Millis = 5 * MINUTE;

/// How long a policy's calls must keep failing before people are told that it is not merely waiting.
pub const FAILURE_LASTS: Millis = 45 * SECOND;

/// How long before it must go a dying node's pod stops waiting for budgets and windows.
pub const HURRIES_FOR: Millis = 15 * MINUTE;
/// How long such a pod's policies get at least, even if that leaves less than its grace period.
pub const PREPARES_AT_LEAST: Millis = 5 * SECOND;
/// How long a delete may take to become a SIGTERM.
pub const SIGTERM_TAKES: Millis = 3 * SECOND;
/// A node that is still there this long after its deadline was not dying after all.
pub const DEADLINE_LAPSES: Millis = 10 * MINUTE;

/// The bounds on a plugin's `retry-after`.
pub const SOONEST_RETRY: Millis = 100;
pub const LATEST_RETRY: Millis = 10 * MINUTE;
pub const USUAL_RETRY: Millis = 5 * SECOND;
/// How often a blocked procedure or a healthy set is looked at again.
pub const SLOW_RETRY: Millis = 30 * SECOND;

/// One second, doubling up to a minute.
pub fn backoff(failures: u32) -> Millis {
    (SECOND << failures.saturating_sub(1).min(6)).min(MINUTE)
}
