//! Admits a policy's ConfigMap. It refuses one that can never load, and has the Guards in place before it answers, so
//! that a scale-down in the same `kubectl apply` is already held. In any other trouble it warns and lets the write pass.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{anyhow, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::Status;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::ProbeAnswers;
use super::early_holds::{Arrival, EarlyHolds, Findings};
use crate::config::policy::{CLUSTER_LABEL, LABEL, ModuleRef, Outline, Source, Spec};
use crate::domain::model::{Interfaces, spell};
use crate::domain::plan::POLICY_ARRIVES;
use crate::domain::text;
use crate::k8s::{Rights, Unlent, explain};
use crate::plugin::Unavailable;
use crate::plugin::fetch::Modules;
use crate::plugin::sandbox::Sandbox;
use crate::support::sync::lock;

/// The API server waits 10 s for both steps.
const LOAD_WITHIN: Duration = Duration::from_secs(4);
const ANSWER_WITHIN: Duration = Duration::from_secs(9);
const LOADS_PER_NAMESPACE: usize = 2;

pub struct PolicyReview(AdmissionRequest<ConfigMap>);

impl PolicyReview {
    /// None unless it is a request to write a ConfigMap.
    pub fn parse(body: &[u8]) -> Option<Self> {
        let request: AdmissionRequest<_> =
            serde_json::from_slice::<AdmissionReview<ConfigMap>>(body).ok()?.try_into().ok()?;
        (request.resource.resource == "configmaps").then_some(Self(request))
    }
}

pub struct PolicyCheck {
    pub holds: EarlyHolds,
    pub sandbox: Arc<Sandbox>,
    pub modules: Arc<Modules>,
    pub probes: ProbeAnswers,
    /// By namespace.
    pub loads: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl PolicyCheck {
    /// None unless the ConfigMap is only a probe, which is always refused.
    pub async fn answer_probe(&self, PolicyReview(request): &PolicyReview) -> Option<Value> {
        let answer = self.probes.answer(request.namespace.as_deref()?, request.object.as_ref()?).await?;
        Some(json!(AdmissionResponse::from(request).deny(answer).into_review()))
    }

    pub async fn answer(self: Arc<Self>, PolicyReview(mut request): PolicyReview) -> Value {
        let mut response = AdmissionResponse::from(&request);
        let has = |map: &ConfigMap, label| {
            map.metadata.labels.as_ref().and_then(|it| it.get(label)).is_some_and(|it| it == "true")
        };
        if let Some(map) = request.object.take().filter(|map| has(map, LABEL) || has(map, CLUSTER_LABEL)) {
            let is_cluster_policy = has(&map, CLUSTER_LABEL);
            let mut source = Source::of(map);
            source.namespace = request.namespace.unwrap_or_default();
            match self.check(source, is_cluster_policy, request.dry_run).await {
                Ok(warnings) => response.warnings = Some(warnings.iter().map(text::reason).collect()),
                Err(why) => {
                    let message = text::line(&format!("this Offramp policy cannot work: {why}"), 1500);
                    (response.allowed, response.result) =
                        (false, Status::failure(&message, "BadRequest").with_code(400));
                }
            }
        }
        json!(response.into_review())
    }

    /// Returns warnings, or why the policy is refused.
    async fn check(
        self: Arc<Self>,
        source: Source,
        is_cluster_policy: bool,
        dry_run: bool,
    ) -> Result<Vec<String>, String> {
        let (began, source, mut warnings) = (Instant::now(), Arc::new(source), Vec::new());
        let (loaded, refusal) = match self.clone().judge(began + LOAD_WITHIN, &source, is_cluster_policy).await {
            Ok(loaded) => (Some(loaded), None),
            Err(error) if !error.is::<Unavailable>() => (None, Some(explain(&error))),
            Err(error) => {
                let why = explain(&error);
                warnings.push(format!("Offramp has not checked this policy: {why}; see `kubectl get policystatus`"));
                (None, None)
            }
        };
        let hold = async {
            let (read, reason) = (source.clone(), refusal.as_ref().map(text::reason));
            let outline = tokio::task::spawn_blocking(move || Outline::of(&read.text().unwrap_or_default())).await?;
            let holds = self.may_hold(loaded.as_ref().map(|(abilities, _)| *abilities), &outline, &source).await;
            let preparing = loaded.as_ref().filter(|(abilities, _)| abilities.removal).map(|(_, spec)| spec);
            let (namespace, name, refusal) = (&*source.namespace, &*source.name, reason.as_deref());
            self.holds
                .place(&Arrival {
                    namespace,
                    name,
                    is_cluster_policy,
                    outline: &outline,
                    preparing,
                    holds,
                    refusal,
                    dry_run,
                })
                .await
        };
        let spec = loaded.as_ref().map(|(_, spec)| spec).filter(|_| !is_cluster_policy);
        let (held, unlent) = tokio::join!(
            timeout_at(began + ANSWER_WITHIN, hold),
            timeout_at(began + ANSWER_WITHIN, self.unlent(&source.namespace, spec))
        );
        warnings.extend(unlent.ok().flatten());
        match (refusal, held.unwrap_or_else(|_| Err(anyhow!("the API server is slow")))) {
            (Some(why), Ok(Findings { holds_anew: true, .. })) => Err(format!(
                "{why}; a departure of its pods that begins within {} is held until it is fixed",
                spell(POLICY_ARRIVES)
            )),
            (Some(why), Ok(Findings { lacks_selector: true, .. })) => {
                Err(format!("{why}; with no selector to read, this version holds no pod"))
            }
            (Some(why), _) => Err(why),
            (None, Ok(findings)) => Ok([warnings, findings.warnings].concat()),
            (None, Err(error)) => {
                Ok([warnings, vec![format!("Offramp does not hold this policy's pods yet: {}", explain(&error))]]
                    .concat())
            }
        }
    }

    /// It is only a warning, since the RoleBinding may come later in the same apply.
    async fn unlent(&self, namespace: &str, spec: Option<&Spec>) -> Option<String> {
        let rights = Rights { client: &self.holds.client, install: &self.probes.install, namespace, is_host: true };
        rights.unlent(&spec?.allow).await.ok()?.as_ref().map(Unlent::warning)
    }

    /// Returns the questions that the policy answers, and the policy with its recipe filled in.
    async fn judge(
        self: Arc<Self>,
        deadline: Instant,
        source: &Arc<Source>,
        is_cluster_policy: bool,
    ) -> anyhow::Result<(Interfaces, Spec)> {
        let parsed = source.clone();
        let read = tokio::task::spawn_blocking(move || parsed.spec()).await;
        let (text, spec) = read??;
        spec.check_scope(is_cluster_policy)?;
        let home = &self.probes.install.namespace;
        if is_cluster_policy && source.namespace != *home {
            bail!("a cluster policy belongs in the namespace {home}");
        }
        self.load_by(deadline, source.clone(), text, spec).await
    }

    /// A compile that has begun goes on after the deadline, since the leader will need it.
    async fn load_by(
        self: Arc<Self>,
        deadline: Instant,
        source: Arc<Source>,
        text: String,
        spec: Spec,
    ) -> anyhow::Result<(Interfaces, Spec)> {
        let late = || anyhow!(Unavailable("it is still being compiled".into()));
        let turn = timeout_at(deadline, self.turns(&source.namespace).acquire_owned()).await.map_err(|_| late())?;
        let load = tokio::spawn(async move {
            let _turn = turn;
            let plugin = self.modules.plugin(&self.sandbox, &source.namespace, &spec, source.module.clone()).await?;
            let policy = self.sandbox.accept(&source.namespace, &source.name, &text, plugin).await?;
            match policy.flaws() {
                [] => Ok((policy.abilities, policy.spec.clone())),
                flaws => bail!("{}", flaws.join("; ")),
            }
        });
        timeout_at(deadline, load).await.ok().and_then(Result::ok).unwrap_or_else(|| Err(late()))
    }

    fn turns(&self, namespace: &str) -> Arc<Semaphore> {
        let mut loads = lock(&self.loads);
        loads.retain(|_, turns| turns.strong_count() > 0);
        let turns =
            loads.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| Semaphore::new(LOADS_PER_NAMESPACE).into());
        loads.insert(namespace.into(), Arc::downgrade(&turns));
        turns
    }

    /// A module that is not at hand may be a removal policy, and unknown never means yes.
    async fn may_hold(&self, loaded: Option<Interfaces>, outline: &Outline, source: &Source) -> bool {
        let abilities = match &outline.module {
            _ if loaded.is_some() => loaded,
            Some(ModuleRef::Oci(_)) => None,
            at_hand => self.modules.abilities(at_hand.as_ref(), source.module.clone()).await,
        };
        abilities.is_none_or(Interfaces::holds)
    }
}
