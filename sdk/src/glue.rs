//! Joins the traits to the generated exports.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::cleanup::exports::offramp::policy::cleanup;
use crate::bindings::joining::exports::offramp::policy::joining;
use crate::bindings::offramp::policy::types::Context as Call;
use crate::bindings::order::exports::offramp::policy::order;
use crate::bindings::preview::exports::offramp::policy::preview;
use crate::bindings::removal::exports::offramp::policy::removal;
use crate::bindings::repair::exports::offramp::policy::repair;
use crate::bindings::settings::exports::offramp::policy::settings;
use crate::{
    Arrival, Choice, Cleanup, Conclusion, Context, Departure, Diagnosis, Disposal, Error, Joining, Order, Outcome, Pod,
    Policy, Preview, Removal, Repair, Result, Verdict, Workload,
};

/// Makes a policy the component's export: `export!(MyPolicy: Removal, Preview);`
///
/// Name each of [`Removal`], [`Preview`], [`Order`], [`Cleanup`], [`Repair`] and [`Joining`] that it
/// implements. The host asks only the questions that are named here, and that [`Policy::answers`].
#[macro_export]
macro_rules! export {
    ($policy:ty: $($question:ident),+ $(,)?) => {
        const _: () = {
            type Exported = $crate::glue::Export<$policy>;
            $crate::export!(@world settings, export_settings);
            $($crate::export!(@$question);)+
        };
    };
    (@Removal) => { $crate::export!(@world removal, export_removal); };
    (@Preview) => { $crate::export!(@world preview, export_preview); };
    (@Order) => { $crate::export!(@world order, export_order); };
    (@Cleanup) => { $crate::export!(@world cleanup, export_cleanup); };
    (@Repair) => { $crate::export!(@world repair, export_repair); };
    (@Joining) => { $crate::export!(@world joining, export_joining); };
    (@world $world:ident, $export:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::bindings::$world::$export!(Exported with_types_in $crate::bindings::$world);
        // A native linker cannot take the exports' names, but the trait is still checked.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() = || {
            fn implements<T: $crate::bindings::$world::exports::offramp::policy::$world::Guest>() {}
            implements::<Exported>();
        };
    };
}

pub struct Export<P>(P);

pub(crate) fn load<P: Policy>(json: &str) -> Result<P> {
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        // The position is in the host's JSON, which the author never sees.
        let message = error.inner().to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        match error.path().to_string().as_str() {
            "." => Error::new(message),
            path => Error::new(format_args!("{path}: {message}")),
        }
    })
}

fn answer<P: Policy, A>(call: Call, failed: fn(String) -> A, ask: impl FnOnce(P) -> Result<A>) -> A {
    #[cfg(target_arch = "wasm32")]
    crate::imports::report_panics();
    crate::call::begin(call.namespace, call.deadline);
    load(&call.settings).and_then(ask).unwrap_or_else(|error| failed(error.to_string()))
}

fn with_state<S, A>(stored: &mut Vec<u8>, ask: impl FnOnce(&mut S) -> Result<A>) -> Result<A>
where
    S: Default + Serialize + DeserializeOwned,
{
    let mut state = match stored.as_slice() {
        [] => S::default(),
        json => serde_json::from_slice(json).context("the stored state does not fit this version of the policy")?,
    };
    let answer = ask(&mut state);
    let json = serde_json::to_vec(&state)?;
    // A policy with no state leaves none behind, so a later version is free to add some.
    *stored = if json == b"null" { Vec::new() } else { json };
    answer
}

impl<P: Policy> settings::Guest for Export<P> {
    fn validate(settings: String) -> Result<(), String> {
        #[cfg(target_arch = "wasm32")]
        crate::imports::report_panics();
        let policy = load::<P>(&settings).map_err(|error| error.to_string())?;
        policy.validate().map_err(|error| error.to_string())?;
        #[cfg(target_arch = "wasm32")]
        crate::imports::decline_unanswered(&policy);
        Ok(())
    }
}

impl<P: Removal> removal::Guest for Export<P> {
    fn prepare(call: Call, departure: Departure, mut state: Vec<u8>) -> removal::Prepared {
        let verdict = answer(call, Verdict::Failed, |policy: P| {
            with_state(&mut state, |state| policy.prepare(&departure, state))
        });
        removal::Prepared { verdict, state }
    }

    fn finish(call: Call, departure: Departure, outcome: Outcome, mut state: Vec<u8>) -> removal::Finished {
        let conclusion = answer(call, Conclusion::Failed, |policy: P| {
            with_state(&mut state, |state| policy.finish(&departure, &outcome, state))
        });
        removal::Finished { conclusion, state }
    }
}

impl<P: Joining> joining::Guest for Export<P> {
    fn join(call: Call, arrival: Arrival, mut state: Vec<u8>) -> joining::Joined {
        let verdict =
            answer(call, Verdict::Failed, |policy: P| with_state(&mut state, |state| policy.join(&arrival, state)));
        joining::Joined { verdict, state }
    }
}

impl<P: Preview> preview::Guest for Export<P> {
    fn preview(call: Call, departure: Departure) -> Verdict {
        answer(call, Verdict::Failed, |policy: P| policy.preview(&departure))
    }
}

impl<P: Order> order::Guest for Export<P> {
    fn next(call: Call, workload: Workload, candidates: Vec<String>) -> Choice {
        answer(call, Choice::Failed, |policy: P| policy.next(&workload, &candidates))
    }
}

impl<P: Cleanup> cleanup::Guest for Export<P> {
    fn review(call: Call, pod: Pod) -> Disposal {
        answer(call, Disposal::Failed, |policy: P| policy.review(&pod))
    }
}

impl<P: Repair> repair::Guest for Export<P> {
    fn check_pod(call: Call, workload: Workload, pod: Pod) -> Diagnosis {
        answer(call, Diagnosis::Failed, |policy: P| policy.check_pod(&workload, &pod))
    }

    fn check_set(call: Call, workload: Workload) -> Diagnosis {
        answer(call, Diagnosis::Failed, |policy: P| policy.check_set(&workload))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_is_stored_even_when_the_call_fails() {
        let mut stored = Vec::new();
        let answer: Result<()> = with_state(&mut stored, |count: &mut u32| {
            *count += 7;
            Err(Error::new("the app hung up"))
        });
        assert!(answer.is_err());
        assert_eq!(stored, b"7");
    }

    #[test]
    fn unreadable_state_fails_and_is_left_alone() {
        let mut stored = b"\"text\"".to_vec();
        let error = with_state(&mut stored, |_: &mut u32| Ok(())).unwrap_err();
        assert!(error.to_string().starts_with("the stored state does not fit"));
        assert_eq!(stored, b"\"text\"");
    }

    #[test]
    fn a_bad_setting_is_named_by_its_path() {
        #[derive(Debug, serde::Deserialize)]
        struct Ports {
            #[allow(dead_code)]
            ports: Vec<u16>,
        }
        impl Policy for Ports {}
        let error = load::<Ports>(r#"{"ports":[80,70000]}"#).unwrap_err();
        assert_eq!(error.to_string(), "ports[1]: invalid value: integer `70000`, expected u16");
    }
}
