//! The order in which a ReplicaSet's own controller would take its pods. That depends on how many of the Deployment's
//! pods share each node, so each node has a line of its own, and a change moves only the pod at its head.

use std::cmp::Reverse;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync as Map;

use super::visits::visit;
use super::{Pod, PodPhase, Time};

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The lowest goes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    is_scheduled: bool,
    progress: u8,
    is_ready: bool,
    cost: i32,
    on_its_node: Reverse<usize>,
    ready_since: Reverse<Option<Time>>,
    restarts: Reverse<Option<u32>>,
    created_at: Reverse<Time>,
    name: Reverse<String>,
}

impl Rank {
    fn of(pod: &Pod, on_its_node: usize) -> Self {
        Self {
            is_scheduled: pod.node.is_some(),
            progress: match pod.phase {
                PodPhase::Pending => 0,
                PodPhase::Unknown => 1,
                _ => 2,
            },
            is_ready: pod.ready,
            cost: pod.annotations.get(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0),
            on_its_node: Reverse(on_its_node),
            ready_since: Reverse(pod.ready_changed_at.filter(|_| pod.ready)),
            restarts: Reverse(pod.containers.iter().filter(|it| !it.init).map(|it| it.restarts).max()),
            created_at: Reverse(pod.created_at),
            name: Reverse(pod.name.clone()),
        }
    }
}

type Line = Map<Rank, Arc<Pod>>;

#[derive(Clone, Default)]
pub struct Lineup {
    /// By node, and then by the UID of the pods' controller. These ranks leave the crowd out.
    lines: Map<Option<String>, Map<String, Line>>,
    /// By controller, the first pod of each of its lines.
    heads: Map<String, Line>,
}

fn controller_of(pod: &Pod) -> &str {
    pod.controller().map_or("", |owner| &owner.uid)
}

/// Changes one line, and keeps none that is empty.
fn edit(lines: &mut Map<String, Line>, controller: &str, change: impl FnOnce(&mut Line)) {
    let mut line = lines.get(controller).cloned().unwrap_or_default();
    change(&mut line);
    if line.is_empty() { _ = lines.remove_mut(controller) } else { lines.insert_mut(controller.into(), line) }
}

fn crowd(lines: &Map<String, Line>) -> usize {
    lines.values().map(Line::size).sum()
}

fn heads(lines: &Map<String, Line>) -> impl Iterator<Item = (&String, Rank, &Arc<Pod>)> {
    let firsts = lines.iter().filter_map(|(controller, line)| Some((controller, line.first()?.1)));
    firsts.map(|(controller, pod)| (controller, Rank::of(pod, crowd(lines)), pod))
}

impl Lineup {
    pub(super) fn add(&mut self, pod: &Arc<Pod>) {
        self.change(pod, |line| line.insert_mut(Rank::of(pod, 0), pod.clone()));
    }

    pub(super) fn remove(&mut self, pod: &Pod) {
        self.change(pod, |line| _ = line.remove_mut(&Rank::of(pod, 0)));
    }

    fn change(&mut self, pod: &Pod, change: impl FnOnce(&mut Line)) {
        if !pod.is_staying() || pod.controller().is_some_and(|owner| !owner.has_replica_sets()) {
            return;
        }
        let mut lines = self.lines.get(&pod.node).cloned().unwrap_or_default();
        for (controller, rank, _) in heads(&lines) {
            edit(&mut self.heads, controller, |heads| _ = heads.remove_mut(&rank));
        }
        edit(&mut lines, controller_of(pod), change);
        for (controller, rank, head) in heads(&lines) {
            edit(&mut self.heads, controller, |heads| heads.insert_mut(rank, head.clone()));
        }
        if lines.is_empty() {
            _ = self.lines.remove_mut(&pod.node)
        } else {
            self.lines.insert_mut(pod.node.clone(), lines)
        }
    }

    pub fn rank(&self, pod: &Pod) -> Rank {
        Rank::of(pod, self.lines.get(&pod.node).map_or(0, crowd))
    }

    /// Some of the controller's pods, in no order, among which are the first `count` that it would take.
    pub fn first(&self, controller: &str, count: usize) -> impl Iterator<Item = &Arc<Pod>> {
        let heads = self.heads.get(controller).into_iter().flat_map(Line::values).take(count);
        let lines = heads.filter_map(|head| self.lines.get(&head.node)?.get(controller_of(head)));
        lines.flat_map(move |line| line.iter().take(count)).map(visit)
    }
}
