//! `sleep`.

use std::time::Duration;

use offramp_sdk::{ContainerState, Preview};

use super::*;

const IDLE: &str = "{http: {port: 80, path: /jobs}, until: response.body == '0'}";

fn after(case: &mut Case, seconds: u64) -> String {
    case.world.advance(Duration::from_secs(seconds));
    case.prepare()
}

#[test]
fn it_counts_from_when_it_is_reached_and_asks_to_be_woken_at_its_end() {
    let mut case = Case::new("prepare: [http: {method: POST, port: 80, path: /drain}, sleep: 30s]");
    assert_holds(after(&mut case, 0), "prepare[0]");
    assert_eq!(after(case.reply("", 200, ""), 100), "wait: prepare[1]: sleeping for 30s");
    case.world.advance(Duration::from_secs(29));
    let Ok(Verdict::Wait(wait)) = case.with_state(Steps::prepare) else { panic!("it did not wait") };
    assert_eq!(wait.retry_after, Some(1000));
    assert_goes(after(&mut case, 1));
    assert_goes(after(&mut case, 1));
}

#[test]
fn it_starts_afresh_if_a_check_above_it_fails_or_a_container_restarts() {
    let mut case = Case::new(&format!("prepare: [{IDLE}, sleep: 30s]"));
    assert_holds(after(case.reply("", 200, "0"), 0), "sleeping");
    assert_holds(after(case.reply("", 200, "1"), 29), "prepare[0]");
    assert_holds(after(case.reply("", 200, "0"), 29), "sleeping");
    let container = &mut case.departure.pod.containers[0];
    (container.restarts, container.state) = (1, ContainerState::Running(None));
    assert_holds(after(&mut case, 29), "sleeping");
    assert_holds(after(&mut case, 29), "sleeping");
    assert_goes(after(&mut case, 1));
}

#[test]
fn two_sleeps_add_up_and_a_preview_waits_for_neither() {
    let mut case = Case::new("{values: {pause: 10s}, prepare: [sleep: 10s, sleep: '${values.pause}']}");
    assert_holds(after(&mut case, 0), "prepare[0]");
    assert_holds(after(&mut case, 10), "prepare[1]");
    assert_goes(after(&mut case, 10));
    assert_eq!(describe(case.policy.preview(&case.departure)), "go: every step that applies is done");
}

#[test]
fn a_time_that_cannot_be_read_holds() {
    assert_holds(Case::new("prepare: [sleep: '${pod.name}']").prepare(), "`db-2` is not a length of time");
}
