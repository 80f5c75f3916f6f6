//! The types and functions at the crate's root.

use std::fmt::{Debug, Display};
use std::time::Duration;

use offramp_sdk::*;
use serde::de::DeserializeOwned;

fields! {
    Termination { exit_code: i32, reason: String, message: String, started_at: Option<u64>, finished_at: Option<u64> };
    Container {
        name: String, image: String, init: bool, ready: bool, restarts: u32, state: ContainerState,
        last_termination: Option<Termination>
    };
    Owner { api_version: String, kind: String, name: String, uid: String, controller: bool };
    Pod {
        name: String, uid: String, ordinal: Option<u32>, labels: Vec<(String, String)>,
        annotations: Vec<(String, String)>, owners: Vec<Owner>, phase: Phase, reason: Option<String>, ready: bool,
        ready_changed_at: Option<u64>, created_at: u64, started_at: Option<u64>, terminating: bool,
        node: Option<String>, ips: Vec<String>, host_network: bool, restart_policy: RestartPolicy,
        containers: Vec<Container>, claims: Vec<String>
    };
    Workload {
        owner: Owner, replicas: Option<u32>, first_ordinal: u32, service_name: Option<String>, pods: Vec<Pod>,
        outdated: Vec<String>, in_flight: Vec<String>
    };
    Progress { done: u64, total: u64, unit: String };
    Wait { reason: String, retry_after: Option<u64>, progress: Option<Progress> };
    Departure { cause: Cause, pod: Pod, workload: Workload, since: u64, never_ran: bool, claims: ClaimFate };
    Fault { pod: String, reason: String };
    IoError { kind: IoErrorKind, message: String };
}

variants! {
    Phase: Pending, Running, Succeeded, Failed, Unknown;
    RestartPolicy: Always, OnFailure, Never;
    ContainerState: Unknown, Waiting(String), Running(Option<u64>), Terminated(Termination);
    Cause: ScaleDown, Shutdown, Rollout, Eviction, Deletion, Repair;
    ClaimFate: None, Kept, Deleted;
    Verdict: Go(String), Wait(Wait), Blocked(String), Failed(String);
    Outcome: Left, Replaced(Pod), Lost, CalledOff;
    Conclusion: Done, Wait(Wait), Blocked(String), CannotReturn(String), Failed(String);
    Choice: Pod(String), Wait(Wait), Failed(String);
    Disposal: Keep, AskAgain(u64), Delete(String), Failed(String);
    Diagnosis: Healthy, Wait(Wait), Replace(Fault), Failed(String);
}

typed! {
    // This enum was released as non-exhaustive, so it may grow.
    IoErrorKind::Denied: IoErrorKind;
    IoErrorKind::Refused: IoErrorKind;
    IoErrorKind::Unreachable: IoErrorKind;
    IoErrorKind::TimedOut: IoErrorKind;
    IoErrorKind::TooLarge: IoErrorKind;
    IoErrorKind::Failed: IoErrorKind;
    namespace: fn() -> String;
    now: fn() -> u64;
    since: fn(u64) -> Duration;
    time_left: fn() -> Duration;
    Span: fn(Duration) -> Span;
    Span::from_secs: fn(u64) -> Span;
    Error::new: fn(u8) -> Error;
    IoError::new: fn(IoErrorKind, &'static str) -> IoError;
    Context::context: fn(Option<u8>, &'static str) -> std::result::Result<u8, Error>;
    Context::context: fn(Result<u8, String>, u8) -> Result<u8>;
    Wait::new: fn(&'static str) -> Wait;
    Wait::retry_after: fn(Wait, Duration) -> Wait;
    Wait::progress: fn(Wait, u64, u64, &str) -> Wait;
    Verdict::go: fn(&'static str) -> Verdict;
    Verdict::wait: fn(&'static str) -> Verdict;
    Verdict::blocked: fn(&'static str) -> Verdict;
    Conclusion::wait: fn(&'static str) -> Conclusion;
    Choice::wait: fn(&'static str) -> Choice;
    Diagnosis::wait: fn(&'static str) -> Diagnosis;
    Diagnosis::replace: fn(&Pod, &'static str) -> Diagnosis;
    Disposal::delete: fn(&'static str) -> Disposal;
    Disposal::ask_again: fn(Duration) -> Disposal;
    Pod::is_stopped: fn(&Pod, Option<&str>) -> bool;
    Pod::label: for<'a> fn(&'a Pod, &str) -> Option<&'a str>;
    Pod::annotation: for<'a> fn(&'a Pod, &str) -> Option<&'a str>;
    Pod::port: fn(&Pod, u16) -> net::Endpoint;
    Workload::pod: for<'a> fn(&'a Workload, &str) -> Option<&'a Pod>;
    Workload::keeps: fn(&Workload, &Pod) -> bool;
    Departure::successor: for<'a> fn(&'a Departure, &'a Outcome) -> Option<&'a Pod>;
    Cause::name: fn(Cause) -> &'static str;
}

const _: Span = Span::from_secs(1);
const _: fn(&Departure) -> Vec<&Pod> = |departure| departure.peers().collect();

// Every reason may be owned as well as borrowed.
const _: fn(&Pod, fn() -> String) = |pod, reason| {
    let _ = (Wait::new(reason()), IoError::new(IoErrorKind::Failed, reason()), Disposal::delete(reason()));
    let _ = (Verdict::go(reason()), Verdict::wait(reason()), Verdict::blocked(reason()), Choice::wait(reason()));
    let _ = (Conclusion::wait(reason()), Diagnosis::wait(reason()), Diagnosis::replace(pod, reason()));
};

implement! {
    [Clone + Debug + Eq + Send + Sync]
        Termination, Container, Owner, Pod, Workload, Progress, Wait, Departure, Fault, ContainerState, Verdict,
        Outcome, Conclusion, Choice, Disposal, Diagnosis, Error, IoError;
    [Copy + Debug + Ord + Send + Sync] Phase, RestartPolicy, Cause, ClaimFate, Span;
    [Copy + Debug + Eq + Send + Sync] IoErrorKind;
    [From<Wait>] Verdict, Conclusion, Choice, Diagnosis;
    [Display + From<IoError> + From<std::fmt::Error>] Error;
    [std::error::Error] IoError;
    [Default + Display + DeserializeOwned] Span;
}
