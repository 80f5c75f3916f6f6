//! `bindings` and `glue` are hidden from the documentation, but `export!` and the public types lead into them.

use offramp_sdk::bindings::cleanup::exports::offramp::policy::cleanup;
use offramp_sdk::bindings::offramp::policy::io::{Error, Identity, SecretKey, Tls, Trust};
use offramp_sdk::bindings::offramp::policy::log::Level;
use offramp_sdk::bindings::offramp::policy::types::Context;
use offramp_sdk::bindings::order::exports::offramp::policy::order;
use offramp_sdk::bindings::preview::exports::offramp::policy::preview;
use offramp_sdk::bindings::removal::exports::offramp::policy::removal::{self, Finished, Prepared};
use offramp_sdk::bindings::repair::exports::offramp::policy::repair;
use offramp_sdk::bindings::settings::exports::offramp::policy::settings;
use offramp_sdk::net::Endpoint;
use offramp_sdk::{Choice, Conclusion, Departure, Diagnosis, Disposal, IoError, Outcome, Pod, Verdict, Workload};

type Exported = offramp_sdk::glue::Export<crate::policy::Minimal>;

fields! {
    Context { namespace: String, policy: String, settings: String, now: u64, deadline: u64 };
    Endpoint { tls: Option<Tls> } [..];
    Tls { server_name: Option<String>, trust: Trust, identity: Option<Identity> };
    Identity { certificate: SecretKey, private_key: SecretKey };
    SecretKey { name: String, key: String };
    Prepared { verdict: Verdict, state: Vec<u8> };
    Finished { conclusion: Conclusion, state: Vec<u8> };
}

variants! {
    Trust: Authority(SecretKey), Anyone;
    Level: Debug, Info, Warn;
    Error: Denied(String), Refused(String), Unreachable(String), TimedOut(String), TooLarge(String), Failed(String);
}

const _: fn() = || {
    let _: fn(String) -> Result<(), String> = <Exported as settings::Guest>::validate;
    let _: fn(Context, Departure, Vec<u8>) -> Prepared = <Exported as removal::Guest>::prepare;
    let _: fn(Context, Departure, Outcome, Vec<u8>) -> Finished = <Exported as removal::Guest>::finish;
    let _: fn(Context, Departure) -> Verdict = <Exported as preview::Guest>::preview;
    let _: fn(Context, Workload, Vec<String>) -> Choice = <Exported as order::Guest>::next;
    let _: fn(Context, Pod) -> Disposal = <Exported as cleanup::Guest>::review;
    let _: fn(Context, Workload, Pod) -> Diagnosis = <Exported as repair::Guest>::check_pod;
    let _: fn(Context, Workload) -> Diagnosis = <Exported as repair::Guest>::check_set;
};

implement! {
    [From<Error>] IoError;
}
