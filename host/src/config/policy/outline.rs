//! Reads what it can of a `policy.yaml` that is refused, so that its pods are held all the same. It never fails.

use serde::Deserialize;

use super::fields::{validate_selector, validate_terms};
use super::spec::{MAX_BYTES, WhenHostDown};
use super::{Mode, ModuleRef, Spec};
use crate::domain::model::{DeploymentMode, ListedPolicy, Selector};
use crate::support::yaml;

/// What can be read of any `policy.yaml`, even one that is refused: enough to hold its pods.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub selector: Option<Selector>,
    pub namespace_selector: Option<Selector>,
    pub mode: Mode,
    pub module: Option<ModuleRef>,
    pub deployments: DeploymentMode,
    pub when_host_down: WhenHostDown,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let text = yaml::decode(text.as_bytes()).ok().filter(|text| text.len() <= MAX_BYTES).unwrap_or_default();
        // Each key is read through a type of its own, so that a fault in another does not hide it.
        macro_rules! read {
            ($key:literal as $type:ty) => {{
                #[derive(Deserialize)]
                struct Only {
                    #[serde(rename = $key)]
                    value: $type,
                }
                field::<Only>(&text, $key).map(|only| only.value)
            }};
        }
        Self {
            selector: read!("selector" as Selector).filter(|selector| validate_selector(selector).is_ok()),
            namespace_selector: read!("namespaceSelector" as Selector).filter(|it| validate_terms("", it).is_ok()),
            mode: read!("mode" as Mode).unwrap_or_default(),
            module: read!("module" as ModuleRef),
            deployments: read!("deployments" as DeploymentMode).unwrap_or_default(),
            when_host_down: read!("evictionsWhenHostDown" as WhenHostDown).unwrap_or_default(),
        }
    }

    /// How a held list has the policy, given that its plugin holds pods. None if it only observes or selects nothing.
    pub fn listed_as(&self, name: &str) -> Option<ListedPolicy> {
        Some(ListedPolicy {
            name: name.into(),
            selector: self.selector.as_ref().filter(|_| self.mode != Mode::Observe)?.requirements(),
            namespaces: Vec::new(),
            holds_deployments: self.deployments.holds(),
            needs_host: self.when_host_down == WhenHostDown::Hold,
            until: None,
        })
    }

    /// The same in the list of cluster policies.
    pub fn listed_for_cluster_as(&self, name: &str) -> Option<ListedPolicy> {
        Some(ListedPolicy { namespaces: self.namespace_selector.as_ref()?.requirements(), ..self.listed_as(name)? })
    }
}

impl From<&Spec> for Outline {
    fn from(spec: &Spec) -> Self {
        Self {
            selector: Some(spec.selector.clone()),
            namespace_selector: spec.namespace_selector.clone(),
            mode: spec.mode,
            module: spec.module.clone(),
            deployments: spec.deployment_mode(),
            when_host_down: spec.evictions_when_host_down,
        }
    }
}

/// Reads one top-level key, from its own lines alone if the rest is not even YAML.
fn field<T: serde::de::DeserializeOwned>(text: &str, key: &str) -> Option<T> {
    let read = |text: &str| yaml::documents(text).ok()?.into_iter().next();
    read(text).or_else(|| {
        let mut lines = text.lines().skip_while(|line| !line.starts_with(&format!("{key}:")));
        let first = lines.next()?;
        let rest = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '#']));
        read(&std::iter::once(first).chain(rest).collect::<Vec<_>>().join("\n"))
    })
}
