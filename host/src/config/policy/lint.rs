//! Finds where a policy's `allow` cannot be what its settings and its module need. It knows no particular plugin, and
//! says nothing where a correct policy could look the same.

use serde_json::Value;

use super::{Module, Port, Spec, kinds};

/// Which ways out of the sandbox a module imports.
#[derive(Clone, Copy, Default)]
pub struct Imports {
    http: bool,
    tcp: bool,
    exec: bool,
    objects: bool,
    secrets: bool,
    /// It exports cleanup, which may need nothing from the app.
    cleans_up: bool,
}

impl Imports {
    pub fn of(module: &Module) -> Self {
        let has = |name| module.imports.iter().any(|import| import.strip_prefix("offramp:policy/") == Some(name));
        let http = has("http") || has("http2") || has("download");
        Self {
            http,
            tcp: has("tcp"),
            exec: has("exec") || has("exec-read-only"),
            objects: has("objects"),
            secrets: has("secrets"),
            cleans_up: module.abilities.cleanup,
        }
    }

    /// What can be assumed of a module that is not at hand, from what its policy allows.
    pub fn implied_by(spec: &Spec) -> Self {
        Self { tcp: spec.allow.all_ports().next().is_some(), exec: !spec.allow.exec.is_empty(), ..Self::default() }
    }

    fn dials(self) -> bool {
        self.http || self.tcp
    }
}

/// Says so if `settings.port` is one that the plugin would be denied.
pub fn port_flaw(spec: &Spec, imports: Imports) -> Option<String> {
    let port = match spec.settings.get("port")? {
        Value::String(text) => Port::parse(text)?,
        number => Port::parse(&number.as_u64()?.to_string())?,
    };
    // Only a pod can tell whether a name and a number are the same, and a plugin may mean something else by a word.
    let mut allowed = spec.allow.all_ports();
    let lacks = (!port.is_name() || allowed.clone().any(Port::is_name))
        && allowed.all(|other| *other != port && other.is_name() == port.is_name());
    // A command can reach the port from inside the pod.
    let may_exec = imports.exec && !spec.allow.exec.is_empty();
    (imports.dials() && !may_exec && lacks).then(|| {
        format!(
            "settings.port is {port}, which allow.ports lacks, so every call to it is denied; add {port} to allow.ports"
        )
    })
}

/// What is probably a mistake, and not surely enough to refuse the policy.
pub fn warnings(spec: &Spec, imports: Imports) -> Vec<String> {
    let mut warnings = denied_everything(spec, imports);
    let refusals = spec.allow.reads.iter().filter_map(|kind| kinds::refusal(kind));
    warnings.extend(refusals.map(|why| format!("allow.reads: {why}")));
    // These keys are how the SDK has every plugin name a Secret.
    for path in ["credentials.secret", "tls.secret", "tls.clientSecret"] {
        let named = path.split('.').fold(&spec.settings, |value, key| &value[key]).as_str();
        let unlisted = named.filter(|name| !spec.allow.secrets.iter().any(|allowed| allowed == name));
        warnings.extend(
            unlisted.filter(|_| imports.secrets || imports.dials()).map(|name| {
                format!("settings.{path} names the Secret {name}, which allow.secrets lacks; add it there")
            }),
        );
    }
    warnings
}

/// A module imports whatever any of its settings might need, so one unused import says nothing.
fn denied_everything(spec: &Spec, imports: Imports) -> Vec<String> {
    let (allow, no_ports) = (&spec.allow, spec.allow.all_ports().next().is_none());
    // Secrets serve the other imports, if there are any.
    let secrets_alone = imports.secrets && !(imports.dials() || imports.exec || imports.objects);
    let all = [
        (imports.http, "http", "ports", no_ports),
        (imports.tcp, "tcp", "ports", no_ports),
        (imports.exec, "exec", "exec", allow.exec.is_empty()),
        (imports.objects, "objects", "reads", allow.reads.is_empty()),
        (secrets_alone, "secrets", "secrets", allow.secrets.is_empty()),
    ];
    let imported = all.iter().filter(|(imported, ..)| *imported);
    // An interpreter imports the whole contract, whatever its script uses.
    let whole_contract = imports.http && imports.tcp && imports.exec && imports.objects && imports.secrets;
    if whole_contract || imports.cleans_up && !imports.objects || imported.clone().any(|(.., denied)| !denied) {
        return Vec::new();
    }
    let warn = |(_, import, key, _): &(_, &str, &str, _)| {
        format!("it imports {import}, and allow.{key} is empty, so any such call will be denied")
    };
    imported.map(warn).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_a_flaw_only_if_the_plugin_has_no_way_to_it() {
        let (none, exec) = (Imports::default(), Imports { exec: true, ..Imports::default() });
        let (http, both) = (Imports { http: true, ..none }, Imports { tcp: true, ..exec });
        for (port, allow, imports, flawed) in [
            ("80", "ports: [81]", Some(http), true),
            ("'80'", "", Some(both), true),
            ("80", "exec: [app]", Some(http), true),
            ("80", "ports: [81]", None, true),
            ("80", "ports: [81, 80]", Some(http), false),
            ("80", "exec: [app]", Some(both), false),
            ("80", "", Some(exec), false),
            ("admin", "", Some(http), false),
            ("admin", "ports: [web]", Some(http), true),
            ("admin", "ports: [web, admin]", Some(http), false),
            ("admin", "ports: [web, 80]", Some(http), false),
            ("80", "ports: [81, admin]", Some(http), false),
            ("80", "companions: {a: {selector: {matchLabels: {a: c}}, ports: [80]}}", Some(http), false),
            ("80", "", None, false),
            ("80", "ports: [81], exec: [app]", None, false),
        ] {
            let text = format!("selector: {{matchLabels: {{a: b}}}}\nsettings: {{port: {port}}}\nallow: {{{allow}}}");
            let spec = Spec::parse(&text).unwrap();
            assert_eq!(port_flaw(&spec, imports.unwrap_or(Imports::implied_by(&spec))).is_some(), flawed, "{text}");
        }
    }
}
