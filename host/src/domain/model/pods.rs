//! A workload's pods, indexed so that a plan costs as much as the pods in flight, and not as the workload. Copies share
//! their memory, so each view takes one for nothing while the watch goes on changing the cache's.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::{Bound, Range};
use std::sync::Arc;

use itertools::Itertools;
use rpds::RedBlackTreeMapSync as Map;

use super::lineup::Lineup;
use super::visits::visit;
use super::*;

/// The pods are in order of ordinal, and then of name.
type Place = (Option<u32>, Arc<str>);
type InOrder = Map<Place, Arc<Pod>>;

/// Pods are alike if they have one controller, and differ in no label but those that name a StatefulSet's pod.
type Likeness = (Option<String>, Labels);
const OWN_LABELS: [&str; 2] = [POD_NAME_LABEL, POD_INDEX_LABEL];

#[derive(Clone, Default)]
pub struct Pods {
    all: InOrder,
    by_uid: Map<String, Arc<Pod>>,
    unusual: InOrder,
    /// By when each was made or its readiness changed, whichever is later.
    by_time: Map<(Time, Arc<str>), Arc<Pod>>,
    alike: Map<Likeness, InOrder>,
    ordinals: OrdinalSet,
    lineup: Lineup,
    shape: u64,
    contents: u64,
}

fn places(ordinals: Range<u32>) -> Range<Place> {
    (Some(ordinals.start), Arc::default())..(Some(ordinals.end.max(ordinals.start)), Arc::default())
}

fn likeness(pod: &Pod) -> Likeness {
    let mut labels = pod.labels.clone();
    labels.retain(|key, _| !OWN_LABELS.contains(&key.as_str()));
    (pod.controller().map(|owner| owner.uid.clone()), labels)
}

fn latest_change(pod: &Pod) -> Time {
    pod.created_at.max(pod.ready_changed_at.unwrap_or_default())
}

fn shape_of(pod: &Pod) -> u64 {
    digest((&pod.uid, pod.ready, pod.terminating, pod.phase))
}

/// Whether it is simply serving, as nearly all the pods of a large workload are.
fn is_usual(pod: &Pod) -> bool {
    (pod.ready && pod.ready_changed_at.is_some() && pod.phase == PodPhase::Running)
        && (!pod.terminating && pod.ends_at.is_none())
        && ![RELEASED, EXPEDITED, PREPARED, WOKEN].iter().any(|key| pod.annotations.contains_key(*key))
        && !pod.labels.contains_key(DETACHED)
        && pod.controller().is_none_or(|owner| !owner.is_replica_set() || is_named_after(owner, &pod.name))
}

impl Pods {
    /// It takes the place of any pod of its name.
    pub fn put(&mut self, pod: Arc<Pod>) {
        self.remove(&pod.name);
        let place: Place = (pod.ordinal, pod.name.as_str().into());
        self.by_uid.insert_mut(pod.uid.clone(), pod.clone());
        self.by_time.insert_mut((latest_change(&pod), place.1.clone()), pod.clone());
        if !is_usual(&pod) {
            self.unusual.insert_mut(place.clone(), pod.clone());
        }
        let likeness = likeness(&pod);
        match self.alike.get_mut(&likeness) {
            Some(alike) => alike.insert_mut(place.clone(), pod.clone()),
            None => self.alike.insert_mut(likeness, [(place.clone(), pod.clone())].into_iter().collect()),
        }
        pod.ordinal.into_iter().for_each(|ordinal| self.ordinals.insert(ordinal));
        self.lineup.add(&pod);
        (self.shape, self.contents) = (self.shape ^ shape_of(&pod), self.contents ^ pod.digest());
        self.all.insert_mut(place, pod);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(pod) = self.get(name).cloned() else { return };
        let (place, likeness): (Place, _) = ((pod.ordinal, name.into()), likeness(&pod));
        self.all.remove_mut(&place);
        self.by_uid.remove_mut(&pod.uid);
        self.by_time.remove_mut(&(latest_change(&pod), place.1.clone()));
        self.unusual.remove_mut(&place);
        if self.alike.get_mut(&likeness).is_some_and(|alike| alike.remove_mut(&place) && alike.is_empty()) {
            self.alike.remove_mut(&likeness);
        }
        pod.ordinal.into_iter().for_each(|ordinal| self.ordinals.remove(ordinal));
        self.lineup.remove(&pod);
        (self.shape, self.contents) = (self.shape ^ shape_of(&pod), self.contents ^ pod.digest());
    }

    pub fn len(&self) -> usize {
        self.all.size()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// By ordinal and then by name, as are the others that say nothing else.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Pod>> {
        self.all.iter().map(visit)
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Pod>> {
        let in_its_place = split_ordinal(name).and_then(|(_, ordinal)| self.at(ordinal)).filter(|it| it.name == name);
        in_its_place.or_else(|| self.all.get(&(None, name.into())))
    }

    pub fn at(&self, ordinal: u32) -> Option<&Arc<Pod>> {
        self.between(Included((Some(ordinal), Arc::default())), Unbounded)
            .next()
            .filter(|it| it.ordinal == Some(ordinal))
    }

    pub fn by_uid(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.by_uid.get(uid)
    }

    fn between(&self, from: Bound<Place>, to: Bound<Place>) -> impl DoubleEndedIterator<Item = &Arc<Pod>> {
        self.all.range((from, to)).map(visit)
    }

    /// Those that have an ordinal, and not one of these.
    pub fn outside(&self, ordinals: Range<u32>) -> impl DoubleEndedIterator<Item = &Arc<Pod>> {
        let (lowest, Range { start, end }) = ((Some(0), Arc::default()), places(ordinals));
        self.between(Included(lowest), Excluded(start)).chain(self.between(Included(end), Unbounded))
    }

    /// Every pod that is not simply serving, or that a person or the host has marked.
    pub fn unusual(&self) -> impl DoubleEndedIterator<Item = &Arc<Pod>> {
        self.unusual.iter().map(visit)
    }

    /// Those that were made then or later, or whose readiness has changed since, in that order.
    pub fn changed_since(&self, time: Time) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_time.range((time, Arc::default())..).map(visit)
    }

    /// One of each lot of pods that are alike.
    pub fn samples(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.alike.values().filter_map(|alike| alike.first().map(visit))
    }

    /// Highest first, the lots whose sample passes the test. If there are `ordinals`, only the pods that have them.
    pub fn alike_to(
        &self,
        ordinals: Option<Range<u32>>,
        test: impl Fn(&Pod) -> bool,
    ) -> impl Iterator<Item = &Arc<Pod>> {
        let within = |Range { start, end }| (Included(start), Excluded(end));
        let bounds = ordinals.map(places).map_or((Unbounded, Unbounded), within);
        let lots = self.alike.values().filter(|alike| alike.first().map(visit).is_some_and(|pod| test(pod)));
        lots.map(|alike| alike.range(bounds.clone()).rev()).kmerge_by(|a, b| a.0 > b.0).map(visit)
    }

    pub fn any_matches(&self, selector: &Selector) -> bool {
        let matches = |pod: &Arc<Pod>| selector.matches(&pod.labels);
        if selector.names_a_pod() { self.iter().any(matches) } else { self.samples().any(matches) }
    }

    /// How many of them the controller with this UID has, leaving out those that are on their way out.
    pub fn staying_under(&self, controller: &str) -> usize {
        let lots = self.alike.iter().filter(|((owner, _), _)| owner.as_deref() == Some(controller));
        let is_going = |pod: &&Arc<Pod>| !pod.is_staying() && pod.controller().is_some_and(|it| it.uid == controller);
        lots.map(|(_, alike)| alike.size()).sum::<usize>() - self.unusual().filter(is_going).count()
    }

    pub fn ordinals(&self) -> &OrdinalSet {
        &self.ordinals
    }

    pub fn lineup(&self) -> &Lineup {
        &self.lineup
    }

    /// A digest of who is there and who is up.
    pub fn shape(&self) -> u64 {
        self.shape
    }

    /// A digest of all that is known of them.
    pub fn contents(&self) -> u64 {
        self.contents
    }
}

impl FromIterator<Arc<Pod>> for Pods {
    fn from_iter<T: IntoIterator<Item = Arc<Pod>>>(pods: T) -> Self {
        let mut all = Self::default();
        pods.into_iter().for_each(|pod| all.put(pod));
        all
    }
}

impl std::fmt::Debug for Pods {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Puts pods in the order that [`Pods`] has, each of them once.
pub fn in_order<'a>(pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> Vec<&'a Arc<Pod>> {
    pods.into_iter().sorted_by_key(|pod| (pod.ordinal, &pod.name)).dedup_by(|a, b| a.name == b.name).collect()
}
