//! Holds a version of a policy until it is judged. All such versions together keep a bounded number of bytes, and one
//! that does not fit is read from the API server again when its turn comes.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::policy::Source;
use crate::k8s::{explain, timed};
use crate::plugin::Unavailable;
use crate::support::sync::lock;

const MAX_BYTES: usize = 32 << 20;

/// The bytes that pending versions may yet keep.
#[derive(Clone)]
pub struct Allowance(Arc<Semaphore>);

impl Allowance {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_BYTES)))
    }

    pub fn keep(&self, source: Source) -> Pending {
        let permit =
            u32::try_from(source.size()).ok().and_then(|size| self.0.clone().try_acquire_many_owned(size).ok());
        Pending {
            namespace: source.namespace.clone(),
            name: source.name.clone(),
            uid: source.uid.clone(),
            version: source.version.clone(),
            files: Arc::new(Mutex::new(permit.map(|permit| (source, permit)))),
        }
    }
}

#[derive(Clone)]
pub struct Pending {
    pub namespace: String,
    pub name: String,
    uid: String,
    version: String,
    files: Arc<Mutex<Option<(Source, OwnedSemaphorePermit)>>>,
}

impl Pending {
    pub fn identity(&self) -> (String, String) {
        (self.uid.clone(), self.version.clone())
    }

    pub fn drop_files(&self) {
        *lock(&self.files) = None;
    }

    /// This very version. If there is a newer one, the watch is about to bring it.
    pub async fn source(&self, client: &Client) -> Result<Source, Unavailable> {
        if let Some((source, _)) = &*lock(&self.files) {
            return Ok(source.clone());
        }
        let read = timed(Api::<ConfigMap>::namespaced(client.clone(), &self.namespace).get(&self.name)).await;
        let map =
            read.map_err(|error| Unavailable(format!("cannot read the ConfigMap: {}", explain(&error.into()))))?;
        let same = Some(Source::of(map)).filter(|source| source.version == self.version);
        same.ok_or_else(|| Unavailable("the ConfigMap changed while it was loading".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_number_of_config_maps_keeps_more_than_the_allowance() {
        let data = Some([("policy.wasm".into(), "x".repeat(1 << 20))].into());
        let (allowance, source) = (Allowance::new(), Source::of(ConfigMap { data, ..ConfigMap::default() }));
        let all: Vec<_> = (0..100).map(|_| allowance.keep(source.clone())).collect();
        assert_eq!(all.iter().filter(|pending| lock(&pending.files).is_some()).count(), 32);
        all[0].drop_files();
        assert!(lock(&allowance.keep(source).files).is_some());
    }
}
