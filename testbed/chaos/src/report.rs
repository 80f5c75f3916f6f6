//! What is printed of a history.

use std::fmt::Write;

use offramp_testbed::built;

use crate::hosts::Hosts;
use crate::judge::{self, Breach, Scene, ending};
use crate::record::{Entry, Fact, Life, Pod, PodId, Which};
use crate::side::Side;
use crate::world::World;

/// How many of the last changes are printed, beside all the steps.
const SHORT: usize = 25;

pub struct Outcome {
    pub seed: u64,
    /// For each guarded pod that went, whether it needed a yes.
    pub departures: Vec<bool>,
    pub twin_finished: bool,
    pub failure: Option<String>,
}

pub async fn outcome(
    seed: u64,
    world: &World,
    record: &[Entry],
    breach: Option<Breach>,
    guarded: &Side,
    hosts: &Hosts,
) -> Outcome {
    let departures = judge::departures(record);
    let twin_finished = ending::unfinished(&Scene::after(record), Which::Twin).is_none();
    let Some(breach) = breach else { return Outcome { seed, departures, twin_finished, failure: None } };

    let heading = format!("seed {seed} broke the rule that {}: {}\n{world:?}", breach.rule.words(), breach.what);
    let guards = guards(guarded).await;
    let whole: Vec<_> = record.iter().map(line).chain(hosts.log_of(&guarded.namespace)).collect();
    let kept = keep(seed, &format!("{heading}\n{}\n{guards}", whole.join("\n")));
    let timeline = short_timeline(&record[..breach.entry.map_or(record.len(), |index| index + 1)]);
    Outcome { seed, departures, twin_finished, failure: Some(format!("{heading}\n{timeline}\n{guards}{kept}\n")) }
}

fn keep(seed: u64, text: &str) -> String {
    let folder = built("").join("chaos-failures");
    let file = folder.join(format!("{seed}.txt"));
    match std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&file, text)) {
        Ok(()) => format!("The whole record and the hosts' log are in {}", file.display()),
        Err(error) => format!("The whole record cannot be kept in {}: {error}", file.display()),
    }
}

async fn guards(side: &Side) -> String {
    let mut list = side.get("guards").await.unwrap_or_default();
    let mut text = String::new();
    for guard in list["items"].as_array_mut().into_iter().flatten() {
        if let Some(status) = guard["status"].as_object_mut() {
            status.remove("history");
            writeln!(text, "Guard {}, at the end: {}", guard["metadata"]["name"], guard["status"]).ok();
        }
    }
    text
}

fn short_timeline(record: &[Entry]) -> String {
    let is_twins = |entry: &&Entry| matches!(entry.fact, Fact::Pod(Which::Twin, _) | Fact::Claim(Which::Twin, _));
    let entries: Vec<_> = record.iter().filter(|entry| !is_twins(entry)).collect();
    let (earlier, last) = entries.split_at(entries.len().saturating_sub(SHORT));
    let is_step =
        |fact: &Fact| matches!(fact, Fact::Remark(_) | Fact::Notice(_) | Fact::NodeDead(_) | Fact::HostKilled);
    let steps = earlier.iter().filter(|entry| is_step(&entry.fact));
    steps.chain(last).map(|entry| line(entry)).collect::<Vec<_>>().join("\n")
}

fn line(entry: &Entry) -> String {
    let side = |which| if which == Which::Twin { "twin's " } else { "" };
    let text = match &entry.fact {
        Fact::Remark(text) => text.clone(),
        Fact::Wanted(workload) if workload.orphaned => format!("{} is orphaned", workload.name),
        Fact::Wanted(workload) => {
            format!("{} wants {} of {}", workload.name, workload.replicas, workload.template.image)
        }
        Fact::Policy(Some(policy)) => format!("in force: {policy:?}"),
        Fact::Policy(None) => "the policy is removed".into(),
        Fact::PolicyBroken => "a broken policy is stored".into(),
        Fact::Pod(which, pod) => format!("{}{}: {}", side(*which), name(&pod.id), state(pod)),
        Fact::Claim(which, claim) => {
            format!("{}claim of {} {}", side(*which), claim.pod, if claim.deleted { "goes" } else { "is written" })
        }
        Fact::App(pod, exchange) => format!("{}'s app: {exchange:?}", name(pod)),
        Fact::Asked(pod, request) => format!("{}: {request:?}", name(pod)),
        Fact::Doomed(pod) => format!("{} is lost", name(pod)),
        Fact::Dismissed(pod) => format!("{} is deleted by its maker", name(pod)),
        Fact::Notice(node) => format!("{node} GETS ITS NOTICE"),
        Fact::NodeDead(node) => format!("{node} IS DEAD"),
        Fact::HostKilled => "THE HOST IS KILLED".into(),
    };
    format!("{:6.1}s  {text}", entry.at.as_secs_f64())
}

fn name(pod: &PodId) -> String {
    format!("{}/{:.4}", pod.name, pod.uid)
}

fn state(pod: &Pod) -> String {
    let state = match pod.life {
        Life::Gone => "gone",
        Life::Terminating => "terminating",
        Life::Live if pod.ready => "ready",
        Life::Live if pod.running => "unready",
        Life::Live if pod.node.is_some() => "not running",
        Life::Live => "unscheduled",
    };
    let node = pod.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    format!("{} {state}{node}{} {:?}", pod.template.image, if pod.owned { "" } else { ", no owner" }, pod.marks)
}
