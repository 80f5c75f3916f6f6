//! The same set under the same edits, with no Offramp. Its pods are healthy and quick, so it removes all that plain
//! Kubernetes ever would, and Offramp may remove no more.

use crate::cluster::Cluster;
use crate::domain::model::*;

pub struct Plain(Cluster);

impl Plain {
    pub fn new(set: Set) -> Self {
        let mut plain = Self(Cluster::new(set, Pod::default(), Time(0)));
        plain.edit(|_| {});
        plain
    }

    /// Lets Kubernetes carry out a user's edit, and returns the ordinals whose claims it deleted.
    pub fn edit(&mut self, edit: impl FnOnce(&mut Cluster)) -> Vec<u32> {
        let (cluster, mut collected) = (&mut self.0, Vec::new());
        edit(cluster);
        loop {
            match cluster.pods.iter().find(|pod| pod.terminating || !pod.ready).cloned() {
                Some(pod) if pod.terminating => cluster.remove(&pod.name),
                Some(pod) => cluster.run(&pod.name, true),
                None => match cluster.collect() {
                    Some(claim) => collected.push(claim.ordinal),
                    None if cluster.reconcile().is_some() => {}
                    None => return collected,
                },
            }
        }
    }

    /// Whether it would still be running this pod, or has moved its ordinal on to another template.
    pub fn keeps(&self, pod: &Pod) -> bool {
        self.0.pod(&pod.name).is_some() && !self.0.set.is_outdated(pod)
    }
}
