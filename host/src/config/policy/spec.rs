//! `policy.yaml`.

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SPEC_KEY;
use super::allow::Allow;
use super::budget;
use super::fields::{causes, or_default, validate_labels, validate_selector, validate_terms};
use super::names::{is_dns_name, is_label_key};
use super::windows::{self, Window};
use crate::domain::model::{self, Cause, Causes, DeploymentMode, Labels, MaxUnavailable, Selector, Sharing};
use crate::support::yaml::{Span, Whole};

pub(super) const MAX_BYTES: usize = 64 << 10;

/// An Offramp policy: which pods it covers, and what its plugin may do.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping with keys such as selector and settings")]
#[schemars(title = "policy.yaml")]
pub struct Spec {
    /// The pods to cover. Matching one pod of a StatefulSet guards the whole set.
    pub selector: Selector,
    /// The settings of the plugin or the recipe, which are validated on load.
    #[serde(default)]
    pub settings: Value,
    /// What the plugin may reach. Nothing by default.
    #[serde(default, deserialize_with = "or_default")]
    pub allow: Allow,
    /// `bundled:<name>` or `oci://…@sha256:…`, in place of `policy.wasm`.
    #[schemars(with = "Option<String>")]
    pub module: Option<ModuleRef>,
    /// A `kubernetes.io/dockerconfigjson` Secret, lent to the host, for an `oci://` module.
    pub pull_secret: Option<String>,
    #[serde(default)]
    pub mode: Mode,
    /// Ask this policy only about these causes; all by default. The budget still covers every cause.
    #[serde(default, deserialize_with = "causes")]
    #[schemars(with = "Option<Vec<Cause>>", length(min = 1))]
    pub(crate) causes: Option<Vec<Cause>>,
    /// How many of a workload's pods may be down at once, or what percentage; 1 by default. The smallest among its
    /// policies wins.
    pub(super) max_unavailable: Option<MaxUnavailable>,
    /// With false, a Deployment's pod takes no budget while as many others serve as are wanted; true by default.
    pub(super) count_replaced: Option<bool>,
    /// All the workloads that the policy selects in a namespace share its maxUnavailable.
    #[serde(default, deserialize_with = "budget::sharing")]
    #[schemars(with = "Option<Sharing>")]
    pub shared_budget: Option<Sharing>,
    /// Procedures begin only inside one of these.
    #[serde(default, deserialize_with = "windows::read")]
    #[schemars(with = "Vec<Window>")]
    pub windows: Vec<model::Window>,
    /// The namespaces to cover, in a cluster policy. {} is all of them.
    pub namespace_selector: Option<Selector>,
    /// How fast cleanup may delete; 600 by default.
    #[schemars(with = "Option<u32>", range(min = 1))]
    max_deletes_per_minute: Option<Whole<u32>>,
    #[serde(default, deserialize_with = "or_default")]
    pub while_leaving: WhileLeaving,
    pub deadline: Option<Deadline>,
    /// Whether evictions and deletes are refused while no host answers.
    #[serde(default)]
    pub evictions_when_host_down: WhenHostDown,
    /// What is held of a Deployment; `hold` by default.
    pub deployments: Option<DeploymentMode>,
    /// What becomes of the outdated pods of a StatefulSet whose update strategy is `OnDelete`; nothing by default.
    pub(super) on_delete: Option<OnDelete>,
    /// The digest of the recipe that has completed it.
    #[serde(skip)]
    pub recipe: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Report what would happen, and change nothing.
    Observe,
    /// Hold every pod, and start nothing.
    Paused,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct WhileLeaving {
    /// Take a pod out of its Services while it is prepared, and put it back on an undo.
    pub out_of_service: bool,
    /// Set while a pod is prepared, to take it out of a Service, and put back on an undo.
    pub labels: Labels,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deadline {
    /// How long the policy may hold one pod, such as `1h`.
    #[schemars(with = "String")]
    after: Span,
    #[serde(default)]
    then: Overdue,
    /// The causes that it applies to; all by default.
    #[serde(default, deserialize_with = "causes")]
    #[schemars(with = "Option<Vec<Cause>>", length(min = 1))]
    causes: Option<Vec<Cause>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Overdue {
    #[default]
    Warn,
    /// Let the pod go undrained. Its claims are kept.
    Release,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum WhenHostDown {
    #[default]
    Hold,
    Allow,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) enum OnDelete {
    /// Replace them, in the plugin's order.
    Roll,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum ModuleRef {
    Bundled(String),
    /// What follows `oci://`.
    Oci(String),
}

impl TryFrom<String> for ModuleRef {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let pinned = |reference: &&str| {
            reference
                .split_once("@sha256:")
                .is_some_and(|(_, hex)| hex.len() == 64 && hex.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        match (text.strip_prefix("bundled:").map(str::trim), text.strip_prefix("oci://")) {
            (Some(name), _) if is_dns_name(name) => Ok(Self::Bundled(name.into())),
            (_, Some(reference)) => (Some(reference).filter(pinned).map(|reference| Self::Oci(reference.into())))
                .ok_or("an oci:// module must end in @sha256:<64 hex digits>, as `offramp push` prints it".into()),
            _ => Err(format!("`{text}` is not bundled:<name> or oci://<repository>@sha256:<digest>")),
        }
    }
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_named(text, SPEC_KEY)
    }

    /// Errors call the file `name`.
    pub(crate) fn parse_named(text: &str, name: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_BYTES, "{name} has {} bytes, and may have {MAX_BYTES}", text.len());
        let read = || {
            let spec: Self = super::hints::read(text)?;
            spec.validate().map(|()| spec)
        };
        read().with_context(|| name.to_string())
    }

    pub(super) fn validate(&self) -> Result<()> {
        validate_selector(&self.selector)?;
        self.namespace_selector.iter().try_for_each(|selector| validate_terms("namespaceSelector", selector))?;
        if let Some(label) = self.shared_budget.as_ref().and_then(|sharing| sharing.by_label.as_ref()) {
            ensure!(is_label_key(label), "sharedBudget.byLabel: `{label}` is not a label key");
            ensure!(
                !self.while_leaving.labels.contains_key(label),
                "whileLeaving.labels: `{label}` would move the pod to another zone of sharedBudget; use another label"
            );
        }
        ensure!(
            self.max_unavailable() != MaxUnavailable::Pods(0),
            "maxUnavailable is 0, so no pod could ever leave; use `mode: paused` for that"
        );
        ensure!(self.max_deletes_per_minute() > 0, "maxDeletesPerMinute is 0; use `mode: paused` to delete nothing");
        ensure!(self.deadline.as_ref().is_none_or(|d| d.after.0 > 0), "deadline.after is 0; give a time such as 1h");
        if let Some(cause) =
            self.deadline.iter().flat_map(|it| it.causes.iter().flatten()).find(|it| !self.causes().contains(**it))
        {
            bail!("deadline.causes: the policy is not asked about {cause}; add it to `causes`, or take it out here");
        }
        self.allow.validate()?;
        ensure!(self.pull_secret.as_deref().is_none_or(is_dns_name), "pullSecret is not the name of a Secret");

        let labels = &self.while_leaving.labels;
        validate_labels("whileLeaving.labels", labels)?;
        let own = [model::REVISION_LABEL, model::POD_NAME_LABEL, model::POD_INDEX_LABEL];
        if let Some(key) = own.iter().find(|key| labels.contains_key(**key)) {
            bail!("whileLeaving.labels: `{key}` belongs to the StatefulSet's controller; use a label of your own");
        }
        ensure!(
            !self.deployment_mode().holds() || !labels.contains_key(model::HASH_LABEL),
            "whileLeaving.labels: `{}` belongs to the Deployment's controller; use a label of your own",
            model::HASH_LABEL
        );
        if let Some(key) = self.selector.broken_by(labels) {
            bail!(
                "whileLeaving.labels: `{key}` would move the pod out of this policy's selector; use a label that only the Service selects on"
            );
        }
        Ok(())
    }

    pub fn max_unavailable(&self) -> MaxUnavailable {
        self.max_unavailable.unwrap_or(MaxUnavailable::Pods(1))
    }

    pub(crate) fn sharing(&self) -> Option<&Sharing> {
        self.shared_budget.as_ref()
    }

    pub(crate) fn has_windows(&self) -> bool {
        !self.windows.is_empty()
    }

    /// Whether it is written for the place that it is in.
    pub(crate) fn check_scope(&self, is_cluster_policy: bool) -> Result<()> {
        match (is_cluster_policy, &self.namespace_selector) {
            (true, None) => {
                bail!("a cluster policy needs a namespaceSelector; write `namespaceSelector: {{}}` for all")
            }
            (false, Some(_)) => bail!(
                "only a cluster policy has a namespaceSelector; remove it, or put the ConfigMap in the host's namespace \
                 with the label {}=true",
                super::CLUSTER_LABEL
            ),
            _ => Ok(()),
        }
    }

    pub fn max_deletes_per_minute(&self) -> u32 {
        self.max_deletes_per_minute.map_or(600, |count| count.0)
    }

    pub(crate) fn causes(&self) -> Causes {
        self.causes.as_deref().map(Causes::only).unwrap_or_default()
    }

    pub fn deployment_mode(&self) -> DeploymentMode {
        self.deployments.unwrap_or_default()
    }

    pub(crate) fn holds_evictions(&self) -> bool {
        self.evictions_when_host_down == WhenHostDown::Hold
    }

    pub(crate) fn rolls_on_delete(&self) -> bool {
        self.on_delete == Some(OnDelete::Roll)
    }

    pub(super) fn model_deadline(&self) -> Option<model::Deadline> {
        self.deadline.as_ref().map(|deadline| model::Deadline {
            after: deadline.after.0,
            releases: deadline.then == Overdue::Release,
            causes: deadline.causes.as_deref().map(Causes::only).unwrap_or_default(),
        })
    }

    /// The settings as the plugin gets them.
    pub fn settings_json(&self) -> String {
        if self.settings.is_null() { "{}".into() } else { self.settings.to_string() }
    }

    pub fn json_schema() -> String {
        format!("{:#}\n", schemars::schema_for!(Self).as_value())
    }
}
