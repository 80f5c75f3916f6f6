//! Sets a scenario up, and takes its steps.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::file::{Claims, DeploymentShorthand, Preview, Scenario, SetShorthand, Step};
use super::world::{State, World};
use super::{expect, objects};
use crate::domain::model::*;
use crate::k8s::convert;
use crate::plugin::sandbox::{Policy, Sandbox};
use crate::simulation::cluster::{Cluster, Rolling};
use crate::support::sync::lock;
use crate::support::yaml::{self, Whole};

/// 2030-01-01T00:00:00Z, unless a pasted pod is younger.
const START: Time = Time(1_893_456_000_000);
const MAX_REPLICAS: u32 = 100;
const LONGEST_WAIT: Millis = 31 * 24 * HOUR;

pub struct Ran {
    /// Empty if it passed.
    pub differences: Vec<String>,
    pub timeline: String,
    /// What may be why it passed or failed, such as a call that had no scripted reply.
    pub warnings: Vec<String>,
    /// On the fake clock.
    pub elapsed: Millis,
}

pub async fn run(sandbox: &Sandbox, policy: Arc<Policy>, scenario: &Scenario) -> Result<Ran> {
    ensure!(
        scenario.steps.iter().any(|step| matches!(step, Step::Expect(_))),
        "it has no `expect` step, so it could never fail"
    );
    let mut world = set_up(sandbox, policy, scenario).await?;
    let mut differences = Vec::new();
    for (index, step) in scenario.steps.iter().enumerate() {
        let found = take(&mut world, step).await.with_context(|| format!("step {}", index + 1))?;
        differences.extend(found.into_iter().map(|difference| format!("step {}: {difference}", index + 1)));
        if !differences.is_empty() {
            world.note(format!("step {} fails here", index + 1));
            break;
        }
    }
    let warnings = lock(&world.app).warnings.iter().cloned().collect();
    Ok(Ran {
        warnings,
        differences,
        timeline: world.state.timeline.to_string(),
        elapsed: world.cluster.now.since(world.start),
    })
}

async fn set_up<'a>(sandbox: &'a Sandbox, policy: Arc<Policy>, scenario: &Scenario) -> Result<World<'a>> {
    let (sets, others): (Vec<_>, Vec<_>) = objects::flatten(std::slice::from_ref(&scenario.objects))
        .into_iter()
        .partition(|it| it["kind"] == "StatefulSet");
    ensure!(
        scenario.set.is_none() || scenario.deployment.is_none(),
        "a scenario takes `set` or `deployment`, not both"
    );
    let shorthand = scenario.deployment.as_ref().map(DeploymentShorthand::as_set).or(scenario.set.clone());
    let (set, template) = match (&shorthand, sets.as_slice()) {
        (Some(set), []) => from_shorthand(set, &policy),
        (None, [object]) => from_manifest(object)?,
        (None, []) => Default::default(),
        _ => bail!("a scenario takes one StatefulSet, under `set` or among `objects`, or else one `deployment`"),
    };
    ensure!(set.replicas <= MAX_REPLICAS, "a scenario's set may have {MAX_REPLICAS} replicas");
    let selected = set.name.is_empty()
        || (set.first_ordinal..=set.range().end).any(|n| policy.spec.selector.matches(&set.labels_of(n)));
    ensure!(selected, "the policy's selector matches no pod of {}", set.name);

    let pods = others.iter().filter(|object| object["kind"] == "Pod").map(|pod| typed(pod).map(convert::pod));
    let start =
        pods.collect::<Result<Vec<_>>>()?.iter().map(latest_time).max().filter(|time| *time > Time(0)).unwrap_or(START);
    // The set has been up for a day.
    let mut cluster = Cluster::new(set, template, Time(start.0.saturating_sub(24 * HOUR)));
    cluster.rolling = scenario.deployment.as_ref().map(strategy).transpose()?;
    cluster.fill();
    cluster.now = start;
    let manifest = sets.first().map(|set| Value::clone(set));
    let mut world = World { sandbox, policy, cluster, manifest, app: Arc::default(), start, state: State::default() };
    lock(&world.app).script(&scenario.app)?;
    others.into_iter().try_for_each(|object| apply(&mut world, object))?;
    lock(&world.app).specs.set_template(shorthand.as_ref(), sets.first().copied())?;
    world.run_until(start).await?;
    Ok(world)
}

fn typed<T: DeserializeOwned>(object: &Value) -> Result<T> {
    objects::typed(object).map_err(yaml::reworded)
}

fn latest_time(pod: &Pod) -> Time {
    let ends = pod.containers.iter().filter_map(|container| match &container.state {
        ContainerState::Terminated(end) => end.finished_at,
        _ => None,
    });
    ends.chain(pod.ready_changed_at).fold(pod.created_at, Time::max)
}

fn from_shorthand(shorthand: &SetShorthand, policy: &Policy) -> (Set, Pod) {
    let labels = shorthand.labels.clone().unwrap_or_else(|| policy.spec.selector.match_labels.clone());
    let mut match_labels = labels.clone();
    match_labels.retain(|key, _| policy.spec.selector.match_labels.contains_key(key));
    let set = Set {
        selector: Selector { match_labels, ..Selector::default() },
        name: shorthand.name.clone(),
        uid: shorthand.name.clone(),
        replicas: shorthand.replicas.0.into(),
        service_name: Some(shorthand.name.clone()),
        template_labels: labels,
        ordered: !shorthand.parallel,
        strategy: Strategy::Rolling { partition: 0 },
        claim_templates: (shorthand.claims != Claims::None).then(|| "data".into()).into_iter().collect(),
        deletes_claims: shorthand.claims == Claims::Deleted,
        ..Set::default()
    };
    let name = shorthand.container.clone().unwrap_or(shorthand.name.clone());
    let (containers, annotations) = (vec![Container { name, ..Container::default() }], shorthand.annotations.clone());
    (set, Pod { containers, annotations, ..Pod::default() })
}

fn strategy(shorthand: &DeploymentShorthand) -> Result<Rolling> {
    let count = |given: Option<Whole<u16>>, default| given.map_or(default, |count| u32::from(count.0));
    let (surge, unavailable) = (count(shorthand.max_surge, 1), count(shorthand.max_unavailable, 0));
    ensure!(surge + unavailable > 0, "maxSurge and maxUnavailable are both 0, so nothing could roll; raise one");
    Ok(Rolling::new(surge, (!shorthand.recreate).then_some(unavailable)))
}

fn from_manifest(object: &Value) -> Result<(Set, Pod)> {
    let mut set = convert::set(typed(object)?);
    ensure!(!set.name.is_empty(), "the StatefulSet needs metadata.name");
    set.uid = set.name.clone();
    Ok((set, convert::pod(typed(&object["spec"]["template"])?)))
}

fn apply(world: &mut World, object: &Value) -> Result<()> {
    // Cleanup is woken by a change to anything that it may have read.
    world.state.reviewed.clear();
    if object["kind"] != "Pod" {
        ensure!(object["kind"] != "StatefulSet", "change the set with `scale` and `rollout`");
        return lock(&world.app).lent.put(object);
    }
    let mut pod = convert::pod(typed(object)?);
    ensure!(!pod.name.is_empty(), "a Pod needs metadata.name");
    if pod.created_at == Time(0) {
        pod.created_at = world.cluster.now;
    }
    let (name, pasted) = (pod.name.clone(), pod.clone());
    // A pod of the set keeps its place in it, and takes the rest from the manifest.
    let of_set = world.cluster.edit_pod(&name, |own| {
        let Pod { uid, ordinal, owners, claims, labels: mut merged, .. } = own.clone();
        merged.extend(pasted.labels.clone());
        *own = Pod { uid, ordinal, owners, claims, labels: merged, ..pasted };
    });
    if !of_set {
        pod.uid = if pod.uid.is_empty() { format!("{name}.{}", pod.created_at.0) } else { pod.uid };
        world.state.loose.insert(name.clone(), Arc::new(pod));
    }
    let stored = world.cluster.pod(&name).or(world.state.loose.get(&name));
    stored.map_or(Ok(()), |pod| lock(&world.app).specs.put(pod, object))
}

/// Returns how the world differs from what the step expects.
async fn take(world: &mut World<'_>, step: &Step) -> Result<Vec<String>> {
    let now = world.cluster.now;
    let pod = |world: &World, name: &str| {
        let names: Vec<_> = world.cluster.pods.iter().map(|pod| pod.name.as_str()).collect();
        world
            .cluster
            .pod(name)
            .cloned()
            .with_context(|| format!("the set has no pod {name} now; it has [{}]", names.join(", ")))
    };
    if matches!(step, Step::Scale(_) | Step::Rollout(_)) {
        ensure!(!world.cluster.set.name.is_empty(), "there is no StatefulSet; add `set: {{name: db, replicas: 3}}`");
    }
    if let Step::Pending(name) | Step::Unready(name) | Step::Ready(name) = step {
        let set = &world.cluster.set.name;
        ensure!(
            split_ordinal(name).is_some_and(|(of, _)| of == set),
            "{name} is not a pod of the set; write {set}-<ordinal>"
        );
    }
    let done = match step {
        Step::Expect(expect) if expect.is_empty() => bail!("`expect` names nothing to check"),
        Step::Expect(expect) => return Ok(expect::differences(world, expect)),
        Step::Wait(span) if span.0 > LONGEST_WAIT => bail!("one `wait` may last 31 days"),
        Step::Wait(span) => return world.run_until(now + span.0).await.map(|()| Vec::new()),
        Step::Scale(replicas) => {
            ensure!(u32::from(replicas.0) <= MAX_REPLICAS, "a scenario's set may have {MAX_REPLICAS} replicas");
            world.cluster.edit_set(|set| set.replicas = replicas.0.into());
            format!("scale to {}", replicas.0)
        }
        Step::Rollout(revision) => {
            world.cluster.change_template(format!("{}-{revision}", world.cluster.set.name));
            format!("roll out {revision}")
        }
        Step::Evict(name) => {
            world.state.evicting.insert(name.clone(), (pod(world, name)?.uid.clone(), now));
            format!("evict {name}")
        }
        Step::StopEvicting(name) => {
            world.state.evicting.remove(name).with_context(|| format!("{name} is not being evicted"))?;
            format!("stop evicting {name}")
        }
        Step::Delete(name) => {
            ensure!(world.state.loose.contains_key(name) || pod(world, name).is_ok(), "there is no pod {name} now");
            world.delete(name);
            format!("delete {name}")
        }
        Step::Release(name) => {
            let uid = pod(world, name)?.uid.clone();
            world.cluster.edit_pod(name, |pod| drop(pod.annotations.insert(RELEASED.into(), uid)));
            format!("release {name}")
        }
        Step::Kill(name) => {
            world.cluster.remove(&pod(world, name)?.name);
            format!("{name} dies")
        }
        Step::Crash(name) => {
            world.cluster.crash(&pod(world, name)?.name);
            format!("{name} crashes")
        }
        Step::Pending(name) => {
            world.state.pending.insert(name.clone());
            format!("new pods called {name} stay Pending")
        }
        Step::Unready(name) | Step::Ready(name) => {
            let ready = matches!(step, Step::Ready(_));
            world.state.pending.remove(name);
            world.state.unready.remove(name);
            world.state.unready.extend((!ready).then(|| name.clone()));
            world.cluster.run(name, ready);
            format!("{name} is {}", if ready { "ready" } else { "unready" })
        }
        Step::Preview(Preview { pod: name, cause }) => {
            return world.preview(&pod(world, name)?, cause.unwrap_or(Cause::Eviction)).await.map(|()| Vec::new());
        }
        Step::RestartHost => {
            (world.state.driver, world.state.observer) = Default::default();
            "the host restarts".into()
        }
        Step::App(scripts) => lock(&world.app).script(scripts).map(|()| "the app's replies change".into())?,
        Step::Apply(all) => objects::flatten(std::slice::from_ref(all))
            .into_iter()
            .try_for_each(|object| apply(world, object))
            .map(|()| "objects are applied".into())?,
    };
    world.note(done);
    world.run_until(now).await.map(|()| Vec::new())
}
