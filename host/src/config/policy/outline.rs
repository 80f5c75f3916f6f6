//! Reads what it can of a `policy.yaml` that is refused, so that its pods are held all the same. It never fails.

use serde::Deserialize;

use super::fields::{validate_selector, validate_terms};
use super::spec::MAX_BYTES;
use super::{Mode, ModuleRef};
use crate::domain::model::Selector;
use crate::support::yaml;

/// What can be read of any `policy.yaml`, even one that is refused: enough to hold its pods.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub selector: Option<Selector>,
    pub namespace_selector: Option<Selector>,
    pub mode: Mode,
    pub module: Option<ModuleRef>,
    /// Whether it has the key `deployments`, with whatever value.
    pub names_deployments: bool,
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
            names_deployments: read!("deployments" as serde_json::Value).is_some_and(|value| !value.is_null()),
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
