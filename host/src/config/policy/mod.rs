//! What a team writes: `policy.yaml`, and the module beside it.

mod allow;
mod budget;
mod bundled;
mod fields;
mod hints;
pub mod kinds;
pub mod lint;
mod module;
mod names;
mod outline;
mod recipe;
mod rule;
mod services;
mod source;
mod spec;
mod windows;

pub use allow::{Allow, Port};
pub use bundled::PluginDir;
pub use module::{Module, digest};
pub use names::{is_dns_name, is_label_key, is_label_value};
pub use outline::Outline;
pub use recipe::{Recipe, Setting};
pub use source::Source;
pub use spec::{Mode, ModuleRef, Spec};

/// The label that makes a ConfigMap a policy.
pub const LABEL: &str = "offramp.dev/policy";
/// The label that makes a ConfigMap in the host's namespace a policy for many namespaces.
pub const CLUSTER_LABEL: &str = "offramp.dev/cluster-policy";
pub const SPEC_KEY: &str = "policy.yaml";
pub const MODULE_KEY: &str = "policy.wasm";
