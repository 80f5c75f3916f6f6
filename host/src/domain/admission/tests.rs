use super::*;
use crate::domain::model::*;
use crate::domain::plan::testing::{NOW, held, procedure, set};

/// The commands for an eviction of `db-0`, up to its answer or its wait.
fn commands(pods: &str, ledger: Option<Ledger>, is_going: bool) -> String {
    let (mut hearing, view) = (Hearing::new(Cause::Eviction, "", NOW, MINUTE), set(2, pods));
    let pod = Pod { owners: vec![view.owner.clone()], ..Pod::clone(view.pod("db-0").unwrap()) };
    let mut event = Event::Pod(Some(Subject { pod, may_be_held: true, is_selected: true, doubt: None }.into()));
    let mut words = Vec::new();
    loop {
        let (word, next) = match hearing.step(event, NOW) {
            Command::FindGuard(_) => {
                let guard = ledger.clone().map(|ledger| (view.owner.uid.clone(), ledger));
                ("guard", Event::Guard(Holder { owner: view.owner.clone(), guard }.into()))
            }
            Command::ReadWorkload { .. } if is_going => ("read", Event::Workload(WorkloadIs::Going)),
            Command::ReadWorkload { .. } => ("read", Event::Workload(WorkloadIs::Staying(view.clone().into(), None))),
            Command::Store(_) => ("store", Event::Stored),
            Command::Wait(_) => ("wait", Event::TimedOut),
            Command::Answer(Decision::Allow { .. }) => return words.join(" ") + " yes",
            _ => return words.join(" ") + " no",
        };
        (words, event) = ([words, vec![word]].concat(), next);
    }
}

#[test]
fn a_yes_takes_a_stored_go_a_live_read_and_a_write() {
    let asked = Ledger {
        requests: vec![Request::new(set(1, "u").pod("db-0").unwrap(), Asker::Evictor, String::new(), NOW)],
        ..held()
    };
    let state = State::Cleared { go_until: Some(NOW + SECOND), waived: false };
    let cleared =
        Ledger { procedures: vec![Procedure { state, ..procedure(0, Cause::Eviction, Verdict::Go) }], ..asked.clone() };
    for (pods, ledger, is_going, expected) in [
        ("uu", Some(held()), false, "guard read store wait no"),
        ("uu", Some(asked), false, "guard no"),
        ("uu", Some(cleared.clone()), false, "guard read store yes"),
        ("ud", Some(cleared), false, "guard read no"),
        ("uu", None, false, "guard read wait no"),
        ("uu", None, true, "guard read yes"),
        ("tu", Some(held()), false, " yes"),
    ] {
        assert_eq!(commands(pods, ledger, is_going), expected);
    }
}
