//! Tries what each policy needs from the cluster: the rights that its namespace must lend, and the way to its pods.

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};

use super::findings::{Doctor, Finding};
use super::rights;
use crate::config::names::Install;
use crate::config::policy::{LABEL, SPEC_KEY, Source, Spec};
use crate::domain::coverage::SELECTS_NOTHING;
use crate::k8s::probe::{self, FINE, Probed};
use crate::k8s::{convert, explain, live, live_pdbs, timed, workload};

pub async fn examine(doctor: &mut Doctor, served: &[String], has_webhook: bool) -> Result<()> {
    match unlabelled(&doctor.client, served).await {
        Ok(found) => found.into_iter().try_for_each(|(part, finding)| doctor.report(&part, Ok(finding)).map(drop))?,
        Err(error) => _ = doctor.report("labels of policies", Err(error))?,
    }
    let sources = match list(&doctor.client, served).await {
        Ok(sources) if sources.is_empty() => {
            let why = "there are none, so no lent right and no way to a pod is tried";
            return doctor.report("policies", Ok(Finding::Skipped(why.into()))).map(drop);
        }
        Ok(sources) => sources,
        Err(error) => return doctor.report("policies", Err(error)).map(drop),
    };
    for source in sources {
        let (namespace, policy) = (&source.namespace, format!("{}/{}", source.namespace, source.name));
        let spec = match source.text().and_then(|text| doctor.bundled.spec(&text, SPEC_KEY)) {
            Ok(spec) => spec,
            Err(error) => {
                doctor.report(
                    &format!("policy {policy}"),
                    Ok(Finding::broken(explain(&error), "correct its policy.yaml")),
                )?;
                continue;
            }
        };
        if let Some(finding) = selector(&doctor.client, namespace, &spec).await.transpose() {
            doctor.report(&format!("selector of {policy}"), finding)?;
        }
        if let Some(finding) = closed_pdb(&doctor.client, namespace, &spec).await.transpose() {
            doctor.report(&format!("PodDisruptionBudgets of {policy}"), finding)?;
        }
        if let Some(finding) = rights::lent(&doctor.client, &doctor.install, namespace, &spec).await.transpose() {
            doctor.report(&format!("lent rights of {policy}"), finding)?;
        }
        if let Some(finding) =
            way_to_pod(&doctor.client, &doctor.install, namespace, &spec, has_webhook).await.transpose()
        {
            doctor.report(&format!("way to the pods of {policy}"), finding)?;
        }
    }
    Ok(())
}

async fn selector(client: &Client, namespace: &str, spec: &Spec) -> Result<Option<Finding>> {
    // One pod settles it, with no need to read every workload of the namespace for each policy.
    let one = ListParams::default().labels(&spec.selector.query()).limit(1);
    if !timed(Api::<Pod>::namespaced(client.clone(), namespace).list_metadata(&one)).await?.items.is_empty() {
        return Ok(None);
    }
    let selected = workload::selected(client, namespace, &spec.selector).await?;
    Ok(selected.is_empty().then(|| Finding::Doubtful(SELECTS_NOTHING.into())))
}

/// Karpenter and the Cluster Autoscaler send no eviction to a node that has such a pod, so no policy ever hears of one.
async fn closed_pdb(client: &Client, namespace: &str, spec: &Spec) -> Result<Option<Finding>> {
    let mut closed = live_pdbs(client, namespace).await?;
    closed.retain(|pdb| pdb.is_counted && pdb.expected > 0 && pdb.needed >= pdb.expected);
    if closed.is_empty() {
        return Ok(None);
    }
    let pods = live::matching_pods(client, namespace, std::slice::from_ref(&spec.selector)).await?;
    Ok(closed.iter().find(|pdb| pods.iter().any(|pod| pdb.selects(&pod.labels))).map(|pdb| {
        Finding::Doubtful(format!(
            "{} allows no eviction, so autoscalers skip its pods' nodes and never ask; give it maxUnavailable: 1, \
             since the policy holds the pods anyway",
            pdb.name
        ))
    }))
}

/// Finds each ConfigMap that holds a policy which no host will ever see. Only those with such a key are read whole.
async fn unlabelled(client: &Client, served: &[String]) -> Result<Vec<(String, Finding)>> {
    let has_key = |map: PartialObjectMeta<ConfigMap>| {
        let is_labelled = map.labels().get(LABEL).is_some_and(|value| value == "true");
        let fields = map.managed_fields().iter().filter_map(|entry| entry.fields_v1.as_ref());
        let keys = fields.flat_map(|fields| [&fields.0["f:data"], &fields.0["f:binaryData"]]);
        let is_meant = !is_labelled && keys.into_iter().any(|keys| keys.get(format!("f:{SPEC_KEY}")).is_some());
        map.namespace().filter(|namespace| is_meant && served.contains(namespace)).map(|it| (it, map.name_any()))
    };
    let mut found = Vec::new();
    for (namespace, name) in live::paged(Api::all(client.clone()), "", has_key).await?.into_iter().flatten() {
        let map = timed(Api::<ConfigMap>::namespaced(client.clone(), &namespace).get_opt(&name)).await?;
        // Other programs have files of that name too.
        if map.is_some_and(|map| Source::of(map).spec().is_ok()) {
            let fix = format!("kubectl -n {namespace} label configmap {name} {LABEL}=true --overwrite");
            let finding = Finding::broken(format!("it holds a policy, and lacks the label {LABEL}=true"), fix);
            found.push((format!("ConfigMap {namespace}/{name}"), finding));
        }
    }
    Ok(found)
}

/// Without their modules.
async fn list(client: &Client, served: &[String]) -> Result<Vec<Source>> {
    let params = ListParams::default().labels(&format!("{LABEL}=true")).limit(20);
    let without_module = |map| {
        let mut source = Source::of(map);
        source.module = None;
        source
    };
    let mut sources = live::paged_by(Api::all(client.clone()), params, without_module).await?;
    sources.retain(|source| served.contains(&source.namespace));
    Ok(sources)
}

/// Has the host connect to one ready pod. One port that answers is enough, since an app may open the others later.
async fn way_to_pod(
    client: &Client,
    install: &Install,
    namespace: &str,
    spec: &Spec,
    has_webhook: bool,
) -> Result<Option<Finding>> {
    if spec.allow.ports.is_empty() {
        return Ok(None);
    }
    if !has_webhook {
        return Ok(Some(Finding::Skipped("the host can be asked to dial only through its webhook".into())));
    }
    let pods = live::matching_pods(client, namespace, std::slice::from_ref(&spec.selector)).await?;
    let Some(pod) = pods.iter().find(|pod| pod.ready && pod.is_staying()) else {
        return Ok(Some(Finding::Skipped("it selects no ready pod".into())));
    };
    let whole = timed(Api::<Pod>::namespaced(client.clone(), namespace).get(&pod.name)).await?;
    let (named, mut failures) = (convert::details(whole).ports, Vec::new());
    for allowed in &spec.allow.ports {
        let Some(port) = allowed.resolve(&named) else {
            failures.push(format!("{} has no TCP port named {allowed}", pod.name));
            continue;
        };
        let question = [("namespace", namespace.into()), ("pod", pod.name.clone()), ("port", port.to_string())];
        match probe::ask(client, &install.namespace, question.map(|(key, value)| (key.into(), value)).into()).await? {
            Probed::Answer(answer) if answer == FINE => {
                return Ok(Some(Finding::Fine(format!("the host reaches {}:{port}", pod.name))));
            }
            Probed::Answer(why) | Probed::Unreachable(why) => failures.push(why),
            Probed::NoWebhook => failures.push("the webhook did not answer".into()),
        }
    }
    let fix = format!(
        "check `allow.ports` against what the app listens on, and let namespace {} in through any NetworkPolicy",
        install.namespace
    );
    Ok(Some(Finding::broken(failures.join("; "), fix)))
}
