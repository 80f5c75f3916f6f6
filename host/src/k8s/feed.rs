//! One watch on a kind, for any number of namespaces. Each namespace lists its own objects once, and is then passed the
//! changes that came after its list. Objects of other namespaces are dropped as they arrive.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::TryStreamExt;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::{Instant, timeout};

use super::watch::{PAGE, Watch};
use super::{Change, WatchHealth, explain, scoped, timed};
use crate::support::supervise::catch_panic;
use crate::support::sync::{Task, lock, spawn};

/// A namespace that falls this many changes behind lists its objects again.
const BACKLOG: usize = 8192;
/// Each takes a connection.
const LISTS_AT_ONCE: usize = 2;
/// The API server ends a watch after 290 s, so a longer silence means that the connection is dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

pub trait Kind:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + DeserializeOwned
        + Debug
        + Send
        + Sync
        + 'static
{
}

pub struct Feed<K> {
    client: Client,
    /// Otherwise the host's rights end at each namespace, which so needs a watch of its own.
    is_cluster_wide: bool,
    /// By namespace, or under None for the whole cluster.
    watches: Mutex<HashMap<Option<String>, Arc<Slot<K>>>>,
    lists: Semaphore,
}

/// A watch lasts for as long as any namespace follows it.
type Slot<K> = tokio::sync::Mutex<Weak<Running<K>>>;

struct Running<K> {
    followers: Arc<Mutex<Followers<K>>>,
    /// The version up to which every change has been passed on.
    reached: watch::Receiver<u128>,
    _task: Task<()>,
}

/// By namespace, or else why the watch has ended.
type Followers<K> = Result<HashMap<String, mpsc::Sender<Message<K>>>, String>;

enum Message<K> {
    Change(Box<Event<K>>),
    /// Is answered once all that came before it has been applied.
    Receipt(oneshot::Sender<()>),
}

struct Event<K> {
    object: K,
    is_gone: bool,
}

impl<K: Kind> Feed<K> {
    pub fn new(client: &Client, is_cluster_wide: bool) -> Arc<Self> {
        let (watches, lists) = (Mutex::default(), Semaphore::new(LISTS_AT_ONCE));
        Arc::new(Self { client: client.clone(), is_cluster_wide, watches, lists })
    }

    /// Runs for ever. `health` is stale from this call until the first list, and after every error. Only the list is
    /// narrowed by `labels`.
    pub fn follow<T, C, A>(
        self: &Arc<Self>,
        namespace: &str,
        labels: Option<String>,
        health: &WatchHealth,
        convert: C,
        apply: A,
    ) -> impl Future<Output = ()> + use<K, T, C, A>
    where
        C: Fn(K) -> Option<T>,
        A: FnMut(Change<T>),
    {
        let watch = Watch::new(format!("{} in {namespace}", K::plural(&())), health, convert, apply);
        let (feed, mut follower) = (self.clone(), Follower { namespace: namespace.into(), labels, watch });
        async move {
            loop {
                let ended = catch_panic("watch", follower.run(&feed)).await;
                follower.watch.pause_after(ended.map(|Err(error)| explain(&error))).await;
            }
        }
    }

    /// Returns once the namespace has applied every change up to this version. None if it is not following the watch,
    /// or stops doing so.
    pub async fn catch_up(&self, namespace: &str, version: u128) -> Option<()> {
        let slot = lock(&self.watches).get(&self.scope_of(namespace))?.clone();
        let running = slot.lock().await.upgrade()?;
        running.reached.clone().wait_for(|reached| *reached >= version).await.ok()?;
        let (receipt, applied) = oneshot::channel();
        lock(&running.followers).as_ref().ok()?.get(namespace)?.try_send(Message::Receipt(receipt)).ok()?;
        applied.await.ok()
    }

    fn scope_of(&self, namespace: &str) -> Option<String> {
        (!self.is_cluster_wide).then(|| namespace.to_string())
    }

    /// Every change in the namespace from now on, while the first value is kept.
    async fn join(&self, namespace: &str) -> Result<(Arc<Running<K>>, mpsc::Receiver<Message<K>>)> {
        let scope = self.scope_of(namespace);
        let slot = lock(&self.watches).entry(scope.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        let running = match slot.upgrade().filter(|running| lock(&running.followers).is_ok()) {
            Some(running) => running,
            None => Arc::new(Running::start(scoped(&self.client, scope.as_deref())).await?),
        };
        *slot = Arc::downgrade(&running);
        let (sender, changes) = mpsc::channel(BACKLOG);
        lock(&running.followers).as_mut().map_err(|why| anyhow!("{why}"))?.insert(namespace.into(), sender);
        Ok((running, changes))
    }
}

impl<K: Kind> Running<K> {
    async fn start(api: Api<K>) -> Result<Self> {
        let latest = timed(api.list_metadata(&ListParams::default().limit(1))).await?.metadata.resource_version;
        let (version, followers) =
            (latest.context("the list has no version")?, Arc::new(Mutex::new(Ok(HashMap::new()))));
        let (shared, (progress, reached)) = (followers.clone(), watch::channel(number(Some(&version))?));
        let task = spawn(async move {
            let Err(error) = catch_panic("watch", pass_on(api, version, &shared, progress))
                .await
                .unwrap_or(Err(anyhow!("it panicked")));
            *lock(&shared) = Err(explain(&error));
        });
        Ok(Self { followers, reached, _task: task })
    }
}

async fn pass_on<K: Kind>(
    api: Api<K>,
    mut version: String,
    followers: &Mutex<Followers<K>>,
    progress: watch::Sender<u128>,
) -> Result<Infallible> {
    loop {
        let began = Instant::now();
        let mut events = pin!(timed(api.watch(&WatchParams::default(), &version)).await?);
        while let Some(event) =
            timeout(LONGEST_SILENCE, events.try_next()).await.context("the watch has gone silent")??
        {
            let event = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => Event { object, is_gone: false },
                WatchEvent::Deleted(object) => Event { object, is_gone: true },
                WatchEvent::Bookmark(bookmark) => {
                    version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => bail!("{}", status.message),
            };
            version = event.object.meta().resource_version.clone().context("a change has no version")?;
            let namespace = event.object.meta().namespace.clone().context("a change has no namespace")?;
            let change = || Message::Change(Box::new(event));
            if let Ok(followers) = &mut *lock(followers)
                && followers.get(&namespace).is_some_and(|follower| follower.try_send(change()).is_err())
            {
                followers.remove(&namespace);
            }
            progress.send_replace(number(Some(&version))?);
        }
        // Something that ends every watch at once must not be asked in a tight loop.
        anyhow::ensure!(began.elapsed() > Duration::from_secs(1), "the watch ended");
    }
}

struct Follower<C, A> {
    namespace: String,
    labels: Option<String>,
    watch: Watch<C, A>,
}

impl<C, A> Follower<C, A> {
    async fn run<K: Kind, T>(&mut self, feed: &Feed<K>) -> Result<Infallible>
    where
        C: Fn(K) -> Option<T>,
        A: FnMut(Change<T>),
    {
        // Joining comes first, so that nothing falls between the list and the changes.
        let (running, mut changes) = feed.join(&self.namespace).await?;
        // Boxed, so that a namespace at rest holds none of the request's state.
        let listed_at = Box::pin(self.list(feed)).await?;
        // A watch that has ended meanwhile must not be taken for a working one.
        if !changes.is_closed() {
            self.watch.note_synced();
        }
        while let Some(message) = changes.recv().await {
            let Event { object, is_gone } = match message {
                Message::Change(event) => *event,
                Message::Receipt(receipt) => {
                    receipt.send(()).ok();
                    continue;
                }
            };
            if number(object.meta().resource_version.as_deref())? > listed_at
                && let Some(object) = (self.watch.convert)(object)
            {
                (self.watch.apply)(if is_gone { Change::Gone(object) } else { Change::Put(object) });
            }
        }
        let why = lock(&running.followers).as_ref().err().cloned();
        bail!("{}", why.unwrap_or("it fell too far behind".into()))
    }

    /// Returns the list's version.
    async fn list<K: Kind, T>(&mut self, feed: &Feed<K>) -> Result<u128>
    where
        C: Fn(K) -> Option<T>,
        A: FnMut(Change<T>),
    {
        let _turn = feed.lists.acquire().await?;
        let (api, mut listed) = (scoped::<K>(&feed.client, Some(&self.namespace)), Vec::new());
        let mut params = ListParams { label_selector: self.labels.clone(), ..ListParams::default().limit(PAGE) };
        loop {
            let page = timed(api.list(&params)).await?;
            listed.extend(page.items.into_iter().filter_map(&self.watch.convert));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                (self.watch.apply)(Change::All(listed));
                return number(page.metadata.resource_version.as_deref());
            }
        }
    }
}

/// Kubernetes promises that the versions of one kind are numbers that only grow.
pub(super) fn number(version: Option<&str>) -> Result<u128> {
    version.and_then(|version| version.parse().ok()).context("the API server gave a version that is not a number")
}
