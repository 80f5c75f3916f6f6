//! The drawn world as Kubernetes objects.

use offramp_testbed::workloads;
use serde_json::{Value, json};

use crate::app::PORT;
use crate::pool;
use crate::world::{
    BUILDS, Budget, Hours, Kind, Maker, Pdb, PdbLimit, Policy, Sharing, Template, Update, Workload, World,
};

pub const POLICY: &str = "drain";
/// Every claim is born bound to this volume, which is all that the scheduler asks.
pub const VOLUME: &str = "shared";

pub fn plural(workload: &Workload) -> &'static str {
    match workload.kind {
        Kind::Set { .. } => "statefulsets",
        Kind::Rolling { .. } | Kind::Recreate => "deployments",
        Kind::Canary { .. } => "rollouts",
    }
}

/// It serves to create the workload and as a merge patch.
pub fn workload(workload: &Workload, namespace: &str) -> Value {
    let (name, replicas) = (workload.name, workload.replicas);
    let deployment =
        |strategy| workloads::deployment(name, replicas, json!({"strategy": strategy, "paused": workload.paused}));
    let mut object = match workload.kind {
        Kind::Set { parallel, update, .. } => set(workload, parallel, update),
        Kind::Rolling { max_surge, max_unavailable } => {
            deployment(json!({"rollingUpdate": {"maxSurge": max_surge, "maxUnavailable": max_unavailable}}))
        }
        Kind::Recreate => deployment(json!({"type": "Recreate"})),
        Kind::Canary { max_surge, max_unavailable } => rollout(workload, max_surge, max_unavailable),
    };
    fill(&mut object["spec"]["template"], &workload.template, namespace);
    object
}

/// A Job that may not fail makes no second pod.
pub fn build(number: usize, maker: Maker, tier: &str, namespace: &str) -> Value {
    let (name, mut pod) = (format!("{BUILDS}-{number}"), workloads::template(BUILDS));
    fill(&mut pod, &Template { image: "v0".into(), tier: tier.into() }, namespace);
    pod["spec"]["restartPolicy"] = "Never".into();
    let mut object = if maker == Maker::Job { json!({"spec": {"backoffLimit": 0, "template": pod}}) } else { pod };
    object["metadata"]["name"] = name.into();
    object
}

fn fill(pod: &mut Value, template: &Template, namespace: &str) {
    pod["metadata"]["labels"]["tier"] = template.tier.as_str().into();
    pod["spec"]["containers"][0]["image"] = template.image.as_str().into();
    pod["spec"]["nodeSelector"] = json!({pool::LABEL: namespace});
}

fn rollout(workload: &Workload, max_surge: u32, max_unavailable: u32) -> Value {
    let steps = json!([{"setWeight": 50}, {"pause": {"duration": 4}}]);
    let canary = json!({"maxSurge": max_surge, "maxUnavailable": max_unavailable, "steps": steps});
    // The deadline is so short that a busy app has its pod detached.
    let spec = json!({"strategy": {"canary": canary}, "progressDeadlineSeconds": 30});
    let mut rollout = workloads::deployment(workload.name, workload.replicas, spec);
    (rollout["apiVersion"], rollout["kind"]) = ("argoproj.io/v1alpha1".into(), "Rollout".into());
    rollout
}

fn set(workload: &Workload, parallel: bool, update: Update) -> Value {
    let strategy = match update {
        Update::Rolling { partition } => json!({"type": "RollingUpdate", "rollingUpdate": {"partition": partition}}),
        Update::OnDelete => json!({"type": "OnDelete"}),
    };
    let set = workloads::Set::new(workload.name, workload.replicas).spec("updateStrategy", strategy);
    let set = if parallel { set.parallel() } else { set };
    let Some(when_scaled) = workload.claims() else { return set.spec("volumeClaimTemplates", Value::Null).0 };
    let mut set = set.spec("persistentVolumeClaimRetentionPolicy", json!({"whenScaled": format!("{when_scaled:?}")})).0;
    let claim = &mut set["spec"]["volumeClaimTemplates"][0];
    claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
    claim["spec"]["volumeName"] = VOLUME.into();
    set
}

pub fn pdb(name: &str, pdb: Pdb) -> Value {
    let mut spec = match pdb.limit {
        PdbLimit::MaxUnavailable(pods) => json!({"maxUnavailable": pods}),
        PdbLimit::MinAvailable(pods) => json!({"minAvailable": pods}),
    };
    spec["selector"] = json!({"matchLabels": {"app": name}});
    spec["unhealthyPodEvictionPolicy"] = if pdb.always_allow { "AlwaysAllow" } else { "IfHealthyBudget" }.into();
    json!({"metadata": {"name": name}, "spec": spec})
}

pub fn quota(world: &World) -> Value {
    let pods = world.workloads.iter().map(|workload| workload.largest).sum::<u32>() + 1;
    json!({"metadata": {"name": "pods"}, "spec": {"hard": {"pods": pods.to_string()}}})
}

/// The contents of `policy.yaml`, as JSON.
pub fn policy(policy: &Policy) -> Value {
    let mut spec = json!({
        "module": "bundled:http-drain",
        "selector": {"matchLabels": {"tier": policy.tier}},
        "allow": {"ports": [PORT]},
        "settings": {
            "port": PORT,
            "prepare": {"method": "POST", "path": "/drain"},
            "ready": {"path": "/drained"},
            "restore": {"method": "DELETE", "path": "/drain"},
        },
        "whileLeaving": {"labels": {"serving": "no"}},
        "deployments": if policy.replace_first { "replace-first" } else { "hold" },
    });
    spec["maxUnavailable"] = match policy.budget {
        Budget::Pods(pods) => pods.into(),
        Budget::Percent(percent) => format!("{percent}%").into(),
    };
    match policy.sharing {
        Sharing::Apart => {}
        Sharing::Together => spec["sharedBudget"] = json!({}),
        Sharing::ByZone => spec["sharedBudget"] = json!({"byLabel": "app"}),
    }
    match policy.hours {
        Hours::Always => {}
        Hours::OpenWindow => spec["windows"] = json!([{"from": "00:00", "to": "24:00"}]),
        Hours::ClosedWindow => spec["windows"] = json!([{"days": [distant_day()]}]),
        Hours::Paused => spec["mode"] = "paused".into(),
    }
    if policy.rolls_on_delete {
        spec["onDelete"] = "roll".into();
    }
    spec
}

fn distant_day() -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(72)).strftime("%a").to_string()
}

/// The comment makes each version differ from the last, so that the host judges it.
pub fn config_map(spec: &Value, version: u32) -> Value {
    json!({
        "metadata": {"name": POLICY, "labels": {"offramp.dev/policy": "true"}},
        "data": {"policy.yaml": format!("# Version {version}\n{spec}\n")},
    })
}
