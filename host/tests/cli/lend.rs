//! `offramp lend`. The end-to-end tests show that a real API server finds its roles to be enough.

use serde_json::{Value, json};

use crate::Desk;

const PULLED: &str = "pullSecret: pull\nmodule: oci://registry.example/a@sha256:";

fn lend(keys: &str, flags: &str) -> Result<String, String> {
    let keys = keys.replace("sha256:", &format!("sha256:{}", "0".repeat(64)));
    let desk = Desk::new();
    desk.write("policy.yaml", format!("selector: {{matchLabels: {{app: db}}}}\n{keys}"));
    desk.run(format!("lend policy.yaml {flags}").trim_end())
}

fn objects(keys: &str, flags: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(lend(keys, flags).unwrap().split("note: ").next().unwrap()).unwrap()
}

#[test]
fn it_lends_what_the_policy_names_and_no_more() {
    let allow = "allow: {ports: [80], secrets: [login, ca, login], reads: [jobs.batch], exec: [app]}";
    let [role, binding] = &objects(&format!("{allow}\n{PULLED}"), "--name db -n 123 --host-namespace ops")[..] else {
        panic!("it is not a Role and a RoleBinding")
    };
    let rules = json!([
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["ca", "login", "pull"], "verbs": ["get"]},
        {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["get", "create"]},
    ]);
    assert_eq!(role["rules"], rules);
    assert_eq!(role["metadata"], json!({"name": "offramp-ops-lent-db", "namespace": "123"}));
    assert_eq!((&binding["metadata"], &binding["roleRef"]["name"]), (&role["metadata"], &role["metadata"]["name"]));
    assert_eq!(binding["subjects"], json!([{"kind": "ServiceAccount", "name": "offramp", "namespace": "ops"}]));
}

#[test]
fn a_policy_that_needs_nothing_gets_an_empty_role() {
    assert_eq!(objects("allow: {ports: [80]}", "")[0]["rules"], json!([]));
}

#[test]
fn with_no_name_one_policy_does_not_take_the_role_of_another() {
    let name = |secret| objects(&format!("allow: {{secrets: [{secret}]}}"), "")[0]["metadata"]["name"].take();
    assert!(name("a") == name("a") && name("a") != name("b"));
}

#[test]
fn a_cluster_policy_is_lent_its_pull_secret_only_in_the_hosts_namespace() {
    let keys = format!("namespaceSelector: {{}}\nallow: {{secrets: [login]}}\n{PULLED}");
    assert!(lend(&keys, "").unwrap_err().contains("name one with --namespace"));
    let lent = |role: &Value| json!([role["metadata"]["namespace"], role["rules"][0]["resourceNames"]]);
    let roles: Vec<Value> = objects(&keys, "-n team").iter().step_by(2).map(lent).collect();
    assert_eq!(roles, [json!(["team", ["login"]]), json!(["offramp-system", ["pull"]])]);
}

#[test]
fn what_no_namespace_can_lend_is_refused() {
    assert!(lend("allow: {reads: [nodes]}", "").unwrap_err().contains("not namespaced"));
    assert!(lend("allow: {reads: [secrets]}", "").unwrap_err().contains("name each in allow.secrets"));
}

#[test]
fn each_config_map_of_a_file_gets_a_loan_in_its_own_namespace() {
    let desk = Desk::new();
    let map = |name: &str, namespace: &str| {
        let policy = "module: bundled:connections\nselector: {matchLabels: {app: web}}";
        let metadata = json!({"name": name, "namespace": namespace});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"policy.yaml": policy}})
    };
    desk.write("trial.yaml", format!("{}\n---\n{}", map("web", "shop"), map("api", "bank")));
    let loans: Vec<Value> = serde_saphyr::from_multiple(&desk.run("lend trial.yaml").unwrap()).unwrap();
    let roles = loans.iter().filter(|it| it["kind"] == "Role");
    let roles = Vec::from_iter(roles.map(|it| json!([it["metadata"], it["rules"][0]["resources"]])));
    let role = |name: &str, namespace: &str| json!([{"name": name, "namespace": namespace}, ["pods/exec"]]);
    assert_eq!(roles, [role("offramp-lent-web", "shop"), role("offramp-lent-api", "bank")]);
    assert!(desk.run("lend trial.yaml --name web").unwrap_err().contains("leave out --name"));
}
