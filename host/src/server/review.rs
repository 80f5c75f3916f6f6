//! A request to evict or delete a pod, and its answer. Whatever it parses names a valid pod.

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::Status;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::names::{ADMITTED, PROBE};
use crate::config::policy::is_dns_name;
use crate::domain::model::{Cause, DeleteOptions, Labels, Pod};
use crate::domain::text;
use crate::k8s::LeanPod;

#[derive(Debug)]
pub struct Review {
    pub cause: Cause,
    pub namespace: String,
    pub pod: String,
    /// The pod that it is about, if the request says.
    pub pod_uid: Option<String>,
    pub user: String,
    pub dry_run: bool,
    /// Only a delete carries its pod.
    pub(super) deleted: Option<Pod>,
    /// Those of the Eviction.
    annotations: Labels,
    /// Its `DeleteOptions`, which are an object.
    options: Value,
    response: AdmissionResponse,
}

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self> {
        let review: AdmissionReview<DynamicObject> = serde_json::from_slice(body).context("not an AdmissionReview")?;
        let request: AdmissionRequest<_> = review.try_into()?;
        let (cause, options) = match (&request.operation, request.sub_resource.as_deref().unwrap_or_default()) {
            (Operation::Create, "eviction") => {
                (Cause::Eviction, request.object.as_ref().map(|it| &it.data["deleteOptions"]))
            }
            (Operation::Delete, "") => (Cause::Deletion, request.options.as_ref().map(|options| &options.0)),
            _ => bail!("neither an eviction nor a delete"),
        };
        let options = options.filter(|options| options.is_object()).cloned().unwrap_or(json!({}));
        let deleted =
            request.old_object.as_ref().map(|pod| LeanPod::deserialize(json!(pod)).map(Pod::from)).transpose()?;
        let named = options["preconditions"]["uid"].as_str().filter(|uid| !uid.is_empty()).map(String::from);
        // Deleting a collection sends no name.
        let (pod, pod_uid) =
            deleted.as_ref().map_or((request.name.clone(), named), |it| (it.name.clone(), Some(it.uid.clone())));
        let namespace = request.namespace.clone().unwrap_or_default();
        ensure!(is_dns_name(&namespace) && is_dns_name(&pod), "it names no pod");
        // `kubectl drain --dry-run=server` says so only inside the Eviction.
        let dry_run = request.dry_run || options["dryRun"].as_array().is_some_and(|modes| !modes.is_empty());
        let annotations = request.object.as_ref().map(|eviction| eviction.annotations().clone()).unwrap_or_default();
        let (response, user) = (AdmissionResponse::from(&request), request.user_info.username.unwrap_or_default());
        Ok(Self { cause, namespace, pod, pod_uid, user, dry_run, deleted, annotations, options, response })
    }

    /// Whether it is meant to meet the eviction gate, as it would with no host.
    pub(super) fn is_probe(&self) -> bool {
        self.dry_run && self.annotations.contains_key(PROBE)
    }

    /// Whether it has this precondition.
    pub(super) fn names(&self, field: &str) -> bool {
        self.options["preconditions"][field].is_string()
    }

    pub(super) fn delete_options(&self) -> Option<DeleteOptions> {
        DeleteOptions::deserialize(&self.options).ok()
    }

    pub fn pass(&self) -> AdmissionResponse {
        self.response.clone()
    }

    /// Stamps an Eviction for the gate, and pins it to the pod that was judged unless that UID is empty.
    pub fn allow(&self, uid: &str) -> Result<AdmissionResponse> {
        if self.cause != Cause::Eviction {
            return Ok(self.pass());
        }
        let (mut annotations, mut options) = (self.annotations.clone(), self.options.clone());
        annotations.insert(ADMITTED.into(), if uid.is_empty() { "none" } else { uid }.into());
        if !uid.is_empty() {
            options["preconditions"] =
                json!({"uid": uid, "resourceVersion": options["preconditions"]["resourceVersion"]});
        }
        let patch = json!([
            {"op": "add", "path": "/metadata/annotations", "value": annotations},
            {"op": "add", "path": "/deleteOptions", "value": options},
        ]);
        Ok(self.pass().with_patch(serde_json::from_value(patch)?)?)
    }

    /// `kubectl drain` retries on 429 alone. With `retryAfterSeconds` it would do so silently.
    pub fn refuse(&self, message: &str) -> AdmissionResponse {
        let mut response = self.pass().deny("");
        response.result = Status::failure(&text::line(message, 1500), "TooManyRequests").with_code(429);
        response
    }
}
