//! The steps of the proof on the real node.

use offramp_testbed::Bed;
use offramp_testbed::proof::{Proof, Writes};

use crate::machine::addresses;

/// A rollout, an eviction and a scale-down, while `write` stores a key through each pod's address in turn.
pub fn run(bed: &Bed, set: &str, evicted: &str, replicas: u32, write: fn(&str, u32) -> bool) -> Writes {
    let (proof, mut pods) = (Proof::of(bed, &[set]), addresses(bed));
    let through_a_pod = move |key: u32| {
        let acknowledged = pods.get(key as usize % pods.len().max(1)).is_some_and(|(_, ip)| write(ip, key));
        if !acknowledged {
            pods = addresses(bed);
        }
        acknowledged
    };
    proof.while_writing(through_a_pod, || {
        proof.roll_out();
        proof.evict(evicted);
        if bed.get("guards", set).is_none() {
            proof.allow_trouble();
        }
        proof.scale_down(set, replicas);
    })
}
