//! What users see.

use serde_json::Value;

use super::Bed;
use crate::eventually;

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

impl Bed {
    #[track_caller]
    pub fn get(&self, plural: &str, name: &str) -> Option<Value> {
        self.api.get(&format!("{}/{name}", self.path(plural)))
    }

    pub fn list(&self, plural: &str) -> Vec<Value> {
        self.api.list(&self.path(plural))
    }

    pub fn names(&self, plural: &str) -> Vec<String> {
        self.list(plural).iter().map(|object| text(&object["metadata"]["name"])).collect()
    }

    /// The names of the workloads' Guards, without the held list.
    pub fn guards(&self) -> Vec<String> {
        self.names("guards").into_iter().filter(|name| name != "pods.held").collect()
    }

    /// None if the pod has gone or is terminating.
    pub fn uid(&self, pod: &str) -> Option<String> {
        self.get("pods", pod)
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .map(|pod| text(&pod["metadata"]["uid"]))
    }

    pub fn is_ready(&self, pod: &str) -> bool {
        let ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        self.get("pods", pod)
            .is_some_and(|pod| pod["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(ready)))
    }

    pub fn label(&self, pod: &str, key: &str) -> String {
        self.get("pods", pod).map(|pod| text(&pod["metadata"]["labels"][key])).unwrap_or_default()
    }

    pub fn image(&self, pod: &str) -> String {
        self.get("pods", pod).map(|pod| text(&pod["spec"]["containers"][0]["image"])).unwrap_or_default()
    }

    /// Whether the claim exists and nobody has deleted it.
    pub fn has_claim(&self, name: &str) -> bool {
        self.get("persistentvolumeclaims", name).is_some_and(|claim| claim["metadata"]["deletionTimestamp"].is_null())
    }

    /// The kinds of the claim's owners, in order.
    pub fn claim_owners(&self, name: &str) -> Vec<String> {
        let owners =
            self.get("persistentvolumeclaims", name).map(|mut claim| claim["metadata"]["ownerReferences"].take());
        let mut kinds: Vec<_> = owners.iter().flat_map(Value::as_array).flatten().map(|it| text(&it["kind"])).collect();
        kinds.sort();
        kinds
    }

    /// Each pod whose deletion has begun, in order. The node hears of one after whoever asked for it, so this waits for the node.
    #[track_caller]
    pub fn departures(&self) -> Vec<String> {
        let stays = |pod: &&Value| pod["metadata"]["deletionTimestamp"].is_null();
        eventually("the node has seen every deletion", || {
            let believed = self.node.state().staying.clone();
            let staying = self.list("pods").iter().filter(stays).map(|pod| text(&pod["metadata"]["uid"])).collect();
            believed.is_subset(&staying)
        });
        self.node.state().departures.clone()
    }

    /// What some Guard says of a pod that is leaving or queued.
    pub fn status_of(&self, pod: &str) -> String {
        let entries = |guard: Value| {
            ["queue", "procedures"].map(|list| guard["status"][list].as_array().cloned().unwrap_or_default())
        };
        let about = self.list("guards").into_iter().flat_map(entries).flatten().filter(|entry| entry["pod"] == pod);
        about
            .map(|entry| format!("{} {}: {}", text(&entry["cause"]), text(&entry["phase"]), text(&entry["status"])))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Returns the whole status once it holds these words.
    #[track_caller]
    pub fn wait_for_status(&self, pod: &str, words: &str) -> String {
        eventually(&format!("{pod}'s status says `{words}`"), || {
            Some(self.status_of(pod)).filter(|status| status.contains(words))
        })
    }

    /// As `<type> <reason> <object>: <message>`.
    pub fn events(&self) -> Vec<String> {
        let line = |e: &Value| {
            format!(
                "{} {} {}: {}",
                text(&e["type"]),
                text(&e["reason"]),
                text(&e["involvedObject"]["name"]),
                text(&e["message"])
            )
        };
        self.list("events").iter().map(line).collect()
    }

    #[track_caller]
    pub fn wait_for_history(&self, guard: &str, pod: &str, outcome: &str) {
        eventually(&format!("{pod} is on record as {outcome}"), || {
            // A Guard that has no pod left is deleted, and its records move to the History.
            let records = |plural, field: &str| self.get(plural, guard)?["status"][field].as_array().cloned();
            let all = [records("guards", "history"), records("histories", "departures")];
            all.iter().flatten().flatten().any(|past| past["pod"] == pod && past["outcome"] == outcome)
        });
    }

    /// Returns the first event that holds these words.
    #[track_caller]
    pub fn wait_for_event(&self, words: &str) -> String {
        eventually(&format!("an event says `{words}`"), || {
            self.events().into_iter().find(|event| event.contains(words))
        })
    }

    #[track_caller]
    pub fn wait_until_gone(&self, pod: &str) {
        eventually(&format!("{pod} has gone"), || self.get("pods", pod).is_none());
    }

    /// Waits until the set is at its size, up to date and ready, and its Guard has nothing to do.
    #[track_caller]
    pub fn wait_until_settled(&self, set: &str) {
        eventually(&format!("{set} has settled"), || self.is_settled(set));
    }

    /// Waits until the set's controller has acted on its latest spec.
    #[track_caller]
    pub fn wait_for_generation(&self, set: &str) {
        let is_seen = |set: Value| set["status"]["observedGeneration"] == set["metadata"]["generation"];
        eventually("the controller has seen the change", || self.get("statefulsets", set).is_some_and(is_seen));
    }

    pub fn is_settled(&self, set: &str) -> bool {
        let Some(object) = self.get("statefulsets", set) else { return false };
        let (status, replicas) = (&object["status"], object["spec"]["replicas"].as_u64());
        let counts = ["replicas", "readyReplicas", "updatedReplicas"].map(|count| status[count].as_u64().or(Some(0)));
        let busy = |guard: Value| guard["status"]["inFlight"] != 0 || guard["status"]["queued"] != 0;
        status["observedGeneration"] == object["metadata"]["generation"]
            && counts == [replicas; 3]
            && !self.get("guards", set).is_some_and(busy)
    }

    /// Waits until the API server itself would refuse the set's controller.
    #[track_caller]
    pub fn wait_until_held(&self, set: &str) {
        let pod =
            self.names("pods").into_iter().find(|pod| pod.starts_with(&format!("{set}-"))).expect("a pod of the set");
        eventually(&format!("{set} has a Guard"), || self.get("guards", set));
        let attempt =
            format!("delete pod {pod} --dry-run=server --as=system:serviceaccount:kube-system:statefulset-controller");
        eventually(&format!("{set} is held"), || self.kubectl(&attempt).stderr.contains("Offramp holds"));
    }

    /// The webhook makes a Guard that only expects its policy. This waits for the worker's first write.
    #[track_caller]
    pub fn wait_until_taken_up(&self, guard: &str) {
        let is_taken_up = |guard: Value| guard["status"]["expected"].is_null();
        eventually(&format!("{guard} has its policies"), || self.get("guards", guard).is_some_and(is_taken_up));
        self.wait_until_labelled();
    }

    /// Waits until the gate leaves every plain delete to the webhook, and the host has done with the Guards' labels.
    #[track_caller]
    pub fn wait_until_labelled(&self) {
        let awaits_label = |pod: &Value| {
            let path = format!("{}/{}?dryRun=All", self.path("pods"), text(&pod["metadata"]["name"]));
            pod["metadata"]["labels"]["offramp.dev/needs-host"].is_null()
                && self.api.call("DELETE", &path, &Value::Null).is_err_and(|(_, why)| why.contains("taken it up"))
        };
        let is_listed = |guard: &Value| {
            guard["metadata"]["name"] == "pods.held" || !guard["metadata"]["labels"]["offramp.dev/listed"].is_null()
        };
        // The last release has no held list.
        let is_release = self.program != crate::built("offramp");
        eventually("the host has set its labels", || {
            is_release || self.list("guards").iter().all(is_listed) && !self.list("pods").iter().any(awaits_label)
        });
    }

    /// Waits until the set's controller has tried to delete a pod and been refused.
    #[track_caller]
    pub fn wait_for_refusal(&self, set: &str) {
        eventually("the controller is refused", || {
            self.events().iter().any(|e| e.contains(&format!("FailedDelete {set}:")) && e.contains("Offramp holds"))
        });
    }
}
