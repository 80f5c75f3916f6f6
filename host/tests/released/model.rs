//! `offramp::model`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::{Add, Range};
use std::sync::Arc;
use std::time::Duration;

use offramp::model::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

fields! {
    Ledger {
        terms: Terms, policies: Vec<String>, max_unavailable: u32, procedures: Vec<Procedure>, queue: Vec<Queued>,
        requests: Vec<Request>, unused_releases: BTreeMap<String, Time>, members: BTreeSet<u32>,
        repairs: Option<Repairs>, problems: Vec<String>, last_id: u64
    };
    Terms { holds: bool, holds_evictions: bool, claim_templates: Vec<String>, pods: Vec<String> };
    Procedure {
        id: u64, pod: String, uid: String, ordinal: Option<u32>, cause: Cause, since: Time, phase: Phase,
        phase_since: Time, status: String, votes: Vec<Vote>, was_down: bool, go_until: Option<Time>,
        go_generation: Option<i64>, admitted_at: Option<Time>, agreed: bool, forced: bool, told_lost: bool,
        paused: bool, overdue: bool, labels: Vec<LabelSwap>, fault: Option<Fault>
    };
    Vote { policy: String, verdict: Verdict, reason: String, progress: Option<Progress>, state: Bytes };
    LabelSwap { key: String, during: String, before: Option<String> };
    Fault { policy: String, reason: String, of_set: bool };
    Queued { pod: String, cause: Cause, status: String };
    Request {
        pod: String, uid: String, cause: Cause, by: String, seen_at: Time, lapses: bool, waiting_until: Option<Time>
    };
    Repairs { count: u32, last_at: Time };
    Pod {
        name: String, uid: String, version: String, ordinal: Option<u32>, labels: Labels, annotations: Labels,
        owners: Vec<Owner>, phase: PodPhase, reason: Option<String>, ready: bool, ready_changed_at: Option<Time>,
        created_at: Time, started_at: Option<Time>, terminating: bool, node: Option<String>, ips: Vec<String>,
        host_ports: Option<Vec<u16>>, restart_policy: RestartPolicy, containers: Vec<Container>, claims: Vec<String>,
        tracked_by_job: bool
    };
    Owner { api_version: String, kind: String, name: String, uid: String, controller: bool };
    Container {
        name: String, image: String, init: bool, ready: bool, restarts: u32, state: ContainerState,
        last_termination: Option<Box<Termination>>
    };
    Termination {
        exit_code: i32, reason: String, message: String, started_at: Option<Time>, finished_at: Option<Time>
    };
    Workload {
        owner: Owner, replicas: Option<u32>, first_ordinal: u32, service_name: Option<String>, pods: Vec<Arc<Pod>>,
        outdated: Vec<String>, in_flight: Vec<String>
    };
    Departure { cause: Cause, pod: Arc<Pod>, workload: Arc<Workload>, since: Time, never_ran: bool, claims: ClaimFate };
    Answer {
        verdict: Verdict, reason: String, retry_after: Option<Millis>, progress: Option<Progress>, pod: Option<String>,
        state: Option<Bytes>
    };
    Progress { done: u64, total: u64, unit: String };
    Selector { match_labels: Labels, match_expressions: Vec<Requirement> };
    Requirement { key: String, operator: Operator, values: Vec<String> };
    View {
        now: Time, owner: Owner, set: Option<Arc<Set>>, pods: Vec<Arc<Pod>>, claims: Vec<Claim>, released: Vec<String>,
        rules: Vec<Rule>, eviction_lapse: Millis
    };
    Set {
        name: String, uid: String, generation: i64, deleting: bool, replicas: u32, first_ordinal: u32,
        service_name: Option<String>, selector: Selector, template_labels: Labels, ordered: bool, min_ready: Millis,
        strategy: Strategy, current_revision: Option<String>, update_revision: Option<String>,
        claim_templates: Vec<String>, deletes_claims: bool
    };
    Claim {
        name: String, version: String, ordinal: u32, created_at: Time, seeded: bool, terminating: bool,
        pod_owner: Option<String>, blocks_owner: bool, released: Option<String>, kept: Option<String>
    };
    Rule {
        name: String, digest: String, standing: Standing, abilities: Abilities, max_unavailable: u32,
        while_leaving: Labels, deadline: Option<Deadline>, holds_evictions: bool
    };
    Abilities { settings: bool, removal: bool, preview: bool, order: bool, cleanup: bool, repair: bool };
    Deadline { after: Millis, releases: bool };
}

variants! {
    Phase: Preparing, Cleared, Leaving, Finishing, Lost, Paused;
    PodPhase: Pending, Running, Succeeded, Failed, Unknown;
    RestartPolicy: Always, OnFailure, Never;
    ContainerState: Unknown, Waiting(String), Running(Option<Time>), Terminated(Box<Termination>);
    Cause: ScaleDown, Shutdown, Rollout, Eviction, Deletion, Repair;
    ClaimFate: None, Kept, Deleted;
    Outcome: Left, Replaced(Arc<Pod>), Lost, CalledOff;
    Question: Validate, Prepare { departure: Departure, state: Bytes },
        Finish { departure: Departure, outcome: Outcome, state: Bytes }, Preview { departure: Departure },
        Next { workload: Arc<Workload>, candidates: Vec<String> }, Review { pod: Arc<Pod> },
        CheckPod { workload: Arc<Workload>, pod: Arc<Pod> }, CheckSet { workload: Arc<Workload> };
    Verdict: Asking, Go, Wait, Blocked, Failed, Done, CannotReturn, Next, Keep, Delete, Healthy, Replace;
    Operator: In, NotIn, Exists, DoesNotExist;
    Strategy: OnDelete, Rolling { partition: u32 }, TopDown;
    Standing: Active, Paused, Retired, Unusable(String);
}

typed! {
    RELEASED: &str;
    KEPT: &str;
    REVISION_LABEL: &str;
    POD_NAME_LABEL: &str;
    POD_INDEX_LABEL: &str;
    SECOND: u64;
    MINUTE: u64;
    HOUR: u64;
    Labels::new: fn() -> BTreeMap<String, String>;
    Millis::MAX: u64;
    split_ordinal: fn(&str) -> Option<(&str, u32)>;
    millis: fn(Duration) -> Millis;
    spell: fn(Millis) -> String;
    Time: fn(Millis) -> Time;
    Time::since: fn(Time, Time) -> Millis;
    Bytes: fn(Vec<u8>) -> Bytes;
    Bytes::is_empty: fn(&Bytes) -> bool;
    Ledger::current: for<'a> fn(&'a Ledger, &str) -> Option<&'a Procedure>;
    Ledger::request: for<'a> fn(&'a Ledger, &str, Cause) -> Option<&'a Request>;
    Ledger::summary: fn(&Ledger) -> String;
    Procedure::takes_budget: fn(&Procedure) -> bool;
    Procedure::is_under_way: fn(&Procedure) -> bool;
    Procedure::is_stuck: fn(&Procedure) -> bool;
    Procedure::is_concluded: fn(&Procedure) -> bool;
    Pod::controller: fn(&Pod) -> Option<&Owner>;
    Pod::revision: fn(&Pod) -> Option<&str>;
    Pod::is_released: fn(&Pod) -> bool;
    Pod::is_finished: fn(&Pod) -> bool;
    Pod::is_staying: fn(&Pod) -> bool;
    Pod::is_reviewable: fn(&Pod) -> bool;
    Pod::has_run: fn(&Pod) -> bool;
    Pod::has_started: fn(&Pod) -> bool;
    Owner::is_stateful_set: fn(&Owner) -> bool;
    Owner::is_job: fn(&Owner) -> bool;
    Owner::replaces_pods: fn(&Owner) -> bool;
    Cause::is_removal: fn(Cause) -> bool;
    Question::name: fn(&Question) -> &'static str;
    Question::pods: fn(&Question) -> &[Arc<Pod>];
    Question::subject: fn(&Question) -> Option<&Arc<Pod>>;
    Answer::new: fn(Verdict, String) -> Answer;
    Answer::new: fn(Verdict, &'static str) -> Answer;
    Answer::failed: fn(String) -> Answer;
    Answer::failed: fn(&'static str) -> Answer;
    Verdict::is_stuck: fn(Verdict) -> bool;
    Selector::matches: fn(&Selector, &Labels) -> bool;
    Selector::is_empty: fn(&Selector) -> bool;
    Selector::broken_by: for<'a> fn(&Selector, &'a Labels) -> Option<&'a str>;
    Selector::query: fn(&Selector) -> String;
    View::pod: for<'a> fn(&'a View, &str) -> Option<&'a Arc<Pod>>;
    View::pod_by_uid: for<'a> fn(&'a View, &str) -> Option<&'a Arc<Pod>>;
    View::rule: for<'a> fn(&'a View, &str) -> Option<&'a Rule>;
    View::is_out_of_range: fn(&View, Option<u32>) -> bool;
    View::removal_cause: fn(&View) -> Cause;
    View::pod_name: fn(&View, u32) -> String;
    View::sort_pods: fn(&mut View);
    Set::owner: fn(&Set) -> Owner;
    Set::range: fn(&Set) -> Range<u32>;
    Set::is_shut_down: fn(&Set) -> bool;
    Set::claim_fate: fn(&Set, Cause) -> ClaimFate;
    Set::is_outdated: fn(&Set, &Pod) -> bool;
    Set::labels_of: fn(&Set, u32) -> Labels;
    Abilities::holds: fn(Abilities) -> bool;
    Abilities::names: fn(Abilities) -> Vec<&'static str>;
}

const _: fn(&Ledger, &View, Time, Bytes) = |ledger, view, Time(_), Bytes(_)| {
    let _: Option<&Procedure> = ledger.at_work().next();
    let _: Option<&Claim> = view.claims_of(Some(0u32)).next();
};

implement! {
    [Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync]
        Ledger, Terms, Procedure, Phase, Vote, LabelSwap, Fault, Queued, Request, Repairs, Pod, Owner, PodPhase,
        RestartPolicy, Container, ContainerState, Termination, Cause, ClaimFate, Workload, Departure, Outcome, Question,
        Answer, Verdict, Progress, Bytes, Selector, Requirement, Operator, Time;
    [Clone + Debug + PartialEq + Send + Sync] Set, Strategy, Claim, Rule, Standing, Abilities, Deadline;
    [Clone + Debug + Send + Sync] View;
    [Default]
        Ledger, Terms, Vote, Pod, Owner, PodPhase, RestartPolicy, Container, ContainerState, Termination, Answer,
        Verdict, Bytes, Selector, Time, View, Set, Strategy, Claim, Abilities;
    [Copy]
        Phase, Repairs, PodPhase, RestartPolicy, Cause, ClaimFate, Verdict, Operator, Time, Strategy, Abilities,
        Deadline;
    [Eq] RestartPolicy, ClaimFate, Bytes;
    [Eq + Hash] Phase, Owner, PodPhase, Cause, Verdict, Time;
    [Ord] Cause, Time;
    [Display] Cause, Outcome, Answer, Verdict, Progress, Time;
    [JsonSchema] Selector, Requirement, Operator;
    [Add<Millis, Output = Time> + From<jiff::Timestamp>] Time;
    [From<Time>] jiff::Timestamp;
    [TryFrom<String, Error = base64::DecodeError>] Bytes;
    [From<Bytes>] String;
}
