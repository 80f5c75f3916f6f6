//! Whole rollouts and drains of an app that agrees at once: how long they take, and what they cost the API server.

use std::sync::Arc;
use std::time::Duration;

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, deployment, drain_policy};
use offramp_testbed::{Bed, Proxy, Setup, Traffic};
use serde_json::{Value, json};

use crate::load::{bed, in_parallel, stop_host};
use crate::measure::{closely, median, patiently, processor_seconds, report, seconds, settle, sized, target};

const AT_ONCE: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    StatefulSet,
    Deployment,
}

impl Kind {
    fn plural(self) -> String {
        format!("{self:?}s").to_lowercase()
    }

    fn deploy(self, bed: &Bed, name: &str, replicas: usize) -> Shared<Drain> {
        let strategy = json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": AT_ONCE}}});
        let object = match self {
            Self::StatefulSet => Set::new(name, replicas as u32).parallel().0,
            Self::Deployment => deployment(name, replicas as u32, strategy),
        };
        let app = bed.serve(name, Drain::new());
        bed.create(&self.plural(), &object);
        patiently("its pods are ready", || self.has_settled(bed, name));
        app
    }

    fn has_settled(self, bed: &Bed, name: &str) -> bool {
        let object = bed.get(&self.plural(), name).expect("the workload");
        let (status, wanted) = (&object["status"], &object["spec"]["replicas"]);
        status["observedGeneration"] == object["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == *wanted)
    }

    /// Returns the seconds that it took.
    fn roll(self, bed: &Bed, name: &str, round: usize) -> f64 {
        let template = json!({"spec": {"template": {"metadata": {"annotations": {"round": round.to_string()}}}}});
        seconds(|| {
            bed.patch(&self.plural(), name, &template);
            closely("it has rolled", || self.has_settled(bed, name));
        })
    }
}

fn protect(bed: &Bed, more: &str, workloads: usize) {
    bed.policy("all", &drain_policy("x", more).replace("app: x", "serving: yes"));
    let is_labelled = |pod: &Value| pod["metadata"]["labels"]["offramp.dev/guarded"].is_string();
    patiently("all are held", || bed.guards().len() >= workloads && bed.list("pods").iter().all(is_labelled));
    settle();
}

fn compare(what: &str, rounds: Vec<[f64; 2]>, most: f64) {
    let own = report(what, median(rounds.iter().map(|round| round[0])), "s");
    let bare = report("the same, unguarded", median(rounds.iter().map(|round| round[1])), "s");
    target(format!("{:.2} times as long, of {most}", own / bare), own <= bare * most);
}

/// As a default install is: in a pod, and for the whole cluster.
fn installed() -> Bed {
    let bed = bed(Setup { cluster_wide: true, ..Setup::default() });
    bed.create_host_pod();
    bed
}

pub fn rollout() {
    let (bed, pods) = (installed(), sized(30, 2));
    let beds = [&bed, &bed.neighbour()];
    let apps = beds.map(|bed| Kind::StatefulSet.deploy(bed, "db", pods));
    protect(&bed, "", 1);
    let roll = |round| beds.map(|bed| Kind::StatefulSet.roll(bed, "db", round));
    compare(&format!("a rollout of {pods} pods that start at once"), (0..sized(3, 1)).map(roll).collect(), 1.15);
    apps.iter().for_each(|app| app.lock().start_up = Duration::from_secs(1));
    compare(&format!("a rollout of {pods} pods that start in 1 s"), vec![roll(3)], 1.15);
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

struct Cost {
    traffic: Traffic,
    processor_seconds: f64,
    most_down: usize,
}

/// Of one rollout, with the host's requests passing through a proxy that counts them.
fn cost_of(kind: Kind, pods: usize, budget: usize) -> Cost {
    let mut bed = installed();
    stop_host(&mut bed);
    let proxy = Proxy::insert(&bed, Arc::new(|_| None));
    bed.start_host();
    // Pods that started at once would be back before the budget could fill.
    kind.deploy(&bed, "db", pods).lock().start_up = Duration::from_secs(1);
    protect(&bed, &format!("deployments: hold\nmaxUnavailable: {budget}"), 1);
    bed.node.state().history.clear();
    let (_, before) = (proxy.take_traffic(), processor_seconds(&bed.host().process));
    kind.roll(&bed, "db", 0);
    settle();
    let fewest_ready = bed.node.state().history.iter().map(Vec::len).min().expect("some changes");
    let processor_seconds = processor_seconds(&bed.host().process) - before;
    Cost { traffic: proxy.take_traffic(), processor_seconds, most_down: pods.saturating_sub(fewest_ready) }
}

pub fn requests() {
    let pods = sized(30, 2);
    let requests = cost_of(Kind::StatefulSet, pods, 1).traffic.requests;
    let each = |what: &str, count: usize| report(format!("for each pod: {what}"), count as f64 / pods as f64, "");
    requests.iter().for_each(|(what, count)| _ = each(what, *count));
    let all = each("all requests", requests.values().sum());
    target("at most 10, and no list", all <= 10.0 && !requests.contains_key("LIST pods"));
}

pub fn growth(sizes: [usize; 2]) {
    for kind in [Kind::StatefulSet, Kind::Deployment] {
        let [small, large] = sizes.map(|pods| {
            let (cost, what) = (cost_of(kind, pods, AT_ONCE), format!("a {kind:?} of {pods} pods"));
            report(format!("{what}: the most that were down at once, of {AT_ONCE}"), cost.most_down as f64, "");
            let bytes = report(format!("{what}: read"), cost.traffic.bytes as f64 / 1e6, "MB");
            [report(format!("{what}: processor time"), cost.processor_seconds, "s"), bytes]
        });
        for (at, what) in ["processor time", "bytes"].into_iter().enumerate() {
            target(format!("{:.1} times the {what}, of 12", large[at] / small[at]), large[at] <= small[at] * 12.0);
        }
    }
}
