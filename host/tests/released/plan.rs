//! `offramp::plan` and `offramp::sim`.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::sync::Arc;

use offramp::model::{Answer, Cause, Claim, Departure, Ledger, Millis, Pod, Question, Rule, Set, Time, View};
use offramp::plan::*;
use offramp::sim::Cluster;

fields! {
    Plea { pod: &Pod, cause: Cause, by: &str, lapses: bool, waiting_until: Option<Time> };
    Round { topic: Topic, questions: Vec<(String, Question)> } [..];
    Notice { pod: Option<(String, String)>, warning: bool, kind: &'static str, message: String };
    Cluster {
        now: Time, set: Set, template: Pod, pods: Vec<Arc<Pod>>, claims: Vec<Claim>, guard: Option<Ledger>,
        guard_version: u64, lends_revival: bool
    } [..];
}

variants! {
    Admission: Yes(Ledger), NotYet(String, Option<Ledger>);
    Step: Store { ledger: Ledger, notices: Vec<Notice> }, Act(Action), Ask(Round), Dissolve, Rest(Option<Time>);
    Action: Delete { pod: String, uid: String, cause: Cause, reason: String },
        Label { pod: String, uid: String, labels: BTreeMap<String, Option<String>> },
        Unrelease { pod: String, uid: String }, Revive { pod: String, ordinal: u32 },
        Claim { name: String, version: String, change: ClaimChange };
    ClaimChange: Attach { pod: String, uid: String }, Release(String), Detach, Keep(Option<String>);
    Topic: Procedure(u64), Order, PodChecks, SetChecks;
}

typed! {
    ADMISSION_LANDS: Millis;
    SOONEST_RETRY: Millis;
    plan: fn(&View, Option<&Ledger>, &Memory) -> Step;
    admit: fn(&View, &Ledger, &Plea) -> Admission;
    last_rites: fn(&View) -> Vec<Action>;
    due: fn(&View) -> Vec<Departure>;
    departure_of: fn(&View, &Ledger, &Arc<Pod>, Cause) -> (Departure, Option<String>);
    repair_checks: fn(&View) -> (Vec<Question>, Option<Question>);
    backoff: fn(u32) -> Millis;
    Memory::heard: fn(&mut Memory, Round, Vec<Answer>, Time);
    Memory::acted: fn(&mut Memory, &Action, Result<(), String>, Time);
    Memory::prune: fn(&mut Memory, &Ledger, Time);
    Action::notice: fn(&Action) -> Option<Notice>;
    Cluster::new: fn(Set, Pod, Time) -> Cluster;
    Cluster::view: fn(&Cluster, Vec<Rule>) -> View;
    Cluster::pod: for<'a> fn(&'a Cluster, &str) -> Option<&'a Arc<Pod>>;
    Cluster::edit_pod: fn(&mut Cluster, &str, Box<dyn FnOnce(&mut Pod)>) -> bool;
    Cluster::edit_set: fn(&mut Cluster, Box<dyn FnOnce(&mut Set)>);
    Cluster::change_template: fn(&mut Cluster, String);
    Cluster::store: fn(&mut Cluster, Option<Ledger>);
    Cluster::run: fn(&mut Cluster, &str, bool);
    Cluster::crash: fn(&mut Cluster, &str);
    Cluster::remove: fn(&mut Cluster, &str);
    Cluster::terminate: fn(&mut Cluster, &str, &str) -> Result<(), String>;
    Cluster::admit: fn(&mut Cluster, &str, Cause) -> Result<String, String>;
    Cluster::act: fn(&mut Cluster, &Action) -> Result<(), String>;
    Cluster::reconcile: fn(&mut Cluster) -> Option<String>;
    Cluster::collect: fn(&mut Cluster) -> Option<Claim>;
    Cluster::create: fn(&mut Cluster, u32);
}

implement! {
    [Debug + Send + Sync] Admission, Memory, Step, Action, ClaimChange, Round, Topic, Notice;
    [Clone + Send + Sync] Action, ClaimChange, Round, Topic, Notice, Cluster;
    [PartialEq] Admission, Action, ClaimChange, Notice;
    [Default] Memory;
    [Display] Action;
    [Copy + Ord] Topic;
}
