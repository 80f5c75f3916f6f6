//! `values`, and those that a pod's annotations give.

use offramp_sdk::Pod;

use super::*;

const STEPS: &str = "prepare: [exec: {container: app, command: [pause, '${values.queue}']}, until: pod.labels.idle == 'yes'], \
    restore: [exec: {container: app, command: [resume, '${values.queue}']}], \
    afterLeaving: [exec: {container: app, command: [forget, '${values.queue}']}]";

fn annotate(pod: &mut Pod, text: &str) {
    pod.annotations = vec![("a/queue".into(), text.into())];
}

fn case(keys: &str, annotation: Option<&str>) -> Case {
    let mut case = Case::new(&format!("{{values: {{queue: {{fromAnnotation: a/queue, {keys}}}}}, {STEPS}}}"));
    annotation.into_iter().for_each(|text| annotate(&mut case.departure.pod, text));
    case.reply("", 0, "");
    case
}

#[test]
fn what_was_changed_is_what_is_undone_and_a_replacement_has_its_own_values() {
    let mut replacement = testing::pod("db-2");
    annotate(&mut replacement, "new");
    replacement.uid = "next".into();
    for (outcome, call) in [
        (Outcome::CalledOff, "db-2 exec resume old"),
        (Outcome::Left, "db-0 exec forget old"),
        (Outcome::Replaced(replacement), "db-2 exec resume new"),
    ] {
        let mut case = case("default: other", Some("old"));
        case.prepare();
        annotate(&mut case.departure.pod, "edited");
        case.prepare();
        assert_eq!(case.finish(&outcome), "done");
        assert_eq!(case.calls(), ["db-2 exec pause old", call]);
    }
}

#[test]
fn a_missing_annotation_holds_unless_there_is_a_default() {
    let mut lacking = case("", None);
    assert_holds(lacking.prepare(), "queue: db-2 has no annotation a/queue");
    assert_eq!(lacking.finish(&Outcome::CalledOff), "done");
    annotate(&mut lacking.departure.pod, " proj.jobs:app\n");
    lacking.prepare();
    assert_eq!(lacking.calls(), ["db-2 exec pause proj.jobs:app"]);
    drop(lacking);
    let mut defaulted = case("default: jobs", None);
    defaulted.prepare();
    assert_eq!(defaulted.calls(), ["db-2 exec pause jobs"]);
}

#[test]
fn an_annotation_that_could_be_more_than_a_word_reaches_no_command() {
    for text in
        ["", "-x", "a b", "a;b", "a'b", "a\"b", "$(id)", "${pod.ip}", "a/../b", "..", "a\nb", "a,b", "é", "@file"]
    {
        let mut case = case("default: jobs", Some(text));
        assert_holds(case.prepare(), "the annotation a/queue of db-2 is not one word");
        assert!(case.calls().is_empty(), "{text}");
    }
    assert_holds(case("", Some(&"a".repeat(600))).prepare(), "over 512 bytes");
    assert_holds(case("oneOf: [a, b]", Some("c")).prepare(), "is not one of a, b");
}

#[test]
fn an_annotation_is_read_as_its_type() {
    for (kind, good, value, bad) in [
        ("number", "3", "3", "-3"),
        ("boolean", "true", "true", "yes"),
        ("duration", "1m30s", "'1m30s'", "90"),
        ("list", "a, b", "['a', 'b']", "a,-b"),
    ] {
        let values = format!("values: {{it: {{fromAnnotation: a/queue, type: {kind}}}, unset: null}}");
        let mut case =
            Case::new(&format!("{{{values}, prepare: [until: \"values.it == {value} && !has(values.unset)\"]}}"));
        annotate(&mut case.departure.pod, bad);
        assert_holds(case.prepare(), "correct it");
        annotate(&mut case.departure.pod, good);
        assert_goes(case.prepare());
    }
}

#[test]
fn a_pod_whose_app_is_not_called_needs_no_annotation() {
    let mut case = Case::new("{values: {a: {fromAnnotation: a}}, prepare: [http: {port: 80, path: '/${values.a}'}]}");
    case.departure.cause = Cause::Rollout;
    testing::crash_loop(&mut case.departure, "db-2");
    assert_goes(case.prepare());
}
