//! The names that an install and a running host must agree on.

use crate::domain::model::Owner;

pub const GROUP: &str = "offramp.dev";
pub const DEFAULT_NAMESPACE: &str = "offramp-system";
/// The ServiceAccount, Service, Deployment and Lease.
pub const HOST: &str = "offramp";
pub const CERTIFICATE_SECRET: &str = "offramp-webhook";
pub const WEBHOOK_PORT: u16 = 9443;
pub const HEALTH_PORT: u16 = 9090;
/// On an Eviction that a webhook has let through.
pub const ADMITTED: &str = "offramp.dev/admitted";
/// On a node: the time at which it dies.
pub const NODE_DEADLINE: &str = "offramp.dev/deadline";
/// The Guard that holds a namespace's held list.
pub const HELD_LIST: &str = "pods.held";
/// The same in the host's namespace, for the cluster policies.
pub const CLUSTER_HELD_LIST: &str = "cluster.held";
/// The label of a Guard that its namespace's own gates need not read.
pub const LISTED: &str = "offramp.dev/listed";
/// The label of a pod whose delete is refused while no host answers.
pub const NEEDS_HOST: &str = "offramp.dev/needs-host";
/// The label of a held workload's pods and claims. Its value is a StatefulSet's name or a Deployment's UID.
pub(crate) const GUARDED: &str = "offramp.dev/guarded";
/// On a claim that the host has made its namespace an owner of.
pub(crate) const NAMESPACE_OWNER: &str = "offramp.dev/owned-by-namespace";
/// Its value if the claim is still to go with its set.
pub(crate) const UNTIL_SET_GOES: &str = "until-the-set-is-deleted";
/// On a dry run that only tests the install.
pub(crate) const PROBE: &str = "offramp.dev/probe";
/// On an event, and on the copy of a policy.
pub(crate) const POLICY_DIGEST: &str = "offramp.dev/policy-digest";

/// One install, known by the host's namespace. Several can share a cluster if their scopes differ.
#[derive(Clone, Debug, clap::Args)]
pub struct Install {
    /// The host's own namespace
    #[arg(long = "host-namespace", env = "OFFRAMP_NAMESPACE", value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = namespace)]
    pub namespace: String,
    /// Serve only these namespaces, not all
    #[arg(long = "namespaces", value_name = "A,B", value_delimiter = ',', value_parser = namespace)]
    pub scope: Vec<String>,
}

impl Install {
    /// The name of the webhook configuration and the ClusterRole, and the start of all other cluster-wide names.
    pub fn prefix(&self) -> String {
        if self.namespace == DEFAULT_NAMESPACE { HOST.into() } else { format!("{HOST}-{}", self.namespace) }
    }

    /// What to watch: each namespace in scope, or None for the whole cluster.
    pub fn watched(&self) -> Vec<Option<String>> {
        if self.scope.is_empty() { vec![None] } else { self.scope.iter().cloned().map(Some).collect() }
    }

    /// The command with which a namespace lends one of the ready-made roles.
    pub fn lend_command(&self, namespace: &str, what: &str) -> String {
        let role = format!("{}-{what}", self.prefix());
        format!(
            "kubectl -n {namespace} create rolebinding {role} --clusterrole {role} --serviceaccount {}:{HOST}",
            self.namespace
        )
    }

    /// The commands with which a namespace lends one kind, or one object of it.
    pub fn lend_read_command(&self, namespace: &str, kind: &str, name: Option<&str>) -> String {
        let role = format!("{HOST}-{}", name.unwrap_or(kind.split('.').next().unwrap_or(kind)));
        let rule = name.map_or("--verb get,list,watch".into(), |name| format!("--verb get --resource-name {name}"));
        format!(
            "kubectl -n {namespace} create role {role} --resource {kind} {rule} && \
             kubectl -n {namespace} create rolebinding {role} --role {role} --serviceaccount {}:{HOST}",
            self.namespace
        )
    }
}

pub fn namespace(name: &str) -> Result<String, &'static str> {
    let valid = crate::config::policy::is_dns_name(name) && name.len() <= 63 && !name.contains('.');
    valid.then(|| name.into()).ok_or("a namespace's name has at most 63 lower-case letters, digits and dashes")
}

/// What a cluster policy is called in the namespaces that it covers. No ConfigMap can have such a name, so no team's
/// policy can stand in for it.
pub(crate) fn cluster_policy_name(config_map: &str) -> String {
    format!("cluster/{config_map}")
}

/// The name of its ConfigMap, if this is a cluster policy.
pub(crate) fn cluster_policy_of(policy: &str) -> Option<&str> {
    policy.strip_prefix("cluster/")
}

/// A StatefulSet's own name, and a Deployment's with its kind. Any other owner's includes its UID, so it cannot collide.
pub fn guard_name(owner: &Owner) -> String {
    if owner.is_stateful_set() {
        return owner.name.clone();
    }
    if owner.is_unreplaced() {
        return "pods.unreplaced".into();
    }
    let readable = format!("{}.{}", owner.name, owner.kind.to_lowercase());
    if owner.is_deployment() && crate::config::policy::is_dns_name(&readable) {
        return readable;
    }
    let plain = |text: &str, max| {
        let kept: String =
            text.to_lowercase().chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(max).collect();
        Some(kept.trim_matches('-').to_string()).filter(|kept| !kept.is_empty()).unwrap_or("x".into())
    };
    format!("{}.{}.{}", plain(&owner.name, 120), plain(&owner.kind, 60), plain(&owner.uid, 60))
}
