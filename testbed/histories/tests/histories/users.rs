//! What people do, and what befalls pods and the host, until the faults stop.

use crate::apps::{CRASHING, MISSING, UNREADY};
use crate::cluster::Cluster;
use crate::domain::model::*;
use crate::requests::Asking;
use crate::world::{Workload, World};

impl World {
    pub fn user_step(&mut self) {
        let index = self.random.usize(..self.workloads.len());
        let done = self.mischief(index).unwrap_or_default();
        self.note(|| format!("USER {index}: {done}"));
        self.mischief_left -= 1;
        let longest = *self.random.choice(&[3 * SECOND, 10 * SECOND, MINUTE]).unwrap();
        self.next_mischief = self.now + self.random.u64(..longest + 10 * self.shape.latency);
        if self.mischief_left == 0 {
            self.stop_faults();
        }
        self.changed(index);
    }

    fn mischief(&mut self, index: usize) -> Option<String> {
        let (choice, workload) = (self.random.u8(..36), &mut self.workloads[index]);
        match choice {
            0..12 if workload.orphaned => Some(workload.recreate_set()),
            0..12 => Some(self.edit_workload(index, choice)),
            12..27 => self.strike_pod(index, choice),
            27 if self.random.bool() => {
                self.apps.unready.extend(workload.cluster.pods.iter().map(|pod| pod.uid.clone()));
                Some("every pod fails".into())
            }
            27 | 28 => {
                self.apps.unready.clear();
                Some("every pod recovers".into())
            }
            29 if self.shape.loses_guard => {
                workload.cluster.store(None);
                workload.note_open_gates();
                self.events.insert("a lost Guard");
                Some("the Guard is deleted".into())
            }
            30 if workload.plain.is_some() && self.shape.workloads.len() == 1 => {
                workload.orphaned = true;
                workload.oracle.owner_deleted();
                Some("the set is orphaned".into())
            }
            31..34 if self.state != RuleState::Active => Some(self.set_policies(RuleState::Active)),
            31 => Some(self.set_policies(RuleState::Paused)),
            32 => Some(self.set_policies(RuleState::Unusable("it is broken".into()))),
            33 if self.shape.loses_policies => Some(self.set_policies(RuleState::Retired)),
            _ => {
                let outage = *self.random.choice(&[0, 5 * SECOND, 2 * MINUTE]).unwrap();
                self.kill_host(outage);
                None
            }
        }
    }

    /// An earlier template is an undo.
    fn edit_workload(&mut self, index: usize, choice: u8) -> String {
        let (replicas, first) = (self.random.u32(..=4), self.random.u32(..=1));
        let template = *self.random.choice(&["1", "2", "3", CRASHING, MISSING, UNREADY]).unwrap();
        let workload = &mut self.workloads[index];
        match (choice, &mut workload.cluster.rolling) {
            (0..5, _) => workload.edit(|cluster| cluster.edit_set(|set| set.replicas = replicas)),
            (5, None) => workload.edit(|cluster| cluster.edit_set(|set| set.first_ordinal = first)),
            (6..8, None) => workload.edit(|cluster| cluster.edit_set(|set| set.deletes_claims ^= true)),
            (5, Some(rolling)) => rolling.paused ^= true,
            (6, Some(rolling)) => rolling.may_create = false,
            _ => workload.change_template(template),
        }
        let Cluster { set, rolling, .. } = &workload.cluster;
        let flags = rolling.as_ref().map(|it| (it.paused, it.may_create));
        format!(
            "{:?} of {}, deletes claims {}, {flags:?}",
            set.range(),
            workload.cluster.latest_revision(),
            set.deletes_claims
        )
    }

    fn strike_pod(&mut self, index: usize, choice: u8) -> Option<String> {
        let (now, Workload { cluster, askers, oracle, conflicting, .. }) = (self.now, &mut self.workloads[index]);
        let pod = self.random.choice(&cluster.pods).filter(|pod| pod.is_staying())?.clone();
        let gets_past_a_dead_pod = cluster.rolling.as_ref().is_some_and(|it| it.max_unavailable.is_some());
        match choice {
            12..16 => askers.push(Asking::new(&pod, Asker::Evictor, now)),
            16 => askers.push(Asking::new(&pod, Asker::Person, now)),
            17 => askers.push(Asking::new(&pod, Asker::Cleanup, now)),
            18 => _ = askers.pop(),
            19 => {
                cluster.edit_pod(&pod.name, |pod| drop(pod.annotations.insert(RELEASED.into(), pod.uid.clone())));
                oracle.released(&pod.uid);
            }
            20 if gets_past_a_dead_pod => {
                cluster.edit_pod(&pod.name, |pod| (pod.terminating, pod.ready, pod.ends_at) = (true, false, Some(now)));
            }
            20 | 21 => cluster.remove(&pod.name),
            22 if self.shape.rule().abilities.repair => _ = self.apps.sick.insert(pod.uid.clone()),
            22 | 23 => _ = self.apps.unready.insert(pod.uid.clone()),
            24 => _ = conflicting.insert(pod.name.clone()),
            _ => _ = self.apps.hung.insert(pod.uid.clone()),
        }
        Some(format!("mishap {choice} befalls {}", pod.uid))
    }

    fn set_policies(&mut self, state: RuleState) -> String {
        self.events.extend(matches!(state, RuleState::Unusable(_)).then_some("a broken policy"));
        self.events.extend((state == RuleState::Retired).then_some("a deleted policy"));
        self.state = state;
        for index in 0..self.workloads.len() {
            let workload = &mut self.workloads[index];
            let is_paused = self.state == RuleState::Paused && self.shape.policies[0].members.contains(&index);
            workload.oracle.paused(is_paused, self.now);
            if self.state == RuleState::Retired {
                workload.note_open_gates();
                workload.oracle.lacks_policies = true;
            }
            self.changed(index);
        }
        format!("the policies are {:?}", self.state)
    }

    /// From here on everything must come to rest. A bad template is replaced, and its pods stay as they are.
    fn stop_faults(&mut self) {
        (self.apps.unready, self.apps.hung) = Default::default();
        self.apps.sick.retain(|_| !self.shape.ends_unguarded);
        for workload in &mut self.workloads {
            if workload.orphaned {
                workload.recreate_set();
            }
            workload.conflicting.clear();
            workload.cluster.rolling.iter_mut().for_each(|it| (it.paused, it.may_create) = (false, true));
            let templates = workload.cluster.pods.iter().filter_map(|pod| workload.template_of(pod));
            if templates
                .chain([workload.cluster.latest_revision()])
                .any(|it| [CRASHING, MISSING, UNREADY].contains(&it))
            {
                workload.change_template("9");
            }
        }
        self.set_policies(if self.shape.ends_unguarded { RuleState::Retired } else { RuleState::Active });
    }
}

impl Workload {
    fn change_template(&mut self, name: &str) {
        let name = if name.len() == 1 { format!("{}-{name}", self.cluster.set.name) } else { name.into() };
        self.edit(|cluster| cluster.change_template(name.clone()));
        self.templates.extend(self.cluster.as_deployment().map(|it| (format!("{:x}", it.template), name)));
    }

    fn edit(&mut self, edit: impl Fn(&mut Cluster)) {
        edit(&mut self.cluster);
        self.most_replicas = self.most_replicas.max(self.cluster.set.replicas);
        self.oracle.plain_collected(self.plain.as_mut().map(|plain| plain.edit(edit)).unwrap_or_default());
        self.oracle.edited(self.cluster.now);
    }

    fn recreate_set(&mut self) -> String {
        self.orphaned = false;
        self.cluster.edit_set(|set| (set.uid, set.generation) = (format!("{}+", set.uid), 0));
        self.oracle.owner_recreated(self.cluster.now);
        "the set is made again".into()
    }
}
