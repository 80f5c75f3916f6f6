use std::time::Duration;

use offramp_sdk::testing::{self, START, World};

use super::*;

const BOTH: &str = r#"{"succeededAfter":"10m","failedAfter":"24h"}"#;

fn ago(minutes: u64) -> Option<u64> {
    Some(START - minutes * 60_000)
}

fn again_in(minutes: u64) -> Disposal {
    Disposal::ask_again(Duration::from_secs(minutes * 60))
}

/// An hour-old pod with a container for each finish time.
fn finished(phase: Phase, ends: &[Option<u64>]) -> Pod {
    let pod = testing::pod("job");
    let container = |&finished_at| {
        let (reason, message) = Default::default();
        let run = Termination { exit_code: 0, reason, message, started_at: None, finished_at };
        Container { state: ContainerState::Terminated(run), ..pod.containers[0].clone() }
    };
    Pod { phase, containers: ends.iter().map(container).collect(), ..pod.clone() }
}

fn review(settings: &str, pod: &Pod) -> Disposal {
    let _world = World::new().enter();
    testing::policy::<FinishedPods>(settings).unwrap().review(pod).unwrap()
}

#[test]
fn a_pod_goes_when_its_time_is_up_and_not_before() {
    assert_eq!(review(BOTH, &finished(Phase::Succeeded, &[ago(9)])), again_in(1));
    let reason = "it succeeded, and such pods are kept for 10m";
    assert_eq!(review(BOTH, &finished(Phase::Succeeded, &[ago(10)])), Disposal::delete(reason));
    assert_eq!(review(BOTH, &finished(Phase::Failed, &[ago(60)])), again_in(23 * 60));
}

#[test]
fn the_last_container_to_end_starts_the_clock() {
    assert_eq!(review(BOTH, &finished(Phase::Succeeded, &[ago(50), ago(2), ago(30)])), again_in(8));
}

#[test]
fn a_phase_that_is_left_out_is_kept() {
    assert_eq!(review(r#"{"succeededAfter":0}"#, &finished(Phase::Failed, &[ago(50)])), Disposal::Keep);
    assert_eq!(review(r#"{"failedAfter":0}"#, &finished(Phase::Succeeded, &[ago(50)])), Disposal::Keep);
}

#[test]
fn an_unfinished_pod_is_kept_even_with_every_container_stopped() {
    for phase in [Phase::Pending, Phase::Running, Phase::Unknown] {
        assert_eq!(review(r#"{"succeededAfter":0,"failedAfter":0}"#, &finished(phase, &[ago(50)])), Disposal::Keep);
    }
}

#[test]
fn a_missing_finish_time_falls_back_to_the_latest_time_known() {
    for ends in [&[][..], &[None], &[Some(0)], &[ago(50), None]] {
        let pod = Pod { ready_changed_at: ago(3), ..finished(Phase::Succeeded, ends) };
        assert_eq!(review(BOTH, &pod), again_in(7), "{ends:?}");
    }
    assert_eq!(review(BOTH, &finished(Phase::Succeeded, &[ago(1), None])), again_in(9));
}

#[test]
fn a_pod_with_no_status_but_its_phase_counts_from_its_creation() {
    let mut pod = Pod { started_at: None, ready_changed_at: None, ..finished(Phase::Failed, &[None]) };
    pod.containers[0].state = ContainerState::Unknown;
    assert_eq!(review(BOTH, &pod), again_in(23 * 60));
}

#[test]
fn a_misspelt_setting_or_a_bare_number_is_refused() {
    assert!(testing::policy::<FinishedPods>(r#"{"succededAfter":"1m"}"#).is_err());
    assert!(testing::policy::<FinishedPods>(r#"{"failedAfter":10}"#).is_err());
}
