//! Which parts of the install are in the cluster.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingAdmissionPolicyBinding};
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use tokio::sync::watch::{Receiver, Sender};

use crate::config::names::Install;
use crate::k8s::{Change, WatchHealth, watch};
use crate::support::sync::{Task, spawn};

const NO_WEBHOOK: &str = "this install has no webhook, so evictions and `kubectl delete pod` are not gated";
const NO_GATES: &str =
    "the gates are not installed, so nothing holds a scale-down or a rollout; apply `offramp install`";

#[derive(Clone, Default, PartialEq)]
pub struct Parts {
    pub webhook: Option<Arc<MutatingWebhookConfiguration>>,
    gates: bool,
}

#[derive(Default)]
pub struct Installed {
    parts: Sender<Parts>,
    pub health: WatchHealth,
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
        (installed, [spawn(webhook), spawn(gates)])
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

    pub fn changes(&self) -> Receiver<Parts> {
        self.parts.subscribe()
    }

    pub fn webhook(&self) -> Option<Arc<MutatingWebhookConfiguration>> {
        self.parts.borrow().webhook.clone()
    }

    /// What a removal policy's author should know.
    pub fn shortcomings(&self) -> Vec<&'static str> {
        let parts = self.parts.borrow();
        [(!parts.gates).then_some(NO_GATES), parts.webhook.is_none().then_some(NO_WEBHOOK)]
            .into_iter()
            .flatten()
            .collect()
    }
}
