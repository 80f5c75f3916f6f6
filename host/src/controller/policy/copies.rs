//! The last good version of each policy, kept as a ConfigMap in the host's own namespace.

use anyhow::Result;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams};

use crate::config::names::{HOST, Install, POLICY_DIGEST};
use crate::config::policy::Source;
use crate::config::policy::{MODULE_KEY, SPEC_KEY, digest};
use crate::k8s::{Writer, explain, gone, timed};
use crate::support::supervise::Backoff;

pub const LABEL: &str = "offramp.dev/last-good";
const OF: &str = "offramp.dev/copy-of";

fn api(writer: &Writer) -> Api<ConfigMap> {
    Api::namespaced(writer.client.clone(), &writer.install.namespace)
}

fn copy_name(namespace: &str, name: &str) -> String {
    let hash = digest(format!("{namespace}/{name}").as_bytes());
    format!("last-good-{}", &hash[hash.len() - 32..])
}

/// The namespace, name and digest of each. Waits for the API server if it must.
pub async fn list(writer: &Writer) -> Vec<(String, String, String)> {
    let mut backoff = Backoff::default();
    loop {
        match timed(api(writer).list_metadata(&ListParams::default().labels(LABEL))).await {
            Ok(copies) => return copies.iter().filter_map(|copy| describe(&writer.install, &copy.metadata)).collect(),
            Err(error) => tracing::warn!("degraded: cannot list the last good policies: {}", explain(&error.into())),
        }
        backoff.pause().await;
    }
}

/// The namespace, name and digest of the policy that this is a copy of, if the install serves it.
pub fn describe(Install { namespace: home, scope }: &Install, copy: &ObjectMeta) -> Option<(String, String, String)> {
    let in_scope = |namespace: &str| scope.is_empty() || namespace == home || scope.iter().any(|it| it == namespace);
    let notes = copy.annotations.as_ref()?;
    let (namespace, name) = notes.get(OF)?.split_once('/').filter(|(namespace, _)| in_scope(namespace))?;
    Some((namespace.into(), name.into(), notes.get(POLICY_DIGEST)?.clone()))
}

pub async fn read(writer: &Writer, namespace: &str, name: &str) -> Result<Option<Source>> {
    Ok(timed(api(writer).get_opt(&copy_name(namespace, name))).await?.map(Source::of))
}

pub async fn save(writer: &Writer, source: &Source, digest: &str) -> Result<()> {
    let name = copy_name(&source.namespace, &source.name);
    let mut copy = ConfigMap {
        data: Some([(SPEC_KEY.into(), source.text()?)].into()),
        binary_data: source.module.as_ref().map(|module| [(MODULE_KEY.into(), ByteString(module.to_vec()))].into()),
        ..ConfigMap::default()
    };
    copy.metadata.name = Some(name.clone());
    copy.metadata.labels = Some([(LABEL.into(), "true".into())].into());
    copy.metadata.annotations = Some(
        [(OF.into(), format!("{}/{}", source.namespace, source.name)), (POLICY_DIGEST.into(), digest.into())].into(),
    );
    writer
        .write(api(writer).patch_metadata(&name, &PatchParams::apply(HOST).force(), &Patch::Apply(copy)))
        .await
        .map(drop)
}

pub async fn remove(writer: &Writer, namespace: &str, name: &str) -> Result<()> {
    gone(writer.write(api(writer).delete(&copy_name(namespace, name), &DeleteParams::default())).await)
}
