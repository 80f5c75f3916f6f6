//! The variable `owner`: the object that controls the pod, if the policy may read its kind.

use offramp_sdk::{Pod, Result, allow, bail, objects};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::expression::{Datum, Scope};
use crate::settings::Step;

pub const NAME: &str = "owner";

/// Reads it only for a step that names it. It is null if the pod has none, or that has gone.
pub fn bind<'a>(scope: Scope<'a>, step: &Step, pod: &Pod) -> Result<Scope<'a>> {
    let mut expressions = step.readers().into_iter().chain(step.when.as_ref());
    if !expressions.any(|expression| expression.source().contains(NAME) && expression.reads(NAME)) {
        return Ok(scope);
    }
    let object = read(pod)?.unwrap_or_default();
    Ok(scope.with_known(NAME, move || Datum::deserialize(object).ok()))
}

fn read(pod: &Pod) -> Result<Option<Json>> {
    let Some(owner) = pod.owners.iter().find(|owner| owner.controller) else { return Ok(None) };
    let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
    let singular = owner.kind.to_lowercase();
    let plurals = [format!("{singular}s"), format!("{singular}es"), format!("{}ies", singular.trim_end_matches('y'))];
    let is_its = |kind: &&String| {
        let (plural, its_group) = kind.split_once('.').unwrap_or((kind, ""));
        its_group == group && plurals.iter().any(|it| it == plural)
    };
    let reads = allow::get()?.reads;
    let Some(kind) = reads.iter().find(is_its) else {
        bail!("the owner of {} is a {}; add {}.{group} to allow.reads", pod.name, owner.kind, plurals[0]);
    };
    let object: Option<Json> = objects::get(kind, &owner.name)?;
    Ok(object.filter(|object| object["metadata"]["uid"] == *owner.uid))
}
