//! The webhook's serving certificate: self-managed, or read from files that something else renews.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use super::issuer::{Issued, certified};
use crate::config::names::CERTIFICATE_SECRET;
use crate::domain::model::{Millis, SECOND};
use crate::k8s::{Installed, OwnHooks, explain, is_stale, timed};
use crate::support::sync::{lock, now, sleep_until};

const REREAD_FILES: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Certificates {
    /// None until it is known whether there is a webhook at all.
    served: Mutex<Option<Option<Arc<CertifiedKey>>>>,
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        lock(&self.served).clone().flatten()
    }
}

impl Certificates {
    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor> {
        let builder = rustls::ServerConfig::builder_with_provider(crate::support::crypto::provider())
            .with_safe_default_protocol_versions()?;
        Ok(TlsAcceptor::from(Arc::new(builder.with_no_client_auth().with_cert_resolver(self.clone()))))
    }

    pub fn is_ready(&self) -> bool {
        lock(&self.served).is_some()
    }

    /// Runs for ever. The last pair that made sense is served while the files are being replaced.
    pub async fn follow_files(self: Arc<Self>, dir: PathBuf) {
        let read = |dir: &Path| anyhow::Ok((std::fs::read(dir.join("tls.crt"))?, std::fs::read(dir.join("tls.key"))?));
        let mut last = None;
        loop {
            let files = read(&dir).map_err(|error| error.to_string());
            if last.as_ref() != Some(&files) {
                match files.clone().map_err(anyhow::Error::msg).and_then(|(chain, key)| certified(&chain, &key)) {
                    Ok(key) => *lock(&self.served) = Some(Some(key)),
                    Err(error) => tracing::warn!("cannot use tls.crt and tls.key in {}: {error}", dir.display()),
                }
                last = Some(files);
            }
            tokio::time::sleep(REREAD_FILES).await;
        }
    }

    /// Runs for ever, on every replica. The Secret's version decides whose certificates count.
    pub(crate) async fn keep_issued(
        self: Arc<Self>,
        client: Client,
        namespace: String,
        installed: Arc<Installed>,
        period: Millis,
    ) {
        let mut changes = installed.changes();
        installed.health.wait_until_synced().await;
        loop {
            changes.mark_unchanged();
            let again = match installed.webhook() {
                None => {
                    lock(&self.served).get_or_insert(None);
                    None
                }
                Some(_) => Some(match self.renew(&client, &namespace, &installed.own_hooks(), period).await {
                    Ok(issued) => issued.rotated_at() + period,
                    Err(error) if is_stale(&error) => now() + 100,
                    Err(error) => {
                        tracing::warn!("cannot keep the webhook's certificate: {}", explain(&error));
                        now() + 2 * SECOND
                    }
                }),
            };
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(again) => {}
            }
        }
    }

    async fn renew(&self, client: &Client, namespace: &str, hooks: &[OwnHooks], period: Millis) -> Result<Issued> {
        let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
        let mut secret = timed(secrets.get_opt(CERTIFICATE_SECRET)).await?.unwrap_or_default();
        let kept = Issued(secret.data.take().unwrap_or_default());
        let issued = kept.renewed(&names(hooks), period, now())?;
        if issued != kept {
            secret.data = Some(issued.0.clone());
            match secret.metadata.name.replace(CERTIFICATE_SECRET.into()) {
                Some(_) => timed(secrets.replace(CERTIFICATE_SECRET, &PostParams::default(), &secret)).await?,
                None => timed(secrets.create(&PostParams::default(), &secret)).await?,
            };
        }
        let bundle = Some(ByteString(issued.bundle()));
        for hooks in hooks {
            hooks.patch(client, |config| config.ca_bundle != bundle, serde_json::json!({"caBundle": bundle})).await?;
        }
        *lock(&self.served) = Some(Some(certified(issued.current().0, issued.current().1)?));
        Ok(issued)
    }
}

/// The names by which the API server calls the webhooks.
fn names(hooks: &[OwnHooks]) -> Vec<String> {
    let name = |config: &WebhookClientConfig| match &config.service {
        Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        None => Some(config.url.as_ref()?.parse::<hyper::Uri>().ok()?.host()?.trim_matches(['[', ']']).into()),
    };
    let clients = hooks.iter().flat_map(|hooks| &hooks.clients);
    let names: std::collections::BTreeSet<String> = clients.filter_map(|(_, config)| name(config)).collect();
    names.into_iter().collect()
}
