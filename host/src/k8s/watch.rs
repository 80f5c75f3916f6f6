//! Watches that say when they are behind. One that fails, ends or panics starts again with a full list.

use std::fmt::Debug;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};

use futures::{Stream, StreamExt};
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch::Sender;
use tokio::time::Instant;

use crate::support::supervise::{Backoff, catch_panic};
use crate::support::sync::lock;

/// Whole objects are held only a page at a time.
pub(super) const PAGE: u32 = 100;

pub enum Change<T> {
    /// Everything that exists, in place of all that was known.
    All(Vec<T>),
    Put(T),
    Gone(T),
}

/// Whether a group of watches is up to date.
#[derive(Clone, Default)]
pub struct WatchHealth(Sender<usize>);

impl WatchHealth {
    pub(crate) fn is_synced(&self) -> bool {
        *self.0.borrow() == 0
    }

    pub(crate) async fn wait_until_synced(&self) {
        self.0.subscribe().wait_for(|behind| *behind == 0).await.ok();
    }

    /// The group counts as behind while this value lives.
    pub(crate) fn mark_stale(&self) -> StaleToken {
        self.0.send_modify(|behind| *behind += 1);
        StaleToken(self.clone())
    }
}

pub struct StaleToken(WatchHealth);

impl Drop for StaleToken {
    fn drop(&mut self) {
        self.0.0.send_modify(|behind| *behind -= 1);
    }
}

/// The health of watches that come and go.
#[derive(Default)]
pub struct WatchHealthSet(Mutex<Vec<Weak<WatchHealth>>>);

impl WatchHealthSet {
    /// It counts while the result is kept.
    pub fn add(&self, health: WatchHealth) -> Arc<WatchHealth> {
        let (health, mut all) = (Arc::new(health), lock(&self.0));
        all.retain(|health| health.strong_count() > 0);
        all.push(Arc::downgrade(&health));
        health
    }

    pub(crate) fn are_synced(&self) -> bool {
        lock(&self.0).iter().filter_map(Weak::upgrade).all(|health| health.is_synced())
    }
}

/// Runs for ever. `health` is stale from this call until the first list, and after every error.
pub fn watch<K, T, C, A>(
    api: Api<K>,
    config: Config,
    what: &str,
    health: &WatchHealth,
    convert: C,
    apply: A,
) -> impl Future<Output = ()> + use<K, T, C, A>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    C: Fn(K) -> Option<T>,
    A: FnMut(Change<T>),
{
    let config = if config.page_size == Config::default().page_size { config.page_size(PAGE) } else { config };
    let mut watch = Watch::new(what.into(), health, convert, apply);
    async move {
        loop {
            // A watch that resumes by itself gives no sign of it, so each error starts a new one.
            let events = watcher::watcher(api.clone(), config.clone());
            let why = catch_panic("watch", follow(&mut watch, events)).await;
            watch.pause_after(why).await;
        }
    }
}

/// Passes on one kind's changes, and keeps count of whether it is able to.
pub(super) struct Watch<C, A> {
    what: String,
    pub convert: C,
    pub apply: A,
    health: WatchHealth,
    stale: Option<StaleToken>,
    synced_at: Option<Instant>,
    backoff: Backoff,
    failures: u32,
}

impl<C, A> Watch<C, A> {
    pub fn new(what: String, health: &WatchHealth, convert: C, apply: A) -> Self {
        let (health, stale) = (health.clone(), Some(health.mark_stale()));
        Self { what, convert, apply, health, stale, synced_at: None, backoff: Backoff::default(), failures: 0 }
    }

    pub fn note_synced(&mut self) {
        if self.stale.take().is_some() && self.failures > 0 {
            tracing::info!("watching {} again", self.what);
        }
        self.synced_at = Some(Instant::now());
    }

    /// `why` it stopped is None if it panicked.
    pub async fn pause_after(&mut self, why: Option<String>) {
        self.stale.get_or_insert_with(|| self.health.mark_stale());
        let lasted = self.synced_at.take().is_some_and(|since| self.backoff.forgive_if_lasted(since));
        self.failures = if lasted { 1 } else { self.failures.saturating_add(1) };
        if self.failures.is_power_of_two() {
            let why = crate::domain::text::reason(why.as_deref().unwrap_or("it panicked"));
            tracing::warn!("degraded: cannot watch {}: {why}", self.what);
        }
        self.backoff.pause().await;
    }
}

/// Returns why the events stopped.
async fn follow<K, T>(
    watch: &mut Watch<impl Fn(K) -> Option<T>, impl FnMut(Change<T>)>,
    events: impl Stream<Item = watcher::Result<Event<K>>>,
) -> String {
    let (mut events, mut listed) = (pin!(events), Vec::new());
    loop {
        match events.next().await {
            Some(Ok(Event::Init)) => listed.clear(),
            Some(Ok(Event::InitApply(object))) => listed.extend((watch.convert)(object)),
            Some(Ok(Event::InitDone)) => {
                (watch.apply)(Change::All(std::mem::take(&mut listed)));
                watch.note_synced();
            }
            Some(Ok(Event::Apply(object))) => (watch.convert)(object).map(Change::Put).map_or((), &mut watch.apply),
            Some(Ok(Event::Delete(object))) => (watch.convert)(object).map(Change::Gone).map_or((), &mut watch.apply),
            Some(Err(error)) => return describe(error),
            None => return "the watch ended".into(),
        }
    }
}

fn describe(error: watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => {
            let hint = if super::code(&error) == Some(404) { "; has `offramp install` been applied?" } else { "" };
            format!("{}{hint}", super::explain(&error.into()))
        }
        watcher::Error::WatchError(status) => status.message,
        other => other.to_string(),
    }
}
