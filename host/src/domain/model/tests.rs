//! The indexes against the slow way of finding the same.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::*;

fn random_pod(random: &mut fastrand::Rng, of_set: bool) -> Pod {
    let (number, revision) = (random.u32(..30), random.u8(..3).to_string());
    let owner =
        if of_set { Owner::of_apps("StatefulSet", "db", "0") } else { Owner::of_apps("ReplicaSet", "db", &revision) };
    Pod {
        name: format!("db-{number}"),
        uid: random.u64(..).to_string(),
        ordinal: of_set.then_some(number),
        labels: [(REVISION_LABEL.into(), revision), (POD_INDEX_LABEL.into(), number.to_string())].into(),
        owners: vec![owner],
        phase: PodPhase::Running,
        ready: true,
        ready_changed_at: Some(Time(random.u64(..1000))),
        terminating: random.u8(..10) == 0,
        node: Some(random.u8(..5).to_string()),
        ..Pod::default()
    }
}

fn names<'a>(pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> Vec<&'a str> {
    pods.into_iter().map(|pod| pod.name.as_str()).collect()
}

#[test]
fn after_any_changes_each_index_has_what_a_search_would_find() {
    for seed in 0..40 {
        let (mut random, mut pods, mut plain) = (fastrand::Rng::with_seed(seed), Pods::default(), BTreeMap::new());
        for _ in 0..100 {
            let pod = Arc::new(random_pod(&mut random, seed % 2 == 0));
            if random.u8(..4) == 0 {
                pods.remove(&pod.name);
                plain.remove(&pod.name);
            } else {
                pods.put(pod.clone());
                plain.insert(pod.name.clone(), pod);
            }
            compare(&pods, &in_order(plain.values()));
        }
    }
}

fn compare(pods: &Pods, all: &[&Arc<Pod>]) {
    let those = |test: &dyn Fn(&Pod) -> bool| names(all.iter().copied().filter(|pod| test(pod)));
    let afresh: Pods = all.iter().copied().cloned().collect();
    assert_eq!(
        (pods.shape(), pods.contents(), pods.ordinals()),
        (afresh.shape(), afresh.contents(), afresh.ordinals())
    );
    assert_eq!(names(pods.iter()), those(&|_| true));
    assert!(all.iter().all(|pod| pods.get(&pod.name) == Some(pod) && pods.by_uid(&pod.uid) == Some(pod)));
    assert_eq!(names(pods.unusual()), those(&|pod| pod.terminating || pod.ordinal.is_none()));
    assert_eq!(names(pods.outside(5..20)), those(&|pod| pod.ordinal.is_some_and(|n| !(5..20).contains(&n))));
    assert_eq!(names(in_order(pods.changed_since(Time(500)))), those(&|pod| pod.ready_changed_at >= Some(Time(500))));
    let is_old = |pod: &Pod| pod.revision() != Some("2");
    assert_eq!(names(pods.alike_to(None, is_old)), those(&is_old).into_iter().rev().collect_vec());
    let is_own = |pod: &Pod| pod.is_staying() && pod.owners[0].uid == "1";
    assert_eq!(pods.staying_under("1"), those(&is_own).len());

    let crowd = |pod: &Pod| all.iter().filter(|other| other.is_staying() && other.node == pod.node).count();
    let own = all.iter().copied().filter(|pod| is_own(pod));
    let expected = own.sorted_by_key(|pod| Reverse((crowd(pod), pod.ready_changed_at, &pod.name)));
    let found = pods.lineup().first("1", 3).sorted_by_key(|pod| pods.lineup().rank(pod));
    assert_eq!(names(found.take(3)), names(expected.take(3)));
}
