//! Kubernetes Events. Each series is one Event that is updated in place, so a long wait stays one line.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::sync::Notify;

use super::{Writer, code_of};
use crate::config::names::{HOST, POLICY_DIGEST};
use crate::domain::model::{MINUTE, Millis, Owner, SECOND, Time};
use crate::domain::text;
use crate::support::sync::{lock, now, sleep_until};

const MAX_MESSAGE: usize = 1024;
/// For each namespace. Past this the oldest are dropped.
const MAX_PENDING: usize = 5000;
/// The same words are not written again sooner.
const QUIET: Millis = 10 * MINUTE;
/// Most departures are over sooner, and need no more than the event of their delete.
const WAIT_IS_NEWS: Millis = 2 * SECOND;
const MAX_REMEMBERED: usize = 2000;
/// Events wait while deletes follow one another this closely, so that the API server takes the deletes first.
const BURST_GAP: Millis = 100;
const LONGEST_BURST: Millis = 5 * SECOND;

#[derive(Clone)]
pub struct Report {
    pub about: ObjectReference,
    /// Tells this series from others of its kind about the same object.
    pub series: String,
    pub warning: bool,
    pub kind: &'static str,
    pub message: String,
    /// Each policy that had a say, as `name=sha256:…`.
    pub digests: String,
}

pub fn reference(api_version: &str, kind: &str, namespace: &str, name: &str, uid: &str) -> ObjectReference {
    let [api_version, kind, namespace, name, uid] =
        [api_version, kind, namespace, name, uid].map(|text| Some(text.into()));
    ObjectReference { api_version, kind, namespace, name, uid, ..Default::default() }
}

pub fn reference_to(namespace: &str, Owner { api_version, kind, name, uid, .. }: &Owner) -> ObjectReference {
    reference(api_version, kind, namespace, name, uid)
}

/// One namespace's events, so that a noisy namespace delays only its own.
#[derive(Default)]
pub struct Events {
    pending: Mutex<VecDeque<(String, Report)>>,
    /// Earliest first.
    later: Mutex<VecDeque<Later>>,
    arrived: Notify,
    /// When the first and the latest delete of a burst were made. A burst lasts until its events have been written.
    burst: Mutex<Option<(Time, Time)>>,
}

struct Later {
    due: Time,
    /// The UID of the pod that it tells of.
    pod: String,
    report: Report,
}

struct Sent {
    message: String,
    count: i32,
    at: Time,
}

impl Events {
    pub fn publish(&self, mut report: Report) {
        report.message = text::line(&report.message, MAX_MESSAGE);
        let object = report.about.name.as_deref().unwrap_or(HOST);
        let series = crate::config::policy::digest(
            format!("{:?}/{}/{}", report.about.uid, report.kind, report.series).as_bytes(),
        );
        let stem = object[..object.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        let name = format!("{stem}.{}", &series[series.len() - 16..]);
        let mut pending = lock(&self.pending);
        pending.retain(|(queued, _)| *queued != name);
        if pending.len() >= MAX_PENDING {
            pending.pop_front();
        }
        pending.push_back((name, report));
        self.arrived.notify_one();
    }

    /// For news of a pod's wait, which is published only if the pod is still there in a while.
    pub fn publish_later(&self, pod: &str, report: Report) {
        let mut later = lock(&self.later);
        if later.len() >= MAX_PENDING {
            later.pop_front();
        }
        later.push_back(Later { due: now() + WAIT_IS_NEWS, pod: pod.into(), report });
        self.arrived.notify_one();
    }

    pub fn withdraw(&self, pod: &str) {
        lock(&self.later).retain(|later| later.pod != pod);
    }

    /// Publishes the news of a pod's wait now, so that it does not follow the news of what came after.
    pub fn hasten(&self, pod: &str) {
        lock(&self.later).iter().filter(|later| later.pod == pod).for_each(|later| self.publish(later.report.clone()));
        self.withdraw(pod);
    }

    /// Returns when the next is due.
    fn publish_due(&self) -> Option<Time> {
        let mut later = lock(&self.later);
        while let Some(due) = later.pop_front_if(|later| later.due <= now()) {
            self.publish(due.report);
        }
        later.front().map(|later| later.due)
    }

    /// Notes that a cleanup policy has just deleted a pod.
    pub fn yield_to_deletes(&self) {
        lock(&self.burst).get_or_insert((now(), now())).1 = now();
    }

    fn held_until(&self) -> Option<Time> {
        let (first, latest) = (*lock(&self.burst))?;
        Some((latest + BURST_GAP).min(first + LONGEST_BURST)).filter(|until| now() < *until)
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.later).is_empty() && lock(&self.pending).is_empty()
    }

    /// Runs for ever.
    pub async fn deliver(&self, writer: Arc<Writer>, namespace: &str) {
        let mut sent: HashMap<String, Sent> = HashMap::new();
        loop {
            let next_due = self.publish_due();
            let Some((name, report)) = lock(&self.pending).front().cloned() else {
                *lock(&self.burst) = None;
                tokio::select! {
                    () = self.arrived.notified() => {}
                    () = sleep_until(next_due) => {}
                }
                continue;
            };
            if let Some(until) = self.held_until() {
                sleep_until(Some(until)).await;
                continue;
            }
            let last = sent.get(&name);
            if !last.is_some_and(|last| last.message == report.message && now().since(last.at) < QUIET) {
                let count = last.map_or(1, |last| last.count.saturating_add(1));
                if let Err(error) = write(&writer, &name, &report, count).await {
                    tracing::debug!(namespace, "cannot write an event: {}", super::explain(&error));
                    if code_of(&error).is_none_or(|code| code == 429 || code >= 500) {
                        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                        continue;
                    }
                }
                if sent.len() >= MAX_REMEMBERED {
                    sent.clear();
                }
                sent.insert(name.clone(), Sent { message: report.message.clone(), count, at: now() });
            }
            lock(&self.pending).pop_front_if(|(queued, newest)| *queued == name && newest.message == report.message);
        }
    }
}

/// An Event that has just happened for the first time, and has no name yet.
pub fn new_event(about: ObjectReference, warning: bool, kind: &str, message: &str, source: &str) -> Event {
    let stamp = Some(meta::Time(now().into()));
    Event {
        involved_object: about,
        type_: Some(if warning { "Warning" } else { "Normal" }.into()),
        reason: Some(kind.into()),
        message: Some(message.into()),
        count: Some(1),
        first_timestamp: stamp.clone(),
        last_timestamp: stamp,
        source: Some(EventSource { component: Some(source.into()), host: None }),
        reporting_component: Some(source.into()),
        ..Event::default()
    }
}

async fn write(writer: &Writer, name: &str, report: &Report, count: i32) -> Result<()> {
    // That is where Kubernetes keeps the events of a node.
    let api = Api::<Event>::namespaced(writer.client.clone(), report.about.namespace.as_deref().unwrap_or("default"));
    let mut event = new_event(report.about.clone(), report.warning, report.kind, &report.message, HOST);
    event.count = Some(count);
    event.metadata.name = Some(name.into());
    event.metadata.annotations = Some([(POLICY_DIGEST.into(), report.digests.clone())].into());
    let patch = Patch::Merge(json!({
        "metadata": {"annotations": event.metadata.annotations}, "message": report.message, "count": count, "lastTimestamp": event.last_timestamp,
    }));
    let create = async || writer.write(api.create(&PostParams::default(), &event)).await.map(drop);
    let update = async || writer.write(api.patch(name, &PatchParams::default(), &patch)).await.map(drop);
    // The Event may have expired, or an earlier leader may have written it.
    match if count == 1 { create().await } else { update().await } {
        Err(error) if super::is_stale(&error) && count == 1 => update().await,
        Err(error) if super::is_stale(&error) => create().await,
        written => written,
    }
}
