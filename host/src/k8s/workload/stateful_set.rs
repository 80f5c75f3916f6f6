//! A StatefulSet, which says itself which pods are its own. One that is deleted with `--cascade=orphan` leaves its pods
//! running with no controller, until a new set of the same name adopts them.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{Api, Client};

use super::{Lookup, Parts};
use crate::domain::model::{Kind, Owner, Pod, Set, split_ordinal};
use crate::k8s::{Guard, convert, live, timed};

pub async fn read(client: &Client, namespace: &str, owner: &Owner, lookup: &Lookup) -> Result<Parts> {
    // A set's selector never changes, so the one that is known lets both be read at once.
    let known = lookup.set_selector.as_slice();
    let (set, mut pods) =
        tokio::try_join!(live::set(client, namespace, &owner.name), live::matching_pods(client, namespace, known))?;
    let selectors = set.as_ref().map_or(&lookup.selectors[..], |set| std::slice::from_ref(&set.selector));
    if selectors != known {
        pods = live::matching_pods(client, namespace, selectors).await?;
    }
    Ok(parts(owner, set.map(Arc::new), pods))
}

/// The set as it is now, unless it is not the one that is known.
pub async fn read_again(client: &Client, namespace: &str, known: &Set) -> Result<Option<Kind>> {
    let set = live::set(client, namespace, &known.name).await?.filter(|set| set.uid == known.uid);
    Ok(set.map(|set| Kind::StatefulSet(set.into())))
}

/// Picks the workload's own out of `pods`. With no set, those are the pods that it has left behind.
pub fn parts(owner: &Owner, set: Option<Arc<Set>>, pods: impl IntoIterator<Item = Arc<Pod>>) -> Parts {
    let owner = set.as_ref().map_or_else(|| owner.clone(), |set| set.owner());
    let own = |pod: Arc<Pod>| match pod.controller() {
        Some(controller) => (set.is_some() && controller.uid == owner.uid).then_some(pod),
        None => {
            let ordinal = orphans_ordinal(&owner, &pod)?;
            let will_adopt = set.as_ref().is_none_or(|set| set.selector.matches(&pod.labels));
            will_adopt.then(|| Arc::new(Pod { ordinal: Some(ordinal), ..Pod::clone(&pod) }))
        }
    };
    let pods = pods.into_iter().filter_map(own).collect();
    Parts { owner, kind: set.map_or(Kind::Other, Kind::StatefulSet), pods }
}

fn orphans_ordinal(owner: &Owner, pod: &Pod) -> Option<u32> {
    split_ordinal(&pod.name).filter(|(set, _)| *set == owner.name).map(|(_, ordinal)| ordinal)
}

pub async fn all(client: &Client, namespace: &str) -> Result<Vec<Arc<Set>>> {
    let sets = timed(Api::<StatefulSet>::namespaced(client.clone(), namespace).list(&Default::default())).await?;
    Ok(sets.into_iter().map(|set| Arc::new(convert::set(set))).collect())
}

pub fn covers(guard: &Guard, pod: &str) -> bool {
    split_ordinal(pod).is_some_and(|(set, _)| set == guard.target.name)
}
