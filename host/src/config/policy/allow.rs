//! The `allow` of `policy.yaml`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::fields::{or_default, validate_selector};
use super::names::{is_dns_name, is_port_name};
use crate::domain::model::{NamedPort, Selector};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default, expecting = "a mapping with keys such as ports and secrets")]
pub struct Allow {
    /// Ports of the policy's own pods.
    #[serde(deserialize_with = "or_default")]
    pub ports: Vec<Port>,
    /// Secrets in the namespace, which must also have lent them.
    pub secrets: Vec<String>,
    /// Kinds to read in the namespace, as `<plural>.<group>`.
    pub reads: Vec<String>,
    /// Containers in which to run commands.
    pub exec: Vec<String>,
    /// Other pods in the namespace that the plugin may see, each under the name by which it asks for them.
    #[serde(deserialize_with = "or_default")]
    pub companions: BTreeMap<String, Companion>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with a selector and ports")]
pub struct Companion {
    /// The pods to show. The policy does not guard them.
    pub selector: Selector,
    /// Their ports that the plugin may reach. None by default.
    #[serde(default, deserialize_with = "or_default")]
    pub ports: Vec<Port>,
}

/// In `allow.exec`.
const ANY_CONTAINER: &str = "*";

impl Allow {
    pub fn needs_loan(&self) -> bool {
        [&self.secrets, &self.reads, &self.exec].iter().any(|list| !list.is_empty())
    }

    pub fn has_any_container(&self) -> bool {
        self.exec.iter().any(|container| container == ANY_CONTAINER)
    }

    pub fn validate(&self) -> Result<()> {
        for (key, names) in [("secrets", &self.secrets), ("reads", &self.reads), ("exec", &self.exec)] {
            if let Some(name) =
                names.iter().find(|name| !is_dns_name(name) && (key, &***name) != ("exec", ANY_CONTAINER))
            {
                let hint = if key == "reads" { "<plural>.<group>, such as jobs.batch" } else { "names in lower case" };
                bail!("allow.{key}: `{name}` is not valid; write {hint}");
            }
        }
        let reads = |kind| self.reads.iter().any(|listed| listed == kind);
        ensure!(!reads("secrets"), "allow.reads cannot hold secrets; name each in allow.secrets");
        ensure!(!reads("pods"), "allow.reads cannot hold pods; a plugin sees only its own, and allow.companions");
        for (name, companion) in &self.companions {
            ensure!(is_dns_name(name), "allow.companions: `{name}` is not valid; write names in lower case");
            validate_selector(&companion.selector).with_context(|| format!("allow.companions.{name}"))?;
        }
        Ok(())
    }

    /// Those of its own pods, and of every companion.
    pub fn all_ports(&self) -> impl Iterator<Item = &Port> + Clone {
        self.ports.iter().chain(self.companions.values().flat_map(|companion| &companion.ports))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Port {
    Number(u16),
    Name(String),
}

impl Port {
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim() {
            name if is_port_name(name) => Some(Self::Name(name.into())),
            digits => digits.parse().ok().filter(|number| *number > 0).map(Self::Number),
        }
    }

    pub fn is_name(&self) -> bool {
        matches!(self, Self::Name(_))
    }

    /// Its number in a pod that has these named ports.
    pub fn resolve(&self, named: &[NamedPort]) -> Option<u16> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Name(name) => named.iter().find(|port| port.name == *name).map(|port| port.number),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl JsonSchema for Port {
    fn schema_name() -> Cow<'static, str> {
        "Port".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A number, or the name of a container's port, which is looked up in each pod.",
            "type": ["integer", "string"], "minimum": 1, "maximum": 65535, "pattern": "^[a-z0-9]+(-[a-z0-9]+)*$", "maxLength": 15,
        })
    }
}

impl<'de> Deserialize<'de> for Port {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PortVisitor)
    }
}

struct PortVisitor;

const EXPECTED: &str = "a number from 1 to 65535, or the name of a container's port";

impl Visitor<'_> for PortVisitor {
    type Value = Port;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Port, E> {
        Port::parse(text).ok_or_else(|| E::custom(format!("`{text}` is not a port; give {EXPECTED}")))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Port, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Port, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Port, E> {
        self.visit_str(&number.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::super::Spec;

    #[test]
    fn a_bad_port_or_companion_is_refused_with_its_fix() {
        for (allow, fix) in [
            ("ports: [0]", "from 1 to 65535"),
            ("ports: [70000]", "from 1 to 65535"),
            ("ports: [Admin]", "the name of a container's port"),
            ("ports: [8080-8090]", "the name of a container's port"),
            ("companions: {watch: {selector: {}}}", "allow.companions.watch: selector is empty"),
            ("companions: {watch: {ports: [1]}}", "selector"),
            ("companions: {watch: {selector: {matchLabels: {a: 'b,c'}}}}", "not a label value"),
            ("companions: {watch: {selector: {matchLabels: {a: b}}, namespace: other}}", "namespace"),
            ("companions: {Watch: {selector: {matchLabels: {a: b}}}}", "in lower case"),
        ] {
            let error = Spec::parse(&format!("selector: {{matchLabels: {{a: b}}}}\nallow: {{{allow}}}")).unwrap_err();
            assert!(format!("{error:#}").contains(fix), "{allow}: {error:#}");
        }
    }
}
