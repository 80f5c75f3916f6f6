//! The format of a scenario file. `docs/scenarios.md` describes it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::domain::model::{Cause, Labels, Verdict};
use crate::support::yaml::{Span, Whole};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scenario {
    pub name: Option<String>,
    /// From the scenario's own folder.
    pub policy: Option<PathBuf>,
    /// Keys of `policy.yaml` to replace.
    #[serde(default)]
    pub overrides: BTreeMap<String, Value>,
    pub set: Option<SetShorthand>,
    pub deployment: Option<DeploymentShorthand>,
    /// A list of manifests, or one `List`.
    #[serde(default)]
    pub objects: Value,
    #[serde(default)]
    pub app: Vec<Script>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetShorthand {
    pub name: String,
    pub replicas: Whole<u16>,
    /// The selector's `matchLabels` by default.
    pub labels: Option<Labels>,
    #[serde(default)]
    pub annotations: Labels,
    pub container: Option<String>,
    /// The container's ports, by name.
    #[serde(default)]
    pub ports: BTreeMap<String, Whole<u16>>,
    #[serde(default)]
    pub parallel: bool,
    #[serde(default)]
    pub claims: Claims,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeploymentShorthand {
    name: String,
    replicas: Whole<u16>,
    labels: Option<Labels>,
    #[serde(default)]
    annotations: Labels,
    container: Option<String>,
    #[serde(default)]
    ports: BTreeMap<String, Whole<u16>>,
    /// 1 by default.
    pub max_surge: Option<Whole<u16>>,
    /// 0 by default.
    pub max_unavailable: Option<Whole<u16>>,
    #[serde(default)]
    pub recreate: bool,
}

impl DeploymentShorthand {
    /// What it has in common with a StatefulSet.
    pub fn as_set(&self) -> SetShorthand {
        SetShorthand {
            name: self.name.clone(),
            replicas: self.replicas,
            labels: self.labels.clone(),
            annotations: self.annotations.clone(),
            container: self.container.clone(),
            ports: self.ports.clone(),
            parallel: true,
            claims: Claims::None,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Claims {
    #[default]
    Kept,
    Deleted,
    None,
}

/// One scripted reply of the app.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Script {
    /// `METHOD /path`, in which `*` stands for anything.
    pub http: Option<String>,
    /// Text that the bytes written to a stream contain.
    pub tcp: Option<String>,
    /// The port, or `*`, on which the app speaks first.
    pub connect: Option<String>,
    /// Text that the command line contains.
    pub exec: Option<String>,
    pub pod: Option<String>,
    pub port: Option<Whole<u16>>,
    /// Text that an HTTP request's body or headers contain.
    pub containing: Option<String>,
    /// A call that must have been made for this reply to apply.
    pub after: Option<String>,
    pub times: Option<Whole<u32>>,
    /// An HTTP status, or an exit code.
    pub status: Option<Whole<u16>>,
    pub headers: Labels,
    pub body: Option<String>,
    pub json: Option<Value>,
    /// Hex digits to send before the body, where each `##` is a byte of the body's length.
    pub frame: Option<String>,
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    Refused,
    Unreachable,
    Timeout,
    Reset,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Step {
    Scale(Whole<u16>),
    /// The name of the new template.
    Rollout(String),
    /// Keeps evicting, as `kubectl drain` does.
    Evict(String),
    StopEvicting(String),
    Delete(String),
    Release(String),
    /// The pod vanishes, as when its node dies.
    Kill(String),
    /// Its containers exit, and stay down.
    Crash(String),
    /// It and its replacements fail their readiness probe.
    Unready(String),
    /// Its replacements do not start.
    Pending(String),
    Ready(String),
    /// Asks `preview` about a pod, as a forecast does.
    Preview(Preview),
    RestartHost,
    Wait(Span),
    App(Vec<Script>),
    Apply(Value),
    Expect(Box<Expect>),
}

/// `POD`, which asks about an eviction, or `{pod: POD, cause: CAUSE}`.
#[derive(Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Preview {
    pub pod: String,
    pub cause: Option<Cause>,
}

impl<'de> Deserialize<'de> for Preview {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(pod) => Ok(Self { pod, cause: None }),
            keys => Self::deserialize(keys).map_err(serde::de::Error::custom),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Expect {
    /// Every pod that exists.
    #[serde(deserialize_with = "given")]
    pub pods: Option<Vec<String>>,
    /// Every pod that has been deleted or evicted, in order.
    #[serde(deserialize_with = "given")]
    pub deleted: Option<Vec<String>>,
    /// Every claim that exists.
    #[serde(deserialize_with = "given")]
    pub claims: Option<Vec<String>>,
    /// The plugin's last verdict on each of these pods.
    pub verdicts: BTreeMap<String, Verdict>,
    /// Text in what was last said of each of these pods.
    pub reasons: BTreeMap<String, String>,
    pub labels: BTreeMap<String, Labels>,
    /// Text in calls that were made, in this order, since the last `expect`.
    pub calls: Vec<String>,
    /// Text that is in none of the calls since the last `expect`.
    pub no_calls: Vec<String>,
    /// Whether nothing is leaving or queued.
    pub settled: Option<bool>,
}

/// A key with nothing after it is an empty list, and not a check left out.
fn given<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    Option::deserialize(deserializer).map(|list| Some(list.unwrap_or_default()))
}

impl Expect {
    pub fn is_empty(&self) -> bool {
        let lists = [&self.pods, &self.deleted, &self.claims].iter().all(|list| list.is_none());
        let maps = self.verdicts.is_empty() && self.reasons.is_empty() && self.labels.is_empty();
        lists && maps && self.calls.is_empty() && self.no_calls.is_empty() && self.settled.is_none()
    }
}
