//! How long whole rollouts, drains and scale-downs take, for an app that agrees at once.

use std::time::Duration;

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, deployment};
use offramp_testbed::{Bed, Setup};
use serde_json::json;

use crate::load::{bed, in_parallel};
use crate::measure::{closely, median, patiently, processor_seconds, report, seconds, settle, sized, target};
use crate::peers::Peers;
use crate::workload::{Kind, all_are_labelled, installed, protect};

fn compare(what: &str, rounds: Vec<[f64; 2]>, most: f64) -> f64 {
    let own = report(what, median(rounds.iter().map(|round| round[0])), "s");
    let bare = report("the same, unguarded", median(rounds.iter().map(|round| round[1])), "s");
    target(format!("{:.2} times as long, of {most}", own / bare), own <= bare * most);
    own
}

pub fn rollout(peers: &Peers) {
    let (bed, pods) = (installed(), sized(30, 2));
    let beds = [&bed, &bed.neighbour()];
    let apps = beds.map(|bed| Kind::StatefulSet.deploy(bed, "db", pods));
    protect(&bed, "", 1);
    let roll = |round| beds.map(|bed| Kind::StatefulSet.roll(bed, "db", round));
    let own =
        compare(&format!("a rollout of {pods} pods that start at once"), (0..sized(5, 1)).map(roll).collect(), 1.15);
    if let Some(time) = under_rollout_operator(peers, beds[1], pods) {
        target("half of rollout-operator's time", own * 2.0 <= report("under rollout-operator", time, "s"));
    }
    apps.iter().for_each(|app| app.lock().start_up = Duration::from_secs(1));
    compare(&format!("a rollout of {pods} pods that start in 1 s"), vec![roll(5)], 1.15);
}

fn under_rollout_operator(peers: &Peers, bed: &Bed, pods: usize) -> Option<f64> {
    let _operator = peers.start_rollout_operator(bed)?;
    let mut set = Set::new("peer", pods as u32).parallel().spec("updateStrategy", json!({"type": "OnDelete"})).0;
    // It finds a set by the first label, and the set's pods by the second.
    set["metadata"]["labels"]["rollout-group"] = "peer".into();
    set["spec"]["template"]["metadata"]["labels"]["name"] = "peer".into();
    bed.serve("peer", Drain::new());
    bed.create("statefulsets", &set);
    patiently("its pods are ready", || Kind::StatefulSet.has_settled(bed, "peer"));
    Some(median((0..3).map(|round| Kind::StatefulSet.roll(bed, "peer", round))))
}

/// A Deployment with the default strategy under the recipe `wait`, whose old pods wait side by side.
pub fn waiting() {
    let (bed, time) = (installed(), sized(60, 1));
    bed.serve("web", Drain::new());
    bed.create("deployments", &deployment("web", 1, json!({})));
    bed.kubectl("expose deployment web --port 80").ok();
    let policy = "module: bundled:wait\nselector: {matchLabels: {app: web}}";
    bed.policy("web", &format!("{policy}\nsettings: {{for: {time}s}}"));
    for (round, pods) in sized(vec![10, 100, 500], vec![2]).into_iter().enumerate() {
        bed.scale_deployment("web", pods);
        patiently("all are held", || Kind::Deployment.has_settled(&bed, "web") && all_are_labelled(&bed));
        let before = processor_seconds(&bed.host().process);
        let taken = seconds(|| {
            Kind::Deployment.change_template(&bed, "web", round);
            patiently("it has rolled", || bed.offramp("wait deployment/web --timeout 1m").success);
        });
        report(format!("a rollout of {pods} pods that each wait {time} s"), taken, "s");
        let used = processor_seconds(&bed.host().process) - before;
        report("processor time for each", used / f64::from(pods) * 1000.0, "ms");
    }
}

/// No app serves these pods, so the node leaves them unscheduled.
pub fn pending() {
    let (bed, pods) = (installed(), sized(300, 3));
    let beds = [&bed, &bed.neighbour()];
    let has =
        |bed: &Bed, count: usize| bed.api.list(&format!("{}?limit={}", bed.path("pods"), count + 1)).len() == count;
    beds.iter().for_each(|bed| drop(bed.create("deployments", &deployment("web", pods as u32, json!({})))));
    patiently("the pods are there", || beds.iter().all(|bed| has(bed, pods)));
    protect(&bed, "", 1);
    let scale_away = |bed: &Bed| {
        seconds(|| {
            bed.patch("deployments", "web", &json!({"spec": {"replicas": 0}}));
            closely("all have gone", || has(bed, 0));
        })
    };
    let [own, bare] = beds.map(scale_away);
    report(format!("scaling away {pods} pods that never ran"), own, "s");
    report("the same, unguarded, at ten times the controllers' usual rate limit", bare, "s");
    let own_events = bed.list("events").into_iter().filter(|event| event["source"]["component"] == "offramp");
    report("the host's events", own_events.filter_map(|event| event["count"].as_f64()).sum(), "");
}

pub fn drain() {
    let (bed, pods) = (bed(Setup::default()), sized(30, 2));
    let (beds, names) = ([&bed, &bed.neighbour()], Vec::from_iter((0..pods).map(|n| format!("db{n}"))));
    beds.iter().for_each(|bed| in_parallel(0..pods, |n| drop(Kind::StatefulSet.deploy(bed, &names[n], 1))));
    protect(&bed, "", pods);
    let drain = |bed: &Bed, round: usize| {
        // The pods go back and forth between the namespace's two nodes.
        let node = format!("{}{}", bed.node.name, if round.is_multiple_of(2) { "" } else { "-spare" });
        let time = seconds(|| drop(bed.kubectl(&format!("drain {node}")).ok()));
        patiently("all are back", || names.iter().all(|name| bed.is_ready(&format!("{name}-0"))));
        bed.kubectl(&format!("uncordon {node}")).ok();
        settle();
        time
    };
    let rounds = (0..sized(3, 1)).map(|round| beds.map(|bed| drain(bed, round)));
    compare(&format!("kubectl drain of {pods} pods in {pods} workloads"), rounds.collect(), 1.5);
}
