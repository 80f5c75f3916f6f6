mod in_memory;
mod no_claims;
mod protocol;
mod racks;
mod removal;
mod repair;
mod rosters;

use offramp_sdk::testing::{self, Entered};
use offramp_sdk::{Cause, Container, ContainerState, Diagnosis, Phase, Pod, Repair, RestartPolicy, Termination};
use offramp_standins::aerospike as standin;
use offramp_standins::{App, Shared, Start};

use super::*;

const POD: &str = "as-2";

struct Bed {
    app: Shared<standin::Aerospike>,
    policy: Aerospike,
    departure: Departure,
    state: State,
    world: Entered,
}

fn exited(exit_code: i32) -> ContainerState {
    let (reason, message) = Default::default();
    ContainerState::Terminated(Termination { exit_code, reason, message, started_at: None, finished_at: None })
}

#[track_caller]
fn assert_waits(answer: impl std::fmt::Debug, expected: &str) {
    let answer = format!("{answer:?}");
    assert!(answer.contains("::Wait("), "{answer}");
    assert!(answer.contains(expected), "{answer}");
}

#[track_caller]
fn assert_blocked(answer: impl std::fmt::Debug, expected: &str) {
    let answer = format!("{answer:?}");
    assert!(answer.contains("::Blocked(") && answer.contains(expected), "{answer}");
}

impl Bed {
    fn new(cause: Cause) -> Self {
        Self::of(cause, 3)
    }

    /// Each pod has a server and an exporter. The highest departs.
    fn of(cause: Cause, replicas: u32) -> Self {
        let (app, mut set) = (Shared::new(standin::Aerospike::new()), testing::stateful_set("as", replicas));
        for pod in &mut set.pods {
            let named = |name: &str| Container { name: name.into(), ..pod.containers[0].clone() };
            pod.containers = vec![named("aerospike-server"), named("asprom")];
        }
        app.start_all(&set);
        let world = (app.world().secret("login", "username", standin::USER))
            .secret("login", "password", standin::PASSWORD)
            .secret("login", "wrong", "letmein");
        let departure = testing::departure(cause, &format!("as-{}", replicas - 1), set);
        Self { app, policy: testing::policy("{}").unwrap(), departure, state: State::default(), world: world.enter() }
    }

    /// Hands the pods to a controller that is no StatefulSet.
    fn under_operator(mut self) -> Self {
        let workload = &mut self.departure.workload;
        (workload.owner.kind, workload.replicas, workload.service_name) = ("AerospikeCluster".into(), None, None);
        for pod in workload.pods.iter_mut().chain([&mut self.departure.pod]) {
            (pod.ordinal, pod.restart_policy) = (None, RestartPolicy::Never);
            pod.owners = vec![workload.owner.clone()];
        }
        self
    }

    fn edit(&mut self, name: &str, edit: impl Fn(&mut Pod)) {
        let pods = self.departure.workload.pods.iter_mut().chain([&mut self.departure.pod]);
        pods.filter(|pod| pod.name == name).for_each(edit);
    }

    /// The exporter lives on, so the phase stays Running.
    fn kill(&mut self, name: &str) {
        self.app.lock().pod(name).killed = true;
        self.edit(name, |pod| {
            (pod.ready, pod.ready_changed_at) = (false, Some(testing::START - 1000));
            pod.containers[0].state = exited(137);
        });
    }

    /// Starts a node of the same cluster that is outside the set.
    fn join(&self, name: &str) {
        self.app.lock().started(Start { pod: name, ip: "", empty_volume: true });
    }

    fn prepare(&mut self) -> Verdict {
        self.policy.prepare(&self.departure, &mut self.state).unwrap()
    }

    fn goes(&mut self) -> bool {
        matches!(self.prepare(), Verdict::Go(_))
    }

    fn finish(&mut self, outcome: &Outcome) -> Conclusion {
        self.policy.finish(&self.departure, outcome, &mut self.state).unwrap()
    }

    fn leave(&mut self) {
        self.app.lock().stopped(POD);
        self.departure.workload.pods.retain(|pod| pod.name != POD);
    }

    fn replace_with(&mut self, name: &str) -> Outcome {
        self.leave();
        self.app.lock().started(Start { pod: name, ip: "", empty_volume: false });
        let pod = Pod { uid: "new".into(), created_at: testing::START, ..testing::pod(name) };
        self.departure.workload.pods.push(pod.clone());
        Outcome::Replaced(pod)
    }

    fn check_pod(&self, name: &str) -> Diagnosis {
        let workload = &self.departure.workload;
        self.policy.check_pod(workload, workload.pod(name).unwrap()).unwrap()
    }

    fn check_set(&self) -> Diagnosis {
        self.policy.check_set(&self.departure.workload).unwrap()
    }

    /// Every pod that any check would replace, even if the phases were not kept apart.
    fn blamed(&self) -> Vec<String> {
        let own_checks = self.departure.workload.pods.iter().map(|pod| self.check_pod(&pod.name));
        (own_checks.chain([self.check_set()]))
            .filter_map(|diagnosis| if let Diagnosis::Replace(fault) = diagnosis { Some(fault.pod) } else { None })
            .collect()
    }
}
