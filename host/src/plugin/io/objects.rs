//! Reads the Secrets and objects that a namespace has lent, and nothing that the host may read only for its own work.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{DynamicObject, ListParams, TypeMeta};

use super::cluster::ClusterIo;
use super::errors::failed;
use crate::config::policy::is_dns_name;
use crate::k8s::Rights;
use crate::k8s::code;
use crate::plugin::sandbox::{IoError, MAX_REPLY, Reply};

pub type SecretData = BTreeMap<String, ByteString>;

pub async fn secret(cluster: &ClusterIo, namespace: &str, name: &str) -> Result<Option<SecretData>, IoError> {
    match Api::<Secret>::namespaced(cluster.client.clone(), namespace).get_opt(name).await {
        Ok(secret) => Ok(secret.map(|secret| secret.data.unwrap_or_default())),
        Err(error) if code(&error) == Some(403) => {
            let command = cluster.install.lend_read_command(namespace, "secrets", Some(name));
            Err(IoError::Denied(format!("the namespace has not lent Secret {name}; use `offramp lend`, or: {command}")))
        }
        Err(error) => Err(failed(error)),
    }
}

pub async fn get(cluster: &ClusterIo, namespace: &str, kind: &str, name: &str) -> Result<Reply, IoError> {
    // Anything else could leave the URL's path.
    if !is_dns_name(&name.replace([':', '_'], "-").to_lowercase()) {
        return Err(IoError::Failed(format!("`{}` is not an object's name", crate::domain::text::line(name, 100))));
    }
    match api(cluster, namespace, kind).await?.0.get(name).await {
        Ok(object) => Ok(Reply::Objects(vec![json(object)?])),
        // A kind that is no longer served is a 404 too, but names no object.
        Err(kube::Error::Api(status))
            if status.code == 404 && status.details.as_ref().is_some_and(|d| d.name == name) =>
        {
            Ok(Reply::Objects(Vec::new()))
        }
        Err(error) => Err(refusal(cluster, namespace, kind, error)),
    }
}

pub async fn select(cluster: &ClusterIo, namespace: &str, kind: &str, selector: &str) -> Result<Reply, IoError> {
    let (api, types) = api(cluster, namespace, kind).await?;
    let (mut params, mut objects, mut size) = (ListParams::default().labels(selector).limit(25), Vec::new(), 0);
    loop {
        let page = api.list(&params).await.map_err(|error| refusal(cluster, namespace, kind, error))?;
        for object in page.items {
            let text = json(DynamicObject { types: Some(types.clone()), ..object })?;
            size += text.len();
            objects.push(text);
        }
        if size > MAX_REPLY {
            return Err(IoError::reply_too_large(format!("the list of {kind}")));
        }
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(Reply::Objects(objects)),
        }
    }
}

async fn api(cluster: &ClusterIo, namespace: &str, kind: &str) -> Result<(Api<DynamicObject>, TypeMeta), IoError> {
    let resource = cluster.kinds.find(&cluster.client, kind).await.map_err(failed)?;
    let rights = Rights { client: &cluster.client, install: &cluster.install, namespace, is_host: cluster.is_host() };
    if rights.is_only_the_hosts(kind).await.map_err(failed)? {
        return Err(unlent(cluster, namespace, kind));
    }
    let api = Api::namespaced_with(cluster.client.clone(), namespace, &resource);
    Ok((api, TypeMeta { api_version: resource.api_version, kind: resource.kind }))
}

fn refusal(cluster: &ClusterIo, namespace: &str, kind: &str, error: kube::Error) -> IoError {
    cluster.kinds.forget(kind);
    match code(&error) {
        Some(403) => unlent(cluster, namespace, kind),
        _ => failed(error),
    }
}

fn unlent(cluster: &ClusterIo, namespace: &str, kind: &str) -> IoError {
    IoError::Denied(format!(
        "the namespace has not lent {kind}; use `offramp lend`, or: {}",
        cluster.install.lend_read_command(namespace, kind, None)
    ))
}

fn json(mut object: DynamicObject) -> Result<String, IoError> {
    object.metadata.managed_fields = None;
    serde_json::to_string(&object).map_err(failed)
}
