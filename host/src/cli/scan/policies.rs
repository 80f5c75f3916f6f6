//! Writes a policy in observe mode for a workload that a scan has found.

use serde_json::json;

use super::inventory::Workload;
use super::signs::Sign;
use crate::cli::pack::config_map;
use crate::config::policy::{LABEL, Recipe, digest};

/// A ConfigMap's name may have 253 characters.
const MAX_STEM: usize = 200;

pub fn of(workload: &Workload, signs: &[Sign], recipes: &[Recipe]) -> String {
    let known = signs.iter().find_map(|sign| if let Sign::Recipe { recipe } = sign { Some(recipe) } else { None });
    // A setting that has no default would have to be guessed.
    let known = recipes.iter().find(|recipe| Some(&recipe.name) == known && recipe.required().is_empty());
    let sleep =
        signs.iter().find_map(|sign| if let Sign::PreStopSleep { seconds } = sign { Some(*seconds) } else { None });
    let listens = workload.containers.iter().any(|it| it.ports.as_ref().is_some_and(|ports| !ports.is_empty()));
    let (recipe, settings) = match (known, sleep) {
        (Some(recipe), _) => (recipe.name.as_str(), String::new()),
        (None, Some(seconds @ 1..)) => ("wait", format!("settings: {{for: {seconds}s}}\n")),
        (None, None) if listens => ("connections", String::new()),
        _ => ("wait", String::new()),
    };
    let why: String = signs.iter().map(|sign| format!("# Sign: {sign}.\n")).collect();
    let text = format!(
        "{why}# `offramp recipes {recipe}` lists its settings.\nmodule: bundled:{recipe}\nmode: observe\nselector: {}\n{settings}",
        json!(workload.selector)
    );
    config_map(&name(workload), Some(&workload.namespace), LABEL, &text)
}

/// An app often has a ConfigMap of its own name, which an apply would overwrite.
fn name(Workload { name, kind, .. }: &Workload) -> String {
    let stem = match name.len() > MAX_STEM {
        true => digest(name.as_bytes()).trim_start_matches("sha256:").into(),
        false => name.clone(),
    };
    format!("{stem}-{}-offramp", kind.to_lowercase())
}
