//! What users do.

use base64::Engine;
use offramp_standins::{App, Shared};
use serde_json::{Value, json};

use super::Bed;
use crate::api::Refusal;
use crate::eventually;
use crate::workloads::Set;

impl Bed {
    /// The URL of a kind in the test's namespace.
    pub fn path(&self, plural: &str) -> String {
        let root = match plural {
            "statefulsets" | "deployments" | "replicasets" => "apis/apps/v1",
            "rollouts" => "apis/argoproj.io/v1alpha1",
            "jobs" => "apis/batch/v1",
            "guards" | "histories" | "policystatuses" => "apis/offramp.dev/v1",
            "compliancescans" => "apis/compliance.openshift.io/v1alpha1",
            "poddisruptionbudgets" => "apis/policy/v1",
            "networkpolicies" => "apis/networking.k8s.io/v1",
            "horizontalpodautoscalers" => "apis/autoscaling/v2",
            _ => "api/v1",
        };
        format!("/{root}/namespaces/{}/{plural}", self.namespace)
    }

    #[track_caller]
    pub fn create(&self, plural: &str, object: &Value) -> Value {
        self.api.must("POST", &self.path(plural), object)
    }

    /// A merge patch. The name may end in a subresource.
    #[track_caller]
    pub fn patch(&self, plural: &str, name: &str, patch: &Value) -> Value {
        self.api.must("PATCH", &format!("{}/{name}", self.path(plural)), patch)
    }

    #[track_caller]
    pub fn delete(&self, plural: &str, name: &str) {
        self.api.must("DELETE", &format!("{}/{name}", self.path(plural)), &Value::Null);
    }

    /// Takes a pod away as a dying node would: at once, and past every gate.
    #[track_caller]
    pub fn destroy(&self, pod: &str) {
        self.api.must("DELETE", &format!("{}/{pod}", self.path("pods")), &json!({"gracePeriodSeconds": 0}));
    }

    pub fn evict(&self, pod: &str) -> Result<Value, Refusal> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.api.call("POST", &format!("{}/{pod}/eviction", self.path("pods")), &eviction)
    }

    /// Has the node run this app in every pod with the label `app: <name>`.
    pub fn serve<A: App>(&self, name: &str, app: A) -> Shared<A> {
        let app = Shared::new(app);
        self.node.state().apps.insert(name.into(), app.erased());
        app
    }

    /// Creates the set, and waits for its pods to be ready.
    #[track_caller]
    pub fn deploy<A: App>(&self, set: Set, app: A) -> Shared<A> {
        let name = set.0["metadata"]["name"].as_str().expect("a name");
        let app = self.serve(name, app);
        self.create("statefulsets", &set.0);
        self.wait_until_settled(name);
        app
    }

    pub fn scale(&self, set: &str, replicas: u32) {
        self.patch("statefulsets", set, &json!({"spec": {"replicas": replicas}}));
    }

    pub fn set_image(&self, set: &str, image: &str) {
        let mut containers =
            self.get("statefulsets", set).expect("the set")["spec"]["template"]["spec"]["containers"].take();
        containers[0]["image"] = image.into();
        self.patch("statefulsets", set, &json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    }

    /// Kills a pod's containers. Its replacement is sound.
    pub fn crash(&self, pod: &str) {
        let uid = self.uid(pod).expect("the pod");
        self.node.state().crashed.insert(uid);
        eventually("the crash shows", || {
            !self.is_ready(pod) || self.uid(pod).is_none_or(|now| !self.node.state().crashed.contains(&now))
        });
    }

    /// Creates or replaces a policy, and returns its ConfigMap's version.
    pub fn put_policy(&self, name: &str, spec: &str, module: Option<&[u8]>) -> String {
        let mut map = json!({"metadata": {"name": name, "labels": {"offramp.dev/policy": "true"}}, "data": {"policy.yaml": spec}});
        if let Some(module) = module {
            map["binaryData"] = json!({"policy.wasm": base64::prelude::BASE64_STANDARD.encode(module)});
        }
        let written = match self.get("configmaps", name) {
            Some(_) => self.api.must("PUT", &format!("{}/{name}", self.path("configmaps")), &map),
            None => self.create("configmaps", &map),
        };
        written["metadata"]["resourceVersion"].as_str().expect("a version").into()
    }

    /// Ships a policy, and returns its status once the host has judged it.
    #[track_caller]
    pub fn try_policy(&self, name: &str, spec: &str, module: Option<&[u8]>) -> Value {
        let version = self.put_policy(name, spec, module);
        eventually(&format!("policy {name} is judged"), || {
            let status = self.get("policystatuses", name)?["status"].take();
            (status["observedVersion"] == version.as_str() && status["state"] != "Loading").then_some(status)
        })
    }

    #[track_caller]
    pub fn policy(&self, name: &str, spec: &str) {
        let status = self.try_policy(name, spec, None);
        assert!(status["state"] != "Failed" && status["state"] != "LastGood", "{status}");
    }

    /// Ships a policy of the set's own name, and waits until the set is held.
    #[track_caller]
    pub fn protect(&self, set: &str, spec: &str) {
        self.policy(set, spec);
        self.wait_until_held(set);
        self.wait_until_taken_up(set);
    }

    /// Binds one of the install's ready-made roles to the host.
    pub fn lend(&self, what: &str) {
        let (role, account) = (format!("{}-{what}", self.prefix()), format!("{}:offramp", self.host_namespace));
        self.kubectl(&format!("create rolebinding {role} --clusterrole {role} --serviceaccount {account}")).ok();
    }

    /// Applies what `offramp lend` prints for a policy.
    #[track_caller]
    pub fn lend_to(&self, name: &str, spec: &str) {
        self.write("lent.yaml", spec);
        let manifests = self.offramp(&format!("lend lent.yaml --name {name} --host-namespace {}", self.host_namespace));
        self.kubectl_with("apply -f -", manifests.ok().as_bytes()).ok();
    }

    /// Runs the `kubectl` commands that a message ends with.
    #[track_caller]
    pub fn follow_advice(&self, message: &str) {
        let advice = &message[message.find("kubectl ").unwrap_or_else(|| panic!("no command in: {message}"))..];
        advice.split(" && ").for_each(|command| drop(self.kubectl(command.trim_start_matches("kubectl ")).ok()));
    }
}
