//! The Helm chart, under Helm 3 and Helm 4.

use std::process::Command;

use offramp_testbed::{ControlPlane, Output, PlaneSetup, eventually, run, source};
use serde_json::{Value, json};

use crate::printed;

const HELMS: [&str; 2] = ["helm3", "helm"];

fn objects(yaml: &str) -> Vec<Value> {
    let mut all: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap();
    all.retain(Value::is_object);
    all.sort_by_key(|it| format!("{} {} {}", it["kind"], it["metadata"]["name"], it["metadata"]["namespace"]));
    all
}

fn template(helm: &str, words: &str, values: &Value) -> Output {
    let mut command = Command::new(helm);
    command.args(["template", "offramp", "--namespace=offramp-system", "--values=-"]).arg(source("deploy/chart"));
    run(command.args(words.split_whitespace()), values.to_string().as_bytes())
}

#[test]
fn the_manifests_the_kustomization_and_the_chart_do_not_drift() {
    let fix = "run `offramp install > deploy/manifests/offramp.yaml`";
    assert!(std::fs::read_to_string(source("deploy/manifests/offramp.yaml")).unwrap() == printed(""), "{fix}");
    let kustomized = run(Command::new("kubectl").arg("kustomize").arg(source("deploy/manifests")), b"").ok();
    assert_eq!(objects(&kustomized), objects(&printed("")));
    for (values, flags) in [
        ("", ""),
        ("--namespace ops --set namespaces={a,b}", "--host-namespace ops --namespaces a,b"),
        ("--set runFlags={--paused}", "-- --paused"),
        ("--set certManager.enabled=false --set webhook.enabled=true", ""),
        ("--set certManager.enabled=true --set image.repository=i,image.tag=20", "--cert-manager --image i:20"),
        ("--set webhook.enabled=false --set openshift=true", "--no-webhook --openshift"),
        ("--set webhook.port=10250", "--webhook-port 10250"),
        (
            "--set excludeNamespaces={a,b} --set excludeNamespaceLabels={x.io/y,k=v}",
            "--exclude-namespaces a,b --exclude-namespace-labels x.io/y,k=v",
        ),
    ] {
        // Helm makes the namespace itself.
        let expected: Vec<_> = objects(&printed(flags)).into_iter().filter(|it| it["kind"] != "Namespace").collect();
        for helm in HELMS {
            let chart = objects(&template(helm, &format!("--set crds.keep=false {values}"), &json!({})).ok());
            assert_eq!(chart.len(), expected.len(), "{helm} {values}");
            chart.iter().zip(&expected).for_each(|(chart, expected)| assert_eq!(chart, expected, "{helm} {values}"));
        }
    }
}

#[test]
fn each_value_reaches_the_manifests() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let of_pod = json!({
        "imagePullSecrets": [{"name": "pull"}],
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"pool": "true"},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
    });
    let mut values = json!({
        "image": {"repository": "own/offramp", "tag": "1", "digest": digest, "pullPolicy": "Always"},
        "replicaCount": 3,
        "resources": {"limits": {"memory": "2Gi"}},
        "podLabels": {"team": "platform"},
        "podAnnotations": {"note": "$PREFIX: yes"},
        "runFlags": ["--record-dir=/records"],
        "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://proxy"}],
        "volumes": [{"name": "records", "emptyDir": {}}],
        "volumeMounts": [{"name": "records", "mountPath": "/records"}],
        "crds": {"enabled": false},
        "prometheus": {"serviceMonitor": {"enabled": true, "labels": {"release": "main"}}, "rule": {"enabled": true}},
    });
    values.as_object_mut().unwrap().extend(of_pod.as_object().unwrap().clone());
    for helm in HELMS {
        let all = objects(&template(helm, "", &values).ok());
        let of = |kind: &str| all.iter().find(|it| it["kind"] == kind);
        let spec = &of("Deployment").unwrap()["spec"];
        let (pod, container) = (&spec["template"]["spec"], &spec["template"]["spec"]["containers"][0]);
        of_pod.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(pod[key], *value, "{key}"));
        for (key, list) in [
            ("runFlags", &container["args"]),
            ("extraEnv", &container["env"]),
            ("volumes", &pod["volumes"]),
            ("volumeMounts", &container["volumeMounts"]),
        ] {
            assert_eq!(list.as_array().unwrap().last(), Some(&values[key][0]), "{key}");
        }
        assert_eq!(
            [&container["image"], &container["imagePullPolicy"]],
            [&json!(format!("own/offramp@{digest}")), &json!("Always")]
        );
        assert_eq!((&spec["replicas"], &container["resources"]["limits"]), (&json!(3), &values["resources"]["limits"]));
        assert_eq!(spec["template"]["metadata"]["labels"]["team"], "platform");
        assert_eq!(spec["template"]["metadata"]["annotations"], values["podAnnotations"]);
        assert_eq!(of("ServiceMonitor").unwrap()["metadata"]["labels"]["release"], "main");
        let alerts = objects(&std::fs::read_to_string(source("deploy/monitoring/alerts.yaml")).unwrap());
        assert_eq!(of("PrometheusRule").unwrap()["spec"], alerts[0]);
        assert!(of("CustomResourceDefinition").is_none());
    }
}

#[test]
fn an_unknown_key_or_a_wrong_value_is_refused_by_name() {
    for (words, named) in [
        ("--set toleration[0].key=a", "toleration"),
        ("--set certManager.enable=true", "enable"),
        ("--set image.registry=a", "registry"),
        ("--set webhook=false", "webhook"),
        ("--set webhook.port=443", "port"),
        ("--set namespaces={offramp-system}", "its own namespace"),
    ] {
        HELMS
            .iter()
            .for_each(|helm| assert!(template(helm, words, &json!({})).err().contains(named), "{helm} {words}"));
    }
}

#[test]
fn the_chart_has_no_symlink() {
    assert_eq!(run(Command::new("find").arg(source("deploy/chart")).args(["-type", "l"]), b"").ok(), "");
}

#[test]
fn it_installs_upgrades_uninstalls_and_installs_again_under_any_name() {
    for program in HELMS {
        let plane = ControlPlane::with(PlaneSetup { no_crds: true, ..PlaneSetup::default() });
        let helm = |words: &str| plane.helm(program, words).ok();
        let installed = || plane.kubectl(&["get", "--ignore-not-found", "-o=name", "-f-"], printed("").as_bytes()).ok();
        assert!(helm("install offramp deploy/chart -n offramp-system --create-namespace").contains("offramp doctor"));
        helm("upgrade offramp deploy/chart -n offramp-system --set=image.tag=next");
        assert_eq!(installed().lines().count(), objects(&printed("")).len());
        assert!(plane.kubectl(&["get", "deployments", "-A", "-o=wide"], b"").ok().contains("offramp:next"));
        helm("install second deploy/chart -n other --create-namespace --set namespaces={default}");
        helm("uninstall second -n other");
        helm("uninstall offramp -n offramp-system");
        eventually("only the namespace and the CRDs are left", || installed().lines().count() == 4);
        helm("install renamed deploy/chart -n offramp-system");
        assert_eq!(installed().lines().count(), objects(&printed("")).len());
    }
}
