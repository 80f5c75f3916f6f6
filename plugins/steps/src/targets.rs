//! Chooses the other pods that a step calls.

use offramp_sdk::holding::{self, Hold};
use offramp_sdk::{Departure, Error, Phase, Pod, Wait, pods};

use crate::action::unanswered;
use crate::expression::{Expression, Scope};
use crate::facts;
use crate::settings::Step;

/// A pod to call, and the scope in which it is `peer`.
pub type Target<'a> = (Pod, Scope<'a>);

/// `own` is the pod that the list is about.
pub fn others<'a>(
    step: &Step,
    departure: &'a Departure,
    own: &Pod,
    scope: &Scope<'a>,
) -> holding::Step<Vec<Target<'a>>> {
    let workload = &departure.workload;
    let mut pods = match &*step.companion {
        Some(name) => pods::companions(name).map_err(|error| unanswered(&format!("listing {name}"), &error))?,
        None => departure.peers().cloned().collect(),
    };
    pods.retain(|pod| pod.uid != own.uid && !pod.terminating && !matches!(pod.phase, Phase::Succeeded | Phase::Failed));
    let stays = |pod: &Pod| step.companion.is_some() || workload.keeps(pod);
    let target = |pod: Pod| {
        let scope = facts::with_peer(scope.clone(), pod.clone(), stays(&pod), workload);
        (pod, scope)
    };
    let Some(wanted) = &*step.peers else {
        pods.retain(|pod| pod.ready && stays(pod));
        pods.sort_by_key(|pod| workload.in_flight.contains(&pod.name));
        return any_one(step, pods.into_iter().map(target)).map(|one| vec![one]);
    };
    // A selector that is wrong must not pass for companions that all agree.
    if let (Some(name), []) = (&*step.companion, pods.as_slice()) {
        return Err(Wait::new(format!("allow.companions.{name} selects no pod that is running")).into());
    }
    let matching = |target: Target<'a>| wanted.holds(&target.1).map(|holds| holds.then_some(target)).transpose();
    Ok(pods.into_iter().map(target).filter_map(matching).collect::<Result<_, Error>>()?)
}

fn any_one<'a>(step: &Step, targets: impl Iterator<Item = Target<'a>>) -> holding::Step<Target<'a>> {
    let mut failure = None;
    for (pod, scope) in targets {
        match step.peer.as_ref().map_or(Ok(true), |wanted| wanted.holds(&scope)) {
            Ok(true) => return Ok((pod, scope)),
            Ok(false) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    let who = match &*step.companion {
        Some(name) => format!("a pod of {name} that is ready"),
        None => "a peer that is ready and stays".into(),
    };
    let has = |wanted: &Expression| format!(", and has {wanted}");
    let wanted = step.peer.as_ref().filter(|it| it.source() != "true").map(has).unwrap_or_default();
    Err(failure.map_or(Wait::new(format!("waiting for {who}{wanted}")).into(), Hold::from))
}
