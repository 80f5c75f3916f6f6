//! Says what a policy does and reaches, and what its namespace must lend. A recipe's policy does not show that itself.

use std::collections::BTreeSet;

use crate::config::policy::{Port, Spec};

pub fn lines(spec: &Spec) -> String {
    let allow = &spec.allow;
    let ports = |ports: &[Port]| named("port", ports.iter().map(Port::to_string));
    let mut reaches = Vec::from_iter(ports(&allow.ports));
    let containers = allow.has_any_container().then(|| "any container".into());
    reaches.extend(
        containers.or(named("container", allow.exec.iter().cloned())).map(|names| format!("commands in {names}")),
    );
    for (name, companion) in &allow.companions {
        reaches.push(format!("{} of the companion {name}", ports(&companion.ports).unwrap_or("no port".into())));
    }
    let mut lent = Vec::from_iter(named("Secret", allow.secrets.iter().chain(&spec.pull_secret).cloned()));
    lent.extend(named("kind", allow.reads.iter().cloned()));
    lent.extend((!allow.exec.is_empty()).then(|| "exec".into()));
    let advice = if lent.is_empty() { "" } else { "; `offramp lend` prints the Role" };
    let mut text = format!("reaches     {}\nneeds lent  {}{advice}\n", or_nothing(&reaches), or_nothing(&lent));
    if let Some(causes) = &spec.causes {
        text += &format!("causes      {}\n", causes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
    }
    if spec.shared_budget.is_some() {
        text += "budget      shared by all the workloads that it selects\n";
    }
    if spec.while_leaving.out_of_service {
        text += "Services    a pod is taken out of them before it is prepared\n";
    }
    if spec.rolls_on_delete() {
        text += "onDelete    it replaces the outdated pods of an OnDelete StatefulSet\n";
    }
    text
}

/// Such as `the ports 80, admin`.
fn named(noun: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let names = Vec::from_iter(BTreeSet::from_iter(names));
    let plural = if names.len() > 1 { "s" } else { "" };
    (!names.is_empty()).then(|| format!("the {noun}{plural} {}", names.join(", ")))
}

fn or_nothing(parts: &[String]) -> String {
    if parts.is_empty() { "nothing".into() } else { parts.join("; ") }
}
