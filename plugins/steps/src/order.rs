//! Chooses the next pod of a rollout, or of a Deployment's scale-down.

use std::collections::BTreeMap;

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Cause, Choice, Context, Error, Order, Pod, Result, Wait, Workload};

use crate::action::Call;
use crate::facts;
use crate::settings::{Ranking, Steps};

struct Rank {
    is_last: bool,
    number: f64,
}

impl Order for Steps {
    fn next(&self, workload: &Workload, candidates: &[String]) -> Result<Choice> {
        // The host puts last the pod that Kubernetes would take first.
        let by_name: BTreeMap<&String, &Pod> = workload.pods.iter().map(|pod| (&pod.name, pod)).collect();
        let pods: Vec<&Pod> = candidates.iter().rev().filter_map(|name| by_name.get(name).copied()).collect();
        let usual = Choice::Pod(pods.first().context("no pod is due")?.name.clone());
        let Some(ranking) = &*self.order else { return Ok(usual) };
        let (mut best, mut unknown): (Option<(f64, &Pod)>, _) = (None, None);
        for pod in pods {
            match self.rank(ranking, pod, workload) {
                Ok(Rank { is_last: true, .. }) => {}
                Ok(_) if ranking.lowest.is_none() => return Ok(Choice::Pod(pod.name.clone())),
                Ok(Rank { number, .. }) => best = best.filter(|(least, _)| *least <= number).or(Some((number, pod))),
                Err(hold) => unknown = unknown.or(Some(about(pod, hold))),
            }
        }
        match (best, unknown, workload.in_flight.iter().find(|name| !candidates.contains(name))) {
            (Some((_, pod)), ..) => Ok(Choice::Pod(pod.name.clone())),
            (None, Some(hold), _) => hold.choice(),
            (None, None, Some(other)) => Ok(Choice::wait(format!("the pods that go last are waiting for {other}"))),
            (None, None, None) => Ok(usual),
        }
    }
}

impl Steps {
    fn rank(&self, ranking: &Ranking, pod: &Pod, workload: &Workload) -> Step<Rank> {
        let mut scope = self.values.bind(facts::of_member(pod, workload), self.values.read(pod, &Default::default())?);
        if let Some(action) = ranking.actions().next() {
            let (timeout, readers) = (*ranking.timeout, ranking.last.iter().chain(&*ranking.lowest).collect());
            scope = action.send(&Call { policy: self, pod, cause: Cause::Rollout.name(), timeout, readers }, scope)?;
        }
        let is_last = ranking.last.as_ref().map_or(Ok(false), |last| last.holds(&scope))?;
        let number = ranking.lowest.as_ref().map_or(Ok(0.0), |lowest| lowest.number(&scope))?;
        Ok(Rank { is_last, number })
    }
}

fn about(pod: &Pod, hold: Hold) -> Hold {
    match hold {
        Hold::Wait(wait) => Wait { reason: format!("order: {}", wait.reason), ..wait }.into(),
        Hold::Failed(error) => Error::new(format_args!("order, for {}: {error}", pod.name)).into(),
        other => other,
    }
}
