//! Keeps other pods from posing as the API server, which presents no certificate to a webhook.
//!
//! The host points its webhooks at a path that holds their configuration's UID, which only those who
//! may read that cluster-wide object can learn.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, WebhookClientConfig};
use kube::Client;
use serde_json::json;

use crate::k8s::{Installed, code, explain};
use crate::support::supervise::Backoff;

/// The path that requests must have. None if the webhooks are called by URL, which the install owns whole.
pub fn path(webhook: &MutatingWebhookConfiguration) -> Option<String> {
    let by_service = webhook.webhooks.iter().flatten().any(|hook| hook.client_config.service.is_some());
    webhook.metadata.uid.as_ref().filter(|_| by_service).map(|uid| format!("/admit/{uid}"))
}

/// Runs for ever, on every replica.
pub async fn keep_path_secret(client: Client, installed: Arc<Installed>) {
    let mut changes = installed.changes();
    let mut backoff = Backoff::default();
    loop {
        changes.mark_unchanged();
        match set_path(&client, &installed).await {
            Ok(()) => changes.changed().await.unwrap_or_default(),
            Err(error) => {
                if code(&error) != Some(409) {
                    tracing::warn!("cannot set the webhook's path: {}", explain(&error.into()));
                }
                backoff.pause().await;
            }
        }
    }
}

async fn set_path(client: &Client, installed: &Installed) -> kube::Result<()> {
    let Some(path) = installed.webhook().as_deref().and_then(path) else { return Ok(()) };
    let is_open =
        |config: &WebhookClientConfig| config.service.as_ref().is_some_and(|it| it.path.as_ref() != Some(&path));
    for hooks in installed.own_hooks() {
        hooks.patch(client, is_open, json!({"service": {"path": path}})).await?;
    }
    Ok(())
}
