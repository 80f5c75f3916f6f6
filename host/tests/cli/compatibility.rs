//! What each release built or stored still works. A release adds a folder to `fixtures`, and none is ever edited.

use std::path::PathBuf;

use offramp::cluster::Guard;
use offramp::model::{Cause, Phase, Verdict};

use crate::{Desk, repository};

fn releases() -> Vec<PathBuf> {
    let folders: Vec<_> = std::fs::read_dir(repository().join("host/tests/fixtures"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!folders.is_empty());
    folders
}

#[test]
fn its_component_and_policy_load_and_its_recording_replays() {
    for release in releases().iter().map(|path| path.display()) {
        Desk::new().run(&format!("check {release}/policy.yaml --wasm {release}/policy.wasm.gz")).unwrap();
        let replayed =
            Desk::new().run(&format!("replay {release}/recording.json --wasm {release}/policy.wasm.gz")).unwrap();
        assert!(replayed.contains("the same module: no difference"), "{replayed}");
    }
}

#[test]
fn its_guard_opens_whole_in_mid_procedure() {
    for release in releases() {
        let stored: serde_json::Value =
            serde_json::from_slice(&std::fs::read(release.join("guard.json")).unwrap()).unwrap();
        let guard = Guard::read(serde_json::from_value(stored.clone()).unwrap());
        let procedure = guard.ledger.at_work().next().unwrap();
        assert_eq!(
            (procedure.cause, procedure.phase, procedure.votes[0].verdict),
            (Cause::ScaleDown, Phase::Preparing, Verdict::Wait)
        );
        assert!(!procedure.votes[0].state.is_empty() && guard.ledger.terms.holds);
        let written = Guard::object(&guard.target, &guard.ledger, Some(&guard)).unwrap().data;
        assert_eq!((&written["spec"], &written["status"]), (&stored["spec"], &stored["status"]));
    }
}
