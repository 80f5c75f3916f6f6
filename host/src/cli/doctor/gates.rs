//! Tries each gate on a StatefulSet made for the purpose, whose pod is never scheduled and whose claim is never bound.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Event, PersistentVolumeClaim, Pod, ServiceAccount};
use kube::api::{DeleteParams, ListParams, Patch, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::findings::{APPLY, Doctor, Finding};
use super::install;
use crate::config::names::PROBE;
use crate::config::policy::LABEL;
use crate::domain::model::{Kind, Ledger, ListedPolicy, MINUTE, Set, View};
use crate::domain::plan;
use crate::k8s::{Guard, Writer, convert, gone, live, timed};
use crate::support::sync::now;

/// An API server looks for new kinds every 30 s, so a gate may take that long to work after an install.
const GATES_START: Duration = Duration::from_secs(35);
/// A gate reads Guards through a watch.
const GATE_LAGS: Duration = Duration::from_secs(3);
const CONTROLLER_ACTS: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(200);
const OWN_ACCOUNTS: &str = "run kube-controller-manager with --use-service-account-credentials";

pub async fn examine(doctor: &mut Doctor, namespace: &str) -> Result<()> {
    let decoy = Decoy { client: doctor.client.clone(), namespace, name: format!("offramp-doctor-{:x}", now().0) };
    let tried = tokio::select! {
        tried = try_gates(doctor, &decoy) => tried,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    let removed = decoy.remove().await;
    tried.and(
        removed.with_context(|| format!("cannot remove StatefulSet {} and its claim from {namespace}", decoy.name)),
    )
}

async fn try_gates(doctor: &mut Doctor, decoy: &Decoy<'_>) -> Result<()> {
    let set = match decoy.create().await {
        Ok(set) => set,
        Err(error) => {
            let why =
                format!("cannot make a pod to try them on in {}: {}", decoy.namespace, crate::k8s::explain(&error));
            return doctor.report("gates", Ok(Finding::broken(why, "name another namespace with -n"))).map(drop);
        }
    };
    let (namespace, pod, until) = (decoy.namespace, decoy.pod(), Instant::now() + GATES_START);
    let (delete, create) = (DeleteParams::default().dry_run(), PostParams { dry_run: true, ..Default::default() });

    let pods = Api::<Pod>::namespaced(as_controller(doctor, "statefulset-controller").await?, namespace);
    let finding = is_refused(until, "Offramp holds", async || pods.delete(&pod, &delete).await.map(drop)).await;
    let holds_pods = doctor.report("pods gate", finding)?;

    let claims =
        Api::<PersistentVolumeClaim>::namespaced(as_controller(doctor, "generic-garbage-collector").await?, namespace);
    let finding =
        is_refused(until, "Offramp keeps", async || claims.delete(&decoy.claim(), &delete).await.map(drop)).await;
    doctor.report("claims gate", finding)?;

    if install::has_webhook(&doctor.client, &doctor.install).await? {
        let pods = Api::<Pod>::namespaced(doctor.client.clone(), namespace);
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod, "annotations": {PROBE: "true"}}});
        let evict =
            async || pods.create_subresource::<Value, Value>("eviction", &pod, &create, &eviction).await.map(drop);
        doctor.report("evictions gate", is_refused(until, "Offramp guards", evict).await)?;
    }

    // This controller may write ConfigMaps in every namespace, and may do nothing to pods.
    let maps = Api::<ConfigMap>::namespaced(as_controller(doctor, "root-ca-cert-publisher").await?, namespace);
    let policy = serde_json::from_value(json!({"metadata": {"name": decoy.name, "labels": {LABEL: "true"}}}))?;
    let finding =
        is_refused(until, "writing an Offramp policy", async || maps.create(&create, &policy).await.map(drop)).await;
    doctor.report("authors gate", finding)?;

    let finding = if holds_pods {
        decoy.try_controllers(&set).await
    } else {
        Ok(Finding::Skipped("this needs the pods gate".into()))
    };
    doctor.report("controllers' identities", finding).map(drop)
}

async fn as_controller(doctor: &Doctor, name: &str) -> Result<Client> {
    doctor.connection.client_as(&format!("system:serviceaccount:kube-system:{name}")).await
}

/// Repeats a dry run until the gate refuses it with these words.
async fn is_refused(until: Instant, words: &str, attempt: impl AsyncFn() -> kube::Result<()>) -> Result<Finding> {
    let until = until.max(Instant::now() + GATE_LAGS);
    loop {
        let message = match timed(attempt()).await {
            Ok(()) => None,
            Err(kube::Error::Api(status)) if status.message.contains("impersonate") => {
                return Err(kube::Error::Api(status).into());
            }
            Err(kube::Error::Api(status)) => Some(status.message),
            Err(error) => return Err(error.into()),
        };
        match message {
            Some(message) if message.contains(words) => return Ok(Finding::Fine("it refuses a dry run".into())),
            _ if Instant::now() < until => sleep(PAUSE).await,
            Some(other) => return Ok(Finding::broken(format!("something else answered the dry run: {other}"), APPLY)),
            None => return Ok(Finding::broken("it let a dry run through", APPLY)),
        }
    }
}

struct Decoy<'a> {
    client: Client,
    namespace: &'a str,
    name: String,
}

impl Decoy<'_> {
    fn api<K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    fn pod(&self) -> String {
        format!("{}-0", self.name)
    }

    fn claim(&self) -> String {
        format!("data-{}", self.pod())
    }

    /// Returns once it has its pod and its Guard.
    async fn create(&self) -> Result<Set> {
        let set = serde_json::from_value(self.manifest())?;
        let set = convert::set(timed(self.api::<StatefulSet>().create(&Default::default(), &set)).await?);
        let until = Instant::now() + CONTROLLER_ACTS;
        while live::pod(&self.client, self.namespace, &self.pod()).await?.is_none() {
            if let Some(refusal) = self.event(&set, "FailedCreate").await? {
                anyhow::bail!("{refusal}");
            }
            anyhow::ensure!(Instant::now() < until, "the StatefulSet controller made none");
            sleep(PAUSE).await;
        }
        self.guard(&set).await.map(|()| set)
    }

    /// A Guard that expects a policy holds its pods, and a running host leaves it in place.
    async fn guard(&self, set: &Set) -> Result<()> {
        let view = View {
            now: now() + 5 * MINUTE,
            owner: set.owner(),
            kind: Kind::StatefulSet(set.clone().into()),
            ..View::default()
        };
        let policy = ListedPolicy { name: self.name.clone(), needs_host: true, ..ListedPolicy::default() };
        let expect = |_: Option<&Guard>| Some(plan::expect_policy(&view, &Ledger::default(), &policy, None));
        Writer::change_without_lease(&self.client, self.namespace, &view.owner, None, expect).await
    }

    /// It meets the restricted Pod Security level, and any quota that wants requests and limits.
    fn manifest(&self) -> Value {
        let (labels, least) = (json!({"offramp.dev/doctor": self.name}), json!({"cpu": "1m", "memory": "8Mi"}));
        let container = json!({
            "name": "none",
            "image": "never-pulled:1",
            "resources": {"requests": least, "limits": least},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        });
        let pod = json!({
            "schedulingGates": [{"name": "offramp.dev/doctor"}],
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
        });
        // No volume has this label, and with no class none is made.
        let claim = json!({
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "",
            "selector": {"matchLabels": labels},
            "resources": {"requests": {"storage": "1Mi"}},
        });
        json!({
            "metadata": {"name": self.name},
            "spec": {
                "serviceName": self.name,
                "podManagementPolicy": "Parallel",
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
                "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
            },
        })
    }

    /// The gates know the controllers by their service accounts, so the real one is made to try a delete.
    async fn try_controllers(&self, set: &Set) -> Result<Finding> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), "kube-system");
        if timed(accounts.get_metadata_opt("generic-garbage-collector")).await?.is_none() {
            return Ok(Finding::broken("the garbage collector has no service account of its own", OWN_ACCOUNTS));
        }
        let to_zero = Patch::Merge(json!({"spec": {"replicas": 0}}));
        timed(self.api::<StatefulSet>().patch(&self.name, &Default::default(), &to_zero)).await?;
        let until = Instant::now() + CONTROLLER_ACTS;
        while Instant::now() < until {
            if self.event(set, "FailedDelete").await?.is_some_and(|message| message.contains("Offramp holds")) {
                return Ok(Finding::Fine("a real scale-down is held".into()));
            }
            if live::pod(&self.client, self.namespace, &self.pod()).await?.is_none_or(|pod| pod.terminating) {
                return Ok(Finding::broken(
                    "the StatefulSet controller got past the gate, so nothing is held",
                    OWN_ACCOUNTS,
                ));
            }
            sleep(PAUSE).await;
        }
        Ok(Finding::broken("the StatefulSet controller did not act on a scale-down", "check kube-controller-manager"))
    }

    async fn event(&self, set: &Set, reason: &str) -> Result<Option<String>> {
        let about = ListParams::default().fields(&format!("involvedObject.uid={},reason={reason}", set.uid));
        Ok(timed(self.api::<Event>().list(&about)).await?.into_iter().find_map(|event| event.message))
    }

    /// The pod and the Guard go with the set.
    async fn remove(&self) -> Result<()> {
        let (sets, claims) = (self.api::<StatefulSet>(), self.api::<PersistentVolumeClaim>());
        // Whoever could not even read it has made none.
        let Ok(Some(set)) = timed(sets.get_metadata_opt(&self.name)).await else { return Ok(()) };
        gone(timed(sets.delete(&set.name_any(), &DeleteParams::background())).await.map_err(Into::into))?;
        gone(timed(claims.delete(&self.claim(), &Default::default())).await.map_err(Into::into))
    }
}
