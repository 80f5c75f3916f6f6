//! `offramp::policy`.

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use offramp::model::{Abilities, Labels, Rule, Selector};
use offramp::policy::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

fields! {
    Module { bytes: Vec<u8>, digest: String, abilities: Abilities, imports: Vec<String> };
    Salvage { selector: Option<Selector>, mode: Mode, module: Option<ModuleRef> };
    Source { namespace: String, name: String, uid: String, version: String, module: Option<Arc<[u8]>> } [..];
    Spec {
        selector: Selector, settings: serde_json::Value, allow: Allow, module: Option<ModuleRef>,
        pull_secret: Option<String>, mode: Mode
    } [..];
    Allow { ports: Vec<u16>, secrets: Vec<String>, reads: Vec<String>, exec: Vec<String> };
}

variants! {
    Mode: Enforce, Observe, Paused;
    ModuleRef: Bundled(String), Oci(String);
}

typed! {
    LABEL: &str;
    SPEC_KEY: &str;
    MODULE_KEY: &str;
    CONTRACT: &str;
    digest: fn(&[u8]) -> String;
    is_dns_name: fn(&str) -> bool;
    is_label_value: fn(&str) -> bool;
    PluginDir::open: fn(Option<&Path>) -> Result<PluginDir>;
    PluginDir::is_present: fn(&PluginDir) -> bool;
    PluginDir::read: fn(&PluginDir, &str) -> Result<Vec<u8>>;
    Module::read: fn(&[u8], usize) -> Result<Module>;
    Salvage::of: fn(&str) -> Salvage;
    Source::of: fn(ConfigMap) -> Source;
    Source::text: fn(&Source) -> Result<String>;
    Source::spec: fn(&Source) -> Result<(String, Spec)>;
    Spec::parse: fn(&str) -> Result<Spec>;
    Spec::max_unavailable: fn(&Spec) -> u32;
    Spec::max_deletes_per_minute: fn(&Spec) -> u32;
    Spec::settings_json: fn(&Spec) -> String;
    Spec::rule: fn(&Spec, &str, &str, Abilities, Option<&Selector>) -> Rule;
    Spec::json_schema: fn() -> String;
}

implement! {
    [Send + Sync] PluginDir;
    [Clone + Send + Sync] Module, Salvage, Source, Spec, Allow, Mode, ModuleRef;
    [Debug] Salvage, Spec, Allow, Mode, ModuleRef;
    [Default] Salvage, Source, Allow, Mode;
    [DeserializeOwned + JsonSchema] Spec, Allow, Mode;
    [PartialEq + Serialize] Allow, Mode;
    [Copy + Eq] Mode;
    [PartialEq + DeserializeOwned + TryFrom<String, Error = String>] ModuleRef;
}

// The types of these fields can be reached but not named.
const _: fn(Spec) = |spec| {
    fn section<T: Clone + Debug + DeserializeOwned + JsonSchema>(_: &T) {}
    fn has_default<T: Default>(_: &T) {}
    fn choice<T: Copy + Default + PartialEq>(_: T) {}
    section(&spec.while_leaving);
    has_default(&spec.while_leaving);
    section(&spec.evictions_when_host_down);
    choice(spec.evictions_when_host_down);
    let deadline: Option<_> = spec.deadline;
    deadline.iter().for_each(section);
    let _: Labels = spec.while_leaving.labels;
};
