//! Releases one pod, in the way that the flags ask.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use serde_json::json;

use crate::cli::output::print;
use crate::cli::traces::{claims_of, keep, leave_event};
use crate::domain::model::{self, EXPEDITED, RELEASE_REASON, RELEASED, RELEASED_BY, Set, split_ordinal};
use crate::domain::text;
use crate::k8s::{gone, live, reference, reference_to, timed};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Claims {
    /// Keep the data, and stop trying to drain it
    Keep,
    /// Delete the data, and the pod with it
    Delete,
}

pub struct Releaser {
    pub client: Client,
    pub user: String,
    pub only_budget: bool,
    pub dry_run: bool,
    pub reason: Option<String>,
}

impl Releaser {
    /// Tells of a pod that has been released, and of what follows from that.
    pub fn say(&self, pod: &str, fate: &str) -> Result<()> {
        let released = if self.dry_run { "would release" } else { "released" };
        let from = if self.only_budget { " from its budget and windows; its policies are still asked" } else { "" };
        print(format!("{released} {pod}{from}{fate}\n"))
    }

    pub async fn leave_event(&self, about: ObjectReference, message: &str) {
        let reason = self.reason.as_ref().map(|reason| format!(" ({})", text::reason(reason))).unwrap_or_default();
        if !self.dry_run {
            leave_event(&self.client, about, &format!("{message}{reason}")).await;
        }
    }

    /// Returns what becomes of its claims, as the end of a sentence.
    pub async fn pod(&self, namespace: &str, name: &str, choice: Option<Claims>) -> Result<String> {
        let pod = live::pod(&self.client, namespace, name).await?;
        let set = match split_ordinal(name).filter(|_| pod.as_ref().is_none_or(|pod| pod.ordinal.is_some())) {
            Some((set, _)) => live::set(&self.client, namespace, set).await?,
            None => None,
        };
        // A pod that is prepared as usual has its claims dealt with as usual.
        let claims = claims_of(&self.client, namespace, name, set.as_ref().filter(|_| !self.only_budget)).await?;
        let names = claims.iter().filter_map(|claim| claim.metadata.name.as_deref()).collect::<Vec<_>>().join(", ");
        let fate = match (&pod, choice) {
            (None, _) if self.only_budget => bail!("there is no pod {name} in {namespace}"),
            (None, _) if claims.is_empty() => bail!("there is no pod {name} in {namespace}, and no claim that it left"),
            (None, None) => {
                bail!(
                    "{name} has gone and left {names}; say what becomes of that with --claims keep or --claims delete"
                )
            }
            (Some(_), Some(Claims::Delete)) if claims.is_empty() => {
                bail!("{name} has no StatefulSet's claims; leave out --claims")
            }
            _ if claims.is_empty() => String::new(),
            (_, Some(Claims::Delete)) => format!(", deleting {names}"),
            _ => format!(", keeping {names}"),
        };
        if self.dry_run {
            return Ok(fate);
        }

        let deletes = choice == Some(Claims::Delete);
        // The claims come first: once the pod is released it may be gone in a moment.
        for claim in &claims {
            self.settle(claim, name, pod.as_ref(), set.as_ref(), deletes).await?;
        }
        if let Some(pod) = &pod {
            self.mark(namespace, pod, deletes).await?;
        }
        let from = if self.only_budget { "from its budget and windows" } else { "without its policies' verdict" };
        let of_pod = pod.iter().map(|pod| reference("v1", "Pod", namespace, name, &pod.uid));
        for about in of_pod.chain(set.iter().map(|set| reference_to(namespace, &set.owner()))) {
            self.leave_event(about, &format!("{} released {name} {from}{fate}", self.user)).await;
        }
        Ok(fate)
    }

    async fn settle(
        &self,
        claim: &PersistentVolumeClaim,
        pod_name: &str,
        pod: Option<&model::Pod>,
        set: Option<&Set>,
        deletes: bool,
    ) -> Result<()> {
        let [namespace, name] = [&claim.metadata.namespace, &claim.metadata.name].map(|it| it.as_deref().unwrap_or(""));
        if deletes {
            let api = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), namespace);
            let deleted = timed(api.delete(name, &only(claim.metadata.uid.clone()))).await;
            return deleted.map(drop).with_context(|| format!("cannot delete {name}"));
        }
        let in_range = set.zip(split_ordinal(pod_name)).is_some_and(|(set, (_, at))| set.range().contains(&at));
        if in_range && pod.is_some() {
            return Ok(());
        }
        let is_at_risk = pod.is_some() && set.is_some_and(|set| set.deletes_claims);
        keep(&self.client, claim, pod.map_or("lost", |pod| &pod.uid), is_at_risk).await
    }

    async fn mark(&self, namespace: &str, model::Pod { name, uid, .. }: &model::Pod, deletes: bool) -> Result<()> {
        let (pods, mark) = (
            Api::<Pod>::namespaced(self.client.clone(), namespace),
            if self.only_budget { EXPEDITED } else { RELEASED },
        );
        let reason = self.reason.as_ref().map(text::reason);
        let annotations = json!({mark: uid, RELEASED_BY: self.user, RELEASE_REASON: reason});
        let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": annotations}}));
        let patched = timed(pods.patch(name, &PatchParams::default(), &patch)).await;
        patched.with_context(|| format!("cannot release {name}"))?;
        if deletes {
            gone(timed(pods.delete(name, &only(Some(uid.clone())))).await.map_err(Into::into))?;
        }
        Ok(())
    }
}

fn only(uid: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid, resource_version: None })
}
