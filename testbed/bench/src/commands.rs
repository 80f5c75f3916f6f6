//! How long each command takes on a small input, and on one a hundred times as large.

use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, Setup};
use serde_json::{Value, json};

use crate::load::{bed, in_parallel};
use crate::measure::{median, patiently, report, seconds, settle, sized};

const WORKLOADS_FOR_A_POLICY: usize = 10;
const ON_A_CLUSTER: [&str; 8] = [
    "status",
    "status -A -o json",
    "history",
    "history sts/set0",
    "report",
    "report -A -o html",
    "wait sts/set0",
    "doctor -n shop",
];

pub fn run(sizes: [usize; 2]) {
    let (bed, mut made) = (bed(Setup { cluster_wide: true, no_node: true, ..Setup::default() }), 0);
    for size in sizes {
        in_parallel(made..size, |n| add_workload(&bed, n));
        made = size;
        let policies = size.div_ceil(WORKLOADS_FOR_A_POLICY);
        (0..policies).for_each(|n| {
            bed.put_policy(&format!("p{n}"), &drain_policy("x", "").replace("app: x", &format!("team: t{n}")), None);
        });
        patiently("all have their Guards", || bed.host().metric(&["offramp_guards"]) >= size as f64);
        settle();
        in_parallel(0..size, |n| fill_history(&bed, n));
        for words in ON_A_CLUSTER {
            time(&bed, words, &format!("{size} workloads"));
        }
        let steps = size.div_ceil(WORKLOADS_FOR_A_POLICY).min(sized(100, 1));
        write_project(&bed, steps);
        time(&bed, "check policy.yaml", &format!("{steps} times 10 conditions"));
        time(&bed, "test", &format!("{steps} scenarios of 10 pods"));
    }
}

fn time(bed: &Bed, words: &str, input: &str) {
    let once = |_| seconds(|| drop(bed.offramp(words).ok()));
    report(format!("offramp {words}, with {input}"), median((0..sized(3, 1)).map(once)), "s");
}

/// There is no node, so only the first, which wants no pods, has settled.
fn add_workload(bed: &Bed, n: usize) {
    let mut set = Set::new(&format!("set{n}"), n.min(1) as u32).0;
    set["spec"]["template"]["metadata"]["labels"]["team"] = format!("t{}", n / WORKLOADS_FOR_A_POLICY).into();
    bed.create("statefulsets", &set);
}

fn fill_history(bed: &Bed, n: usize) {
    let past = |uid: usize| {
        json!({
            "pod": format!("set{n}-0"), "uid": uid.to_string(), "cause": "rollout", "outcome": "replaced",
            "by": "a new template of its StatefulSet", "heldFrom": "2030-01-01T00:00:00Z", "heldUntil": "2030-01-01T00:00:09Z",
            "why": "its policies agreed; p: GET /drained answered 200", "policies": [format!("p=sha256:{}", "0".repeat(64))],
        })
    };
    bed.patch("guards", &format!("set{n}"), &json!({"status": {"history": (0..32).map(past).collect::<Value>()}}));
}

fn write_project(bed: &Bed, size: usize) {
    // A list has at most 32 steps, and an expression 2,048 bytes.
    let conditions = Vec::from_iter((0..size * 10).map(|n| format!("pod.name != 'a{n}'")));
    let steps: Value = conditions.chunks(50).map(|some| json!({"until": some.join(" && ")})).collect();
    let policy =
        json!({"module": "bundled:steps", "selector": {"matchLabels": {"app": "db"}}, "settings": {"prepare": steps}});
    bed.write("policy.yaml", policy.to_string());
    std::fs::create_dir_all(bed.file("scenarios")).expect("a scratch folder");
    for n in 0..size {
        let steps = json!([{"scale": 9}, {"wait": "1m"}, {"expect": {"deleted": ["db-9"]}}]);
        let scenario = json!({"name": format!("number {n}"), "set": {"name": "db", "replicas": 10}, "steps": steps});
        bed.write(&format!("scenarios/s{n}.yaml"), scenario.to_string());
    }
}
