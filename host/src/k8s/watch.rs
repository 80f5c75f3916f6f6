//! Watches that say when they are behind.

use std::fmt::Debug;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch::Sender;

use crate::support::sync::lock;

/// Whole objects are held only a page at a time.
const PAGE: u32 = 100;
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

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
    mut apply: A,
) -> impl Future<Output = ()> + use<K, T, C, A>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    C: Fn(K) -> Option<T>,
    A: FnMut(Change<T>),
{
    let (what, health, mut stale) = (what.to_string(), health.clone(), Some(health.mark_stale()));
    let config = if config.page_size == Config::default().page_size { config.page_size(PAGE) } else { config };
    async move {
        let mut failures = 0;
        loop {
            // A watch that resumes by itself gives no sign of it, so each error starts a new one.
            let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
            let mut listed = Vec::new();
            let mut synced_at = None;
            let error = loop {
                match events.next().await {
                    Some(Ok(Event::Init)) => listed.clear(),
                    Some(Ok(Event::InitApply(object))) => listed.extend(convert(object)),
                    Some(Ok(Event::InitDone)) => {
                        apply(Change::All(std::mem::take(&mut listed)));
                        if stale.take().is_some() && failures > 0 {
                            tracing::info!("watching {what} again");
                        }
                        synced_at = Some(tokio::time::Instant::now());
                    }
                    Some(Ok(Event::Apply(object))) => convert(object).into_iter().for_each(|it| apply(Change::Put(it))),
                    Some(Ok(Event::Delete(object))) => {
                        convert(object).into_iter().for_each(|it| apply(Change::Gone(it)))
                    }
                    Some(Err(error)) => break describe(error),
                    None => break "the watch ended".into(),
                }
            };
            stale.get_or_insert_with(|| health.mark_stale());
            failures = if synced_at.is_some_and(|at| at.elapsed() > LONGEST_PAUSE) { 1 } else { failures + 1u32 };
            if failures.is_power_of_two() {
                tracing::warn!("degraded: cannot watch {what}: {}", crate::domain::text::reason(error));
            }
            tokio::time::sleep(Duration::from_millis(125 << failures.min(6)).min(LONGEST_PAUSE)).await;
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
