//! One review of one pod by a cleanup policy, as a pure state machine. A driver begins by asking, carries out each
//! [`Command`], and reports back with an [`Event`]. The host, `offramp test` and the histories all drive it.

use std::sync::Arc;

use super::model::{Answer, Asker, Millis, Pod, Request, SECOND, Time, Verdict};
use super::plan::{Notice, SOONEST_RETRY, backoff};
use super::text;
use super::worker::Failure;

pub enum Command {
    Ask,
    /// Wait until the rate limits allow a delete.
    WaitForTurn,
    /// Delete the pod as it was judged. If it is guarded, record this request in its Guard in place of that.
    Remove(Arc<Pod>, Request),
    End(Schedule, Option<Notice>),
}

pub enum Event {
    /// None for a pod that cleanup has no business with.
    Answered(Option<(Arc<Pod>, Answer)>),
    HasTurn,
    Deleted,
    Requested,
    Failed(Failure),
}

/// When the policy is asked about the pod again, if nothing changes before.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Schedule {
    pub again_at: Option<Time>,
    /// How many reviews in a row have failed.
    pub failures: u32,
}

#[derive(Default)]
pub struct Review {
    policy: String,
    observes: bool,
    /// How many reviews of the pod have failed just before this one.
    failures: u32,
    eviction_lapse: Millis,
    pod: Arc<Pod>,
    answer: Answer,
    /// When it began to wait for its turn.
    waited_from: Option<Time>,
}

impl Review {
    pub fn new(policy: &str, observes: bool, failures: u32, eviction_lapse: Millis) -> Self {
        Self { policy: policy.into(), observes, failures, eviction_lapse, ..Self::default() }
    }

    pub fn step(&mut self, event: Event, now: Time) -> Command {
        if let Event::Answered(Some((pod, answer))) = &event {
            (self.pod, self.answer) = (pod.clone(), answer.clone());
        }
        let (policy, pod, Answer { verdict, reason, retry_after, .. }) = (&self.policy, &self.pod, &self.answer);
        let (name, as_asked) = (&pod.name, retry_after.map(|after| after.max(SOONEST_RETRY)));
        let end = |pause: Option<Millis>, failures: u32, news: Option<(&'static str, String)>| {
            let about = Some((name.clone(), pod.uid.clone()));
            let notice = news.map(|(kind, message)| Notice { pod: about, warning: failures > 0, kind, message });
            Command::End(Schedule { again_at: pause.map(|pause| now + pause), failures }, notice)
        };
        let failures = self.failures.saturating_add(1);
        let fail = |message| end(Some(backoff(failures)), failures, Some(("PolicyFailed", message)));
        match (event, verdict) {
            (Event::Answered(None), _) => end(None, 0, None),
            (Event::Answered(_), Verdict::Failed) => fail(format!("{policy} failed, so {name} stays: {reason}")),
            (Event::Answered(_), Verdict::Delete) if self.observes => {
                end(as_asked, 0, Some(("WouldDelete", format!("{policy} would delete {name}: {reason}"))))
            }
            (Event::Answered(_), Verdict::Delete) if self.waited_from.is_none() => {
                self.waited_from = Some(now);
                Command::WaitForTurn
            }
            // What the verdict rested on may have changed during the wait.
            (Event::HasTurn, _) if self.waited_from.is_some_and(|from| now.since(from) > SOONEST_RETRY) => Command::Ask,
            (Event::Answered(_) | Event::HasTurn, Verdict::Delete) => {
                let by = text::line(&format!("cleanup policy {policy} ({reason})"), 128);
                Command::Remove(pod.clone(), Request::new(pod, Asker::Cleanup, by, now))
            }
            (Event::Answered(_) | Event::HasTurn, _) => end(as_asked, 0, None),
            (Event::Deleted, _) => end(as_asked, 0, Some(("CleanedUp", format!("{policy} deleted {name}: {reason}")))),
            // The request lapses unless the policy keeps saying so.
            (Event::Requested, _) => end(Asker::Cleanup.repeats_after(self.eviction_lapse), 0, None),
            // The pod had changed, and its next version is on its way.
            (Event::Failed(Failure::Conflict(_)), _) => end(Some(SECOND), 0, None),
            (Event::Failed(why), _) => fail(format!("{policy} cannot delete {name}: {why}")),
        }
    }
}
