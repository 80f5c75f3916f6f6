//! Compares a scenario's world with an `expect` step.

use super::calls::{names, nearly_names};
use super::file::Expect;
use super::world::World;
use crate::domain::model::Procedure;
use crate::domain::text;
use crate::support::sync::lock;

/// Each way in which they differ.
pub fn differences(world: &World, expect: &Expect) -> Vec<String> {
    let (cluster, state) = (&world.cluster, &world.state);
    let pods: Vec<_> = cluster.pods.iter().chain(state.loose.values()).collect();
    let sorted = |mut names: Vec<String>| {
        names.sort();
        names
    };
    let mut found = Vec::new();
    let mut differ = |what: String, expected: &dyn std::fmt::Debug, actual: &dyn std::fmt::Debug| {
        found.push(format!("{what}: expected {expected:?}, found {actual:?}"));
    };
    for (what, expected, actual) in [
        ("pods", expect.pods.clone().map(sorted), sorted(pods.iter().map(|pod| pod.name.clone()).collect())),
        (
            "claims",
            expect.claims.clone().map(sorted),
            sorted(cluster.claims.iter().map(|claim| claim.name.clone()).collect()),
        ),
        ("deleted", expect.deleted.clone(), state.deleted.clone()),
    ] {
        expected.filter(|expected| *expected != actual).inspect(|expected| differ(what.into(), expected, &actual));
    }
    for (pod, expected) in &expect.verdicts {
        let answer = state.answers.get(pod);
        if answer.map(|answer| answer.verdict) != Some(*expected) {
            differ(
                format!("the verdict on {pod}"),
                &expected.to_string(),
                &answer.map_or("none".into(), ToString::to_string),
            );
        }
    }
    let ledger = cluster.guard.clone().unwrap_or_default();
    for (pod, expected) in &expect.reasons {
        let queued = ledger.queue.iter().filter(|queued| queued.pod == *pod).map(|queued| queued.status.clone());
        let said: Vec<_> = queued
            .chain(ledger.current(pod).map(|p| p.status.clone()))
            .chain(state.answers.get(pod).map(ToString::to_string))
            .collect();
        if !said.iter().any(|text| text.contains(expected)) {
            differ(format!("the reason for {pod}"), expected, &said);
        }
    }
    for (name, expected) in &expect.labels {
        let actual = pods.iter().find(|pod| pod.name == *name).map(|pod| pod.stored_labels());
        if !actual.as_ref().is_some_and(|labels| expected.iter().all(|(key, value)| labels.get(key) == Some(value))) {
            differ(format!("the labels of {name}"), expected, &actual);
        }
    }
    let settled = ledger.queue.is_empty() && !ledger.procedures.iter().any(Procedure::takes_budget);
    if expect.settled == Some(!settled) {
        differ("settled".into(), &!settled, &ledger.summary());
    }

    let mut app = lock(&world.app);
    let calls = std::mem::take(&mut app.calls);
    let mut later = calls.iter();
    if let Some(missing) = expect.calls.iter().find(|text| !later.any(|call| names(text, call))) {
        let how = if calls.iter().any(|call| names(missing, call)) { "came out of order" } else { "was not made" };
        found.push(format!("calls: {missing:?} {how}"));
    }
    for forbidden in &expect.no_calls {
        let find = |by: fn(&str, &str) -> bool| Some(text::line(calls.iter().find(|call| by(forbidden, call))?, 2000));
        match (find(names), find(nearly_names)) {
            (Some(call), _) => found.push(format!("noCalls: {call:?} was made")),
            (None, Some(call)) => {
                app.warnings.insert(format!("noCalls: {forbidden:?} matches nothing, but {call:?} was made"));
            }
            (None, None) => {}
        }
    }
    found
}
