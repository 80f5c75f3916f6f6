//! Decides what one call may reach: the pods of its question and the companions that it has listed, as `allow` says.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Effect, Endpoint, IoError, Reply, Tls};
use crate::config::policy::{Allow, Port};
use crate::domain::model::{NamedPort, Pod, Question};
use crate::domain::text::line;

/// What a call is told of its policy, and what that policy lets it reach.
pub struct Grant {
    pub namespace: String,
    pub policy: String,
    /// As JSON.
    pub settings: String,
    pub allow: Allow,
}

pub struct Access {
    grant: Arc<Grant>,
    read_only: bool,
    own: Vec<Arc<Pod>>,
    /// By name: the first pod that was listed under it, and the entries of `allow.companions` that listed that pod.
    companions: HashMap<String, (Arc<Pod>, BTreeSet<String>)>,
    /// By pod. A pod's ports never change.
    named_ports: HashMap<String, Vec<NamedPort>>,
}

impl Access {
    pub fn new(grant: Arc<Grant>, question: &Question, read_only: bool) -> Self {
        let (companions, named_ports) = Default::default();
        let read_only = read_only || matches!(question, Question::Preview { .. });
        Self { grant, read_only, own: question.pods().to_vec(), companions, named_ports }
    }

    pub fn named_ports(&self, pod: &str) -> Option<&[NamedPort]> {
        self.named_ports.get(pod).map(Vec::as_slice)
    }

    /// What must be read before this effect can be judged.
    pub fn prerequisite(&self, effect: &Effect) -> Option<Effect> {
        let (Effect::Http { to, .. } | Effect::Connect { to, .. }) = effect else { return None };
        let may_be_named = self.ports_of(&to.pod).any(Port::is_name) && !self.lists_port(to);
        (may_be_named && self.named_ports(&to.pod).is_none()).then(|| Effect::Ports { pod: to.pod.clone() })
    }

    /// Takes note of what an effect has shown.
    pub fn learn(&mut self, effect: &Effect, reply: &Reply) {
        match (effect, reply) {
            (Effect::Ports { pod }, Reply::Ports(ports)) => drop(self.named_ports.insert(pod.clone(), ports.clone())),
            (Effect::Companions { name, .. }, Reply::Pods(pods)) => {
                for pod in pods {
                    // A name stands for one pod throughout a call, so that a successor never takes its place.
                    let first = self.pod(&pod.name).unwrap_or(pod).clone();
                    if first.uid == pod.uid {
                        let known = self.companions.entry(pod.name.clone()).or_insert((first, BTreeSet::new()));
                        known.1.insert(name.clone());
                    }
                }
            }
            _ => {}
        }
    }

    pub fn check(&self, effect: &Effect) -> Result<(), IoError> {
        let allow = &self.grant.allow;
        let looks = match effect {
            Effect::Http { method, .. } => method == "GET" || method == "HEAD",
            Effect::Connect { .. } => false,
            Effect::Exec { read_only, .. } => *read_only,
            _ => true,
        };
        if self.read_only && !looks {
            return Err(IoError::Denied(format!("{effect} could change the app, and this call may only look")));
        }
        match effect {
            Effect::Http { to, .. } | Effect::Connect { to, .. } => self.check_endpoint(to),
            Effect::StartTls { tls, .. } => self.check_tls(tls),
            Effect::Exec { pod, .. } if self.pod(pod).is_ok() && !self.is_own(pod) => {
                Err(IoError::Denied(format!("{pod} is a companion, and commands run only in the policy's own pods")))
            }
            Effect::Exec { pod, .. } if allow.has_any_container() => self.pod(pod).map(drop),
            Effect::Exec { pod, container, .. } => self.pod(pod).and_then(|_| listed(&allow.exec, container, "exec")),
            Effect::Secret(key) => listed(&allow.secrets, &key.name, "secrets"),
            Effect::Get { kind, .. } | Effect::Select { kind, .. } => listed(&allow.reads, kind, "reads"),
            Effect::Ports { pod } | Effect::Conditions { pod } | Effect::Zone { pod } => self.pod(pod).map(drop),
            Effect::Companions { name, selector } => match allow.companions.get(name) {
                Some(companion) if companion.selector == *selector => Ok(()),
                _ => Err(unlisted(name, "companions")),
            },
            Effect::Write { .. } | Effect::Read { .. } => Ok(()),
        }
    }

    fn check_endpoint(&self, to: &Endpoint) -> Result<(), IoError> {
        if !self.lists_port(to) {
            let entry = self.companions.get(&to.pod).filter(|_| !self.is_own(&to.pod)).and_then(|(_, of)| of.first());
            let key = entry.map_or("ports".into(), |name| format!("companions.{name}.ports"));
            let named = self.named_ports(&to.pod).unwrap_or_default().iter().find(|port| port.number == to.port);
            return Err(unlisted(&named.map_or(to.port.to_string(), |port| port.name.clone()), &key));
        }
        if self.pod(&to.pod)?.host_ports.as_ref().is_some_and(|declared| !declared.contains(&to.port)) {
            let why = format!("{} shares its node's network, and declares no containerPort {}", to.pod, to.port);
            return Err(IoError::Denied(why));
        }
        to.tls.as_deref().map_or(Ok(()), |tls| self.check_tls(tls))
    }

    fn check_tls(&self, tls: &Tls) -> Result<(), IoError> {
        let mut keys = tls.authority.iter().chain(tls.identity.iter().flat_map(|(a, b)| [a, b]));
        keys.try_for_each(|key| listed(&self.grant.allow.secrets, &key.name, "secrets"))
    }

    fn lists_port(&self, to: &Endpoint) -> bool {
        let named = self.named_ports(&to.pod).unwrap_or_default();
        self.ports_of(&to.pod).any(|port| port.resolve(named) == Some(to.port))
    }

    /// A pod that is unknown is judged as one of the policy's own, and then found missing.
    fn ports_of(&self, pod: &str) -> impl Iterator<Item = &Port> {
        let (allow, entries) = (&self.grant.allow, self.companions.get(pod).map(|(_, entries)| entries));
        let own = (entries.is_none() || self.is_own(pod)).then_some(&allow.ports);
        let others = entries.into_iter().flatten().filter_map(|name| Some(&allow.companions.get(name)?.ports));
        own.into_iter().chain(others).flatten()
    }

    fn is_own(&self, name: &str) -> bool {
        self.own.iter().any(|pod| pod.name == name)
    }

    fn pod(&self, name: &str) -> Result<&Arc<Pod>, IoError> {
        let pod = self.own.iter().find(|pod| pod.name == name).or_else(|| Some(&self.companions.get(name)?.0));
        let unknown = || format!("{} is not among the pods that came with the question", line(name, 253));
        pod.ok_or_else(|| IoError::Unreachable(unknown()))
    }
}

fn listed(list: &[String], item: &String, key: &str) -> Result<(), IoError> {
    list.contains(item).then_some(()).ok_or_else(|| unlisted(item, key))
}

fn unlisted(item: &str, key: &str) -> IoError {
    IoError::Denied(format!("{} is not allowed; add it to allow.{key} in policy.yaml", line(item, 253)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::policy::Spec;

    fn pod(name: &str, uid: &str) -> Arc<Pod> {
        Arc::new(Pod { name: name.into(), uid: uid.into(), ..Pod::default() })
    }

    /// A call about `db-0`.
    fn access() -> Access {
        let spec = "selector: {matchLabels: {app: db}}\nallow: {ports: [80, admin], exec: [app], companions: \
            {watch: {selector: {matchLabels: {app: watch}}, ports: [90]}}}";
        let (namespace, policy, settings) = Default::default();
        let grant = Grant { namespace, policy, settings, allow: Spec::parse(spec).unwrap().allow };
        Access::new(Arc::new(grant), &Question::Review { pod: pod("db-0", "first") }, false)
    }

    fn connect(pod: &str, port: u16) -> Effect {
        Effect::Connect { to: Endpoint { pod: pod.into(), port, tls: None }, stream: 1 }
    }

    fn list(access: &mut Access, pods: &[Arc<Pod>]) {
        let selector = access.grant.allow.companions["watch"].selector.clone();
        let effect = Effect::Companions { name: "watch".into(), selector };
        access.check(&effect).unwrap();
        access.learn(&effect, &Reply::Pods(pods.to_vec()));
    }

    #[test]
    fn a_name_allows_only_the_number_that_the_pod_gives_it() {
        let (mut access, read) = (access(), Effect::Ports { pod: "db-0".into() });
        assert_eq!(access.prerequisite(&connect("db-0", 80)), None);
        assert_eq!(access.prerequisite(&connect("db-0", 81)).as_ref(), Some(&read));
        assert!(access.check(&connect("db-0", 81)).is_err());
        let named = |name: &str, number| NamedPort { name: name.into(), number, container: "app".into() };
        access.learn(&read, &Reply::Ports(vec![named("admin", 81), named("debug", 82)]));
        assert_eq!((access.check(&connect("db-0", 81)), access.prerequisite(&connect("db-0", 82))), (Ok(()), None));
        assert_eq!(access.check(&connect("db-0", 82)), Err(unlisted("debug", "ports")));
    }

    #[test]
    fn a_companion_has_only_its_own_ports_and_no_commands() {
        let mut access = access();
        assert!(access.check(&connect("watch-0", 90)).is_err());
        list(&mut access, &[pod("watch-0", "w")]);
        assert_eq!(access.check(&connect("watch-0", 90)), Ok(()));
        assert_eq!(access.check(&connect("watch-0", 80)), Err(unlisted("80", "companions.watch.ports")));
        assert_eq!(access.check(&connect("db-0", 90)), Err(unlisted("90", "ports")));
        let (argv, stdin) = Default::default();
        let exec = Effect::Exec { pod: "watch-0".into(), container: "app".into(), argv, stdin, read_only: true };
        assert!(matches!(access.check(&exec), Err(IoError::Denied(_))));
    }

    #[test]
    fn a_call_that_may_only_look_runs_only_commands_that_are_said_to_change_nothing() {
        let access = Access { read_only: true, ..access() };
        let may_run = |container: &str, read_only| {
            let (pod, container, (argv, stdin)) = ("db-0".into(), container.into(), Default::default());
            access.check(&Effect::Exec { pod, container, argv, stdin, read_only }).is_ok()
        };
        assert_eq!([may_run("app", true), may_run("app", false), may_run("other", true)], [true, false, false]);
    }

    #[test]
    fn only_a_declared_selector_lists_pods_and_a_successor_opens_no_port() {
        let mut access = access();
        for name in ["watch", "other"] {
            let effect = Effect::Companions { name: name.into(), selector: Default::default() };
            assert_eq!(access.check(&effect), Err(unlisted(name, "companions")));
        }
        list(&mut access, &[pod("db-0", "second")]);
        assert!(access.check(&connect("db-0", 90)).is_err());
        list(&mut access, &[pod("db-0", "first")]);
        assert_eq!([80, 90].map(|port| access.check(&connect("db-0", port))), [Ok(()), Ok(())]);
    }
}
