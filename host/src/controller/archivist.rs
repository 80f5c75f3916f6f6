//! Writes one namespace's Histories, a batch at a time and apart from the workers, so that no departure waits for it.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;

use crate::config::names::guard_name;
use crate::domain::model::{MAX_ARCHIVED, Owner, PastDeparture};
use crate::domain::text;
use crate::k8s::{History, Writer, code_of, explain};
use crate::support::sync::lock;

/// Pods tend to go together, as when their node is lost.
const GATHERS_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Archivist {
    /// By the name of the History. An entry stays until it has been written.
    pending: Mutex<BTreeMap<String, (Owner, Vec<PastDeparture>)>>,
    arrived: Notify,
}

impl Archivist {
    pub fn add(&self, owner: &Owner, departures: impl IntoIterator<Item = PastDeparture>) {
        let mut pending = lock(&self.pending);
        let (target, queued) = pending.entry(guard_name(owner)).or_default();
        *target = owner.clone();
        queued.extend(departures);
        queued.drain(..queued.len().saturating_sub(2 * MAX_ARCHIVED));
        self.arrived.notify_one();
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.pending).is_empty()
    }

    /// Runs for ever.
    pub async fn deliver(&self, writer: &Writer, namespace: &str) {
        loop {
            self.arrived.notified().await;
            tokio::time::sleep(GATHERS_FOR).await;
            let batches = lock(&self.pending).clone();
            for (name, (owner, written)) in batches {
                if write(writer, namespace, &owner, &written).await.is_err() {
                    self.arrived.notify_one();
                    continue;
                }
                let mut pending = lock(&self.pending);
                pending.get_mut(&name).into_iter().for_each(|(_, queued)| queued.retain(|it| !written.contains(it)));
                pending.retain(|_, (_, queued)| !queued.is_empty());
            }
        }
    }
}

/// Fails only if another try may succeed.
pub async fn write(writer: &Writer, namespace: &str, owner: &Owner, departures: &[PastDeparture]) -> Result<()> {
    match History::add(writer, namespace, owner, departures).await {
        Err(error) if code_of(&error).is_some_and(|code| (400..500).contains(&code) && ![409, 429].contains(&code)) => {
            let why = text::reason(explain(&error));
            tracing::warn!(namespace, "cannot keep the history of {} {}: {why}", owner.kind, owner.name);
            Ok(())
        }
        written => written,
    }
}
