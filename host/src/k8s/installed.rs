//! Which parts of the install are in the cluster, and who else has a say in pod deletes. It only watches.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration,
};
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch::{Receiver, Sender};

use super::hooks::{OtherHook, OwnHooks};
use crate::config::names::Install;
use crate::domain::model::Labels;
use crate::k8s::{Change, WatchHealth, watch};
use crate::support::sync::{Task, lock, spawn};

const NO_WEBHOOK: &str = "this install has no webhook, so evictions and `kubectl delete pod` are not gated";
const NO_VALIDATING: &str = "the validating webhooks are missing, so deletes are not gated; apply `offramp install`";
const UNREACHABLE: &str = "the API server cannot reach the webhook, so evictions and deletes of guarded pods are refused; run `offramp doctor`";
const NO_GATES: &str =
    "the gates are not installed, so nothing holds a scale-down or a rollout; apply `offramp install`";

#[derive(Clone, Default, PartialEq)]
pub struct Parts {
    pub webhook: Option<Arc<MutatingWebhookConfiguration>>,
    gates: bool,
    unreachable: bool,
    validating: Option<Arc<ValidatingWebhookConfiguration>>,
}

#[derive(Default)]
pub struct Installed {
    parts: Sender<Parts>,
    pub health: WatchHealth,
    /// By the name of their configuration.
    other_hooks: Mutex<BTreeMap<String, Vec<OtherHook>>>,
}

/// What matters in one validating configuration.
struct Validating {
    name: String,
    own: Option<Arc<ValidatingWebhookConfiguration>>,
    others: Vec<OtherHook>,
}

impl Installed {
    pub fn watch(client: &Client, install: &Install) -> (Arc<Self>, [Task<()>; 2]) {
        let installed = Arc::new(Self::default());
        let named = |name: String| Config::default().fields(&format!("metadata.name={name}"));
        let (api, this) = (Api::<MutatingWebhookConfiguration>::all(client.clone()), installed.clone());
        let apply = move |change| this.update(change, NO_WEBHOOK, |parts, found| parts.webhook = found);
        let webhook =
            watch(api, named(install.prefix()), "the webhook", &installed.health, |it| Some(Arc::new(it)), apply);
        let (api, this) = (Api::<ValidatingAdmissionPolicyBinding>::all(client.clone()), installed.clone());
        let apply = move |change| this.update(change, NO_GATES, |parts, found| parts.gates = found.is_some());
        let gates = watch(
            api,
            named(format!("{}-pods", install.prefix())),
            "the gates",
            &installed.health,
            |_| Some(()),
            apply,
        );
        let (api, this, prefix) = (Api::all(client.clone()), installed.clone(), install.prefix());
        let convert = move |config: ValidatingWebhookConfiguration| {
            let (name, others) = (config.name_any(), OtherHook::all_of(&config));
            Some(Validating { own: (name == prefix).then(|| Arc::new(config)), name, others })
        };
        let apply = move |change| this.update_validating(change);
        let validating = watch(api, Config::default(), "validating webhooks", &installed.health, convert, apply);
        let webhooks = async move { _ = tokio::join!(webhook, validating) };
        (installed, [spawn(webhooks), spawn(gates)])
    }

    fn update_validating(&self, change: Change<Validating>) {
        let mut other_hooks = lock(&self.other_hooks);
        let set_own = |own| self.parts.send_modify(|parts| parts.validating = own);
        match change {
            Change::All(all) => {
                set_own(all.iter().find_map(|config| config.own.clone()));
                *other_hooks = all.into_iter().map(|config| (config.name, config.others)).collect();
            }
            Change::Put(Validating { name, own, others }) => {
                other_hooks.insert(name, others);
                own.into_iter().for_each(|own| set_own(Some(own)));
            }
            Change::Gone(Validating { name, own, .. }) => {
                other_hooks.remove(&name);
                own.into_iter().for_each(|_| set_own(None));
            }
        }
    }

    pub fn own_hooks(&self) -> Vec<OwnHooks> {
        let parts = self.parts.borrow();
        let mutating = parts.webhook.as_deref().map(OwnHooks::from);
        mutating.into_iter().chain(parts.validating.as_deref().map(OwnHooks::from)).collect()
    }

    /// Why a delete that reaches the host's webhook might still be refused, if it might.
    pub fn doubt_about_deletes(&self, namespace: &str, pod_labels: &Labels) -> Option<String> {
        if !self.health.is_synced() {
            return Some("it cannot tell whether other admission would refuse it".into());
        }
        let other_hooks = lock(&self.other_hooks);
        let hook = other_hooks.values().flatten().find(|hook| hook.may_match(namespace, pod_labels))?;
        Some(format!("the webhook {} may refuse it", hook.name))
    }

    fn update<T>(&self, change: Change<T>, absence: &str, set: impl FnOnce(&mut Parts, Option<T>)) {
        let found = match change {
            Change::All(mut all) => all.pop(),
            Change::Put(part) => Some(part),
            Change::Gone(_) => None,
        };
        if found.is_none() {
            tracing::warn!("{absence}");
        }
        self.parts.send_modify(|parts| set(parts, found));
    }

    /// Returns whether that is news.
    pub fn set_unreachable(&self, unreachable: bool) -> bool {
        self.parts.send_if_modified(|parts| std::mem::replace(&mut parts.unreachable, unreachable) != unreachable)
    }

    pub fn changes(&self) -> Receiver<Parts> {
        self.parts.subscribe()
    }

    pub fn webhook(&self) -> Option<Arc<MutatingWebhookConfiguration>> {
        self.parts.borrow().webhook.clone()
    }

    /// What a removal policy's author should know.
    pub fn shortcomings(&self) -> Vec<&'static str> {
        let parts = self.parts.borrow();
        [
            (!parts.gates).then_some(NO_GATES),
            parts.webhook.is_none().then_some(NO_WEBHOOK),
            (parts.webhook.is_some() && parts.validating.is_none()).then_some(NO_VALIDATING),
            parts.unreachable.then_some(UNREACHABLE),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
