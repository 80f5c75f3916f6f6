//! What each release built or stored still works. A release adds a folder to `fixtures`, and none is ever edited.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use offramp::testing::{Cause, Guard, Phase, Verdict, covers};
use serde_json::Value;

use crate::{Desk, repository};

fn releases() -> Vec<PathBuf> {
    let folders: Vec<_> = std::fs::read_dir(repository().join("host/tests/fixtures"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        // A version of the contract may have a folder with only its components.
        .filter(|folder| folder.join("guard.json").exists())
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

/// Less the conditions, which every write adds and which are worked out from the rest.
fn written_back(guard: &Guard) -> kube::api::DynamicObject {
    let object = Guard::object(&guard.target, &guard.ledger, Some(guard)).unwrap();
    let mut written: kube::api::DynamicObject = serde_json::from_value(serde_json::json!(object)).unwrap();
    let status = written.data["status"].as_object_mut().unwrap();
    assert!(status.remove("conditions").is_some() && status.remove("observedGeneration").is_some());
    written
}

/// As this release stores the same. The members of each fixture follow one another.
fn migrated(mut stored: Value) -> Value {
    if let Some(Value::Array(members)) = stored["status"].as_object_mut().unwrap().remove("members") {
        let (first, last) = (members[0].as_u64().unwrap(), members[members.len() - 1].as_u64().unwrap());
        assert_eq!(members.len() as u64, last - first + 1);
        stored["status"]["memberRanges"] =
            if first == last { first.to_string() } else { format!("{first}-{last}") }.into();
    }
    let spec = &mut stored["spec"];
    let has_replica_sets = spec["target"]["kind"] == "ReplicaSet" || spec["target"]["kind"] == "Deployment";
    if has_replica_sets && spec["holds"] == true && spec["holdsEvictions"] == true {
        let prefix = format!("{}-", spec["target"]["name"].as_str().unwrap());
        spec["prefixes"] = serde_json::json!({prefix: true});
    }
    stored
}

#[test]
fn its_guard_opens_whole_in_mid_procedure() {
    for release in releases() {
        let stored: serde_json::Value =
            serde_json::from_slice(&std::fs::read(release.join("guard.json")).unwrap()).unwrap();
        let guard = Guard::read(serde_json::from_value(stored.clone()).unwrap());
        let procedure = guard.ledger.at_work().next().unwrap();
        assert_eq!(
            (procedure.cause, procedure.phase(), procedure.votes[0].verdict),
            (Cause::ScaleDown, Phase::Preparing, Verdict::Wait)
        );
        assert!(!procedure.votes[0].state.is_empty() && guard.ledger.gates.holds);
        let (written, stored) = (written_back(&guard).data, migrated(stored));
        assert_eq!((&written["spec"], &written["status"]), (&stored["spec"], &stored["status"]));
    }
}

/// Each Guard in a release's `guards` folder, by the name of its file.
fn guards(release: &Path) -> Vec<(String, Value)> {
    let files = std::fs::read_dir(release.join("guards")).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        let name = path.file_stem().unwrap().to_str().unwrap().to_string();
        (name, serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
    };
    files.map(read).collect()
}

#[test]
fn its_guards_of_every_phase_open_whole_and_lose_nothing_when_written_back() {
    for release in releases() {
        let mut phases = BTreeSet::new();
        for (name, stored) in guards(&release) {
            let guard = Guard::read(serde_json::from_value(stored.clone()).unwrap());
            assert_eq!(guard.damage, None, "{name}");
            let procedure = guard.ledger.at_work().next().unwrap();
            let phase = format!("{:?}", procedure.phase()).to_lowercase();
            assert!(name.starts_with(&phase) && covers(&guard, &procedure.pod), "{name} opens as {guard:?}");
            phases.insert(phase);

            let mut written = written_back(&guard);
            // The namespace travels in the request's path.
            written.metadata.namespace = Some(guard.namespace);
            assert_eq!(serde_json::to_value(written).unwrap(), migrated(stored), "{name}");
        }
        for phase in ["preparing", "cleared", "leaving", "finishing", "lost", "paused"] {
            assert!(phases.contains(phase), "{} has no Guard that is {phase}", release.display());
        }
    }
}

#[test]
fn its_guards_use_every_field_that_is_stored_only_when_set() {
    let fields = "ordinal goUntil goGeneration admittedAt agreed forced toldLost paused overdue wasDown labels before \
        fault ofSet reason progress state requests waitingUntil queue members repairs unusedReleases problems";
    for release in releases() {
        let stored: String = guards(&release).iter().map(|(_, guard)| guard["status"].to_string()).collect();
        for field in fields.split(' ') {
            assert!(stored.contains(&format!("\"{field}\":")), "no Guard of {} has {field}", release.display());
        }
    }
}

#[test]
fn a_guard_that_knows_the_fates_of_claims_opens_and_is_written_back() {
    let mut stored = guards(&releases()[0]).remove(0).1;
    let fates = serde_json::json!({"2": "kept", "10": "deleted"});
    stored["status"]["surplus"] = fates.clone();
    let guard = Guard::read(serde_json::from_value(stored).unwrap());
    assert_eq!(guard.damage, None);
    assert_eq!(written_back(&guard).data["status"]["surplus"], fates);
}
