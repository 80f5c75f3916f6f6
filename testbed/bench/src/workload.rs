//! The StatefulSets and Deployments that the rows roll, and the policy that guards them.

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, deployment, drain_policy};
use offramp_testbed::{Bed, Setup};
use serde_json::json;

use crate::load::bed;
use crate::measure::{closely, patiently, seconds, settle};

pub const AT_ONCE: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    StatefulSet,
    Deployment,
}

impl Kind {
    pub fn plural(self) -> String {
        format!("{self:?}s").to_lowercase()
    }

    pub fn deploy(self, bed: &Bed, name: &str, replicas: usize) -> Shared<Drain> {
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

    pub fn has_settled(self, bed: &Bed, name: &str) -> bool {
        let object = bed.get(&self.plural(), name).expect("the workload");
        let (status, wanted) = (&object["status"], &object["spec"]["replicas"]);
        status["observedGeneration"] == object["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == *wanted)
    }

    pub fn change_template(self, bed: &Bed, name: &str, round: usize) {
        let template = json!({"spec": {"template": {"metadata": {"annotations": {"round": round.to_string()}}}}});
        bed.patch(&self.plural(), name, &template);
    }

    /// Returns the seconds that it took.
    pub fn roll(self, bed: &Bed, name: &str, round: usize) -> f64 {
        seconds(|| {
            self.change_template(bed, name, round);
            closely("it has rolled", || self.has_settled(bed, name));
        })
    }
}

pub fn protect(bed: &Bed, more: &str, workloads: usize) {
    bed.policy("all", &drain_policy("x", more).replace("app: x", "serving: yes"));
    patiently("all are held", || bed.guards().len() >= workloads && all_are_labelled(bed));
    settle();
}

pub fn all_are_labelled(bed: &Bed) -> bool {
    let unlabelled = |kind| bed.api.list(&format!("{}?labelSelector=!offramp.dev/guarded&limit=1", bed.path(kind)));
    ["pods", "persistentvolumeclaims"].into_iter().all(|kind| unlabelled(kind).is_empty())
}

/// As a default install is: in a pod, and for the whole cluster.
pub fn installed() -> Bed {
    let bed = bed(Setup { cluster_wide: true, ..Setup::default() });
    bed.create_host_pod();
    bed
}
