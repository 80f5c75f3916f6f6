//! Compiles the last good version of each policy while this replica stands by, so that it can take over at once.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::copies;
use crate::config::names::Install;
use crate::config::policy::Source;
use crate::domain::text;
use crate::k8s::{self, Change, WatchHealth, explain, timed};
use crate::plugin::fetch::Modules;
use crate::plugin::sandbox::{Plugin, Sandbox};
use crate::support::sync::spawn;

const RETRY: Duration = Duration::from_secs(300);

/// By the copy's name: the policy's namespace and its digest.
type Copies = BTreeMap<String, (String, String)>;

pub struct Standby<'a> {
    client: &'a Client,
    install: &'a Install,
    sandbox: &'a Sandbox,
    modules: &'a Modules,
    /// By the policy's digest. A leader's loader finds a plugin for as long as it is kept here. None is a failure.
    compiled: BTreeMap<String, Option<Arc<Plugin>>>,
}

impl<'a> Standby<'a> {
    pub fn new(client: &'a Client, install: &'a Install, sandbox: &'a Sandbox, modules: &'a Modules) -> Self {
        Self { client, install, sandbox, modules, compiled: BTreeMap::new() }
    }

    pub async fn keep_compiling(&mut self) -> Infallible {
        let (sender, mut copies) = watch::channel(Copies::new());
        let _watch = spawn(self.follow_copies(sender));
        loop {
            let wanted = copies.borrow_and_update().clone();
            for (name, (namespace, digest)) in &wanted {
                if !self.compiled.contains_key(digest) {
                    let plugin = self.compile(name, namespace).await;
                    self.compiled.insert(digest.clone(), plugin);
                }
            }
            let in_use: BTreeSet<&String> = wanted.values().map(|(_, digest)| digest).collect();
            self.compiled.retain(|digest, _| in_use.contains(digest));
            if timeout(RETRY, copies.changed()).await.is_err() {
                self.compiled.retain(|_, plugin| plugin.is_some());
            }
        }
    }

    /// Keeps the plugins until the result is dropped.
    pub fn into_plugins(self) -> Vec<Arc<Plugin>> {
        self.compiled.into_values().flatten().collect()
    }

    fn follow_copies(&self, copies: watch::Sender<Copies>) -> impl Future<Output = ()> + use<> {
        let api = Api::<PartialObjectMeta<ConfigMap>>::namespaced(self.client.clone(), &self.install.namespace);
        let install = self.install.clone();
        let describe = move |copy: PartialObjectMeta<ConfigMap>| {
            copies::describe(&install, &copy.metadata)
                .map(|(namespace, _, digest)| (copy.name_any(), (namespace, digest)))
        };
        let apply = move |change| {
            copies.send_modify(|copies| match change {
                Change::All(all) => *copies = Copies::from_iter(all),
                Change::Put((name, copy)) => _ = copies.insert(name, copy),
                Change::Gone((name, _)) => _ = copies.remove(&name),
            })
        };
        let config = Config::default().labels(copies::LABEL);
        k8s::watch(api, config, "the last good policies", &WatchHealth::default(), describe, apply)
    }

    async fn compile(&self, copy: &str, namespace: &str) -> Option<Arc<Plugin>> {
        let compile = async || -> Result<Arc<Plugin>> {
            let source = Source::of(
                timed(Api::<ConfigMap>::namespaced(self.client.clone(), &self.install.namespace).get(copy)).await?,
            );
            let (read, source) = spawn_blocking(move || (source.spec(), source)).await?;
            self.modules.plugin(self.sandbox, namespace, &read?.1, source.module).await
        };
        let compiled = compile().await;
        match &compiled {
            Ok(plugin) => tracing::info!(namespace, module = plugin.digest, "compiled in advance"),
            Err(error) => tracing::warn!(namespace, "cannot compile in advance: {}", text::reason(explain(error))),
        }
        compiled.ok()
    }
}
