//! Deletes pods some time after they finish.

#[cfg(test)]
mod tests;

use offramp_sdk::{Cleanup, Container, ContainerState, Disposal, Phase, Pod, Policy, Result, Span, Termination};
use serde::Deserialize;

/// How long to keep a pod in each final phase. One left out means for ever.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct FinishedPods {
    succeeded_after: Option<Span>,
    failed_after: Option<Span>,
}

impl Policy for FinishedPods {}

impl Cleanup for FinishedPods {
    fn review(&self, pod: &Pod) -> Result<Disposal> {
        let (ending, keep_for) = match (pod.phase, self.succeeded_after, self.failed_after) {
            (Phase::Succeeded, Some(span), _) => ("succeeded", span),
            (Phase::Failed, _, Some(span)) => ("failed", span),
            _ => return Ok(Disposal::Keep),
        };
        let left = keep_for.0.saturating_sub(offramp_sdk::since(finished_at(pod)));
        Ok(if left.is_zero() {
            Disposal::delete(format!("it {ending}, and such pods are kept for {keep_for}"))
        } else {
            Disposal::ask_again(left)
        })
    }
}

/// When the last container ended. Evicted and rejected pods often do not say.
fn finished_at(pod: &Pod) -> u64 {
    let end = |container: &Container| match &container.state {
        // Runtimes write the epoch for a time that they do not know.
        ContainerState::Terminated(run) => run.finished_at.filter(|&time| time > 0),
        _ => None,
    };
    let ends: Option<Vec<u64>> = pod.containers.iter().map(end).collect();
    ends.and_then(|ends| ends.into_iter().max()).unwrap_or_else(|| latest_time_known(pod))
}

fn latest_time_known(pod: &Pod) -> u64 {
    let of_run = |run: &Termination| run.started_at.max(run.finished_at);
    let of_container = |container: &Container| {
        let current = match &container.state {
            ContainerState::Terminated(run) => of_run(run),
            ContainerState::Running(since) => *since,
            ContainerState::Waiting(_) | ContainerState::Unknown => None,
        };
        current.max(container.last_termination.as_ref().and_then(of_run))
    };
    let times = pod.containers.iter().map(of_container).chain([pod.started_at, pod.ready_changed_at]);
    times.flatten().fold(pod.created_at, u64::max)
}

offramp_sdk::export!(FinishedPods: Cleanup);
