//! Calls the export that answers a question, in a fresh instance. A missing export is a failed answer.

use anyhow::{Context, Result};
use wasmtime::Store;
use wasmtime::component::{Component, InstancePre, Linker};

use super::bindings::{joining, types};
use super::exports::Exports;
use super::{answers, lower};
use crate::domain::model::{Answer, Interfaces, Question, Time};
use crate::plugin::guest::Guest;

/// A component whose imports are resolved and whose exports are found.
pub struct Linked {
    instance: InstancePre<Guest>,
    exports: Exports,
}

impl Linked {
    /// `version` is that of the contract whose interfaces it exports.
    pub fn new(linker: &Linker<Guest>, component: &Component, interfaces: Interfaces, version: &str) -> Result<Self> {
        let instance = (linker.instantiate_pre(component).map_err(anyhow::Error::from))
            .context("the module needs an import that the host does not offer")?;
        let exports = Exports::find(component, interfaces, version).context("the module does not fit the contract")?;
        Ok(Self { instance, exports })
    }

    pub fn component(&self) -> &Component {
        self.instance.component()
    }

    /// The answer is as the plugin gave it, and has yet to be vetted.
    pub async fn ask(
        &self,
        store: &mut Store<Guest>,
        question: &Question,
        now: Time,
        deadline: Time,
    ) -> wasmtime::Result<Answer> {
        let grant = &store.data().grant;
        let context = &types::Context {
            namespace: grant.namespace.clone(),
            policy: grant.policy.clone(),
            settings: grant.settings.clone(),
            now: now.0,
            deadline: deadline.0,
        };
        let exports = &self.exports;
        let instance = self.instance.instantiate_async(&mut *store).await?;
        macro_rules! call {
            ($function:ident($($argument:expr),*)) => {
                match exports.$function(store, &instance)? {
                    Some(function) => function.call_async(&mut *store, ($($argument,)*)).await?.0,
                    None => return Ok(Answer::failed(format!("the plugin exports no {}", question.name()))),
                }
            };
        }
        Ok(match question {
            Question::Validate => {
                // A wrong signature is better found now than mid-drain.
                exports.check(store, &instance)?;
                answers::validation(match exports.validate(store, &instance)? {
                    Some(validate) => validate.call_async(store, (&context.settings,)).await?.0,
                    None => Ok(()),
                })
            }
            Question::Prepare { departure, state } => {
                let departure = lower::departure(departure);
                answers::prepared(call!(prepare(context, &departure, &state.0)))
            }
            Question::Finish { departure, outcome, state } => {
                let (departure, outcome) = (lower::departure(departure), lower::outcome(outcome));
                answers::finished(call!(finish(context, &departure, &outcome, &state.0)))
            }
            Question::Join { workload, pod, since, state } => {
                let arrival =
                    joining::Arrival { pod: lower::pod(pod), workload: lower::workload(workload), since: since.0 };
                answers::joined(call!(join(context, &arrival, &state.0)))
            }
            Question::Preview { departure } => {
                let departure = lower::departure(departure);
                answers::verdict(call!(preview(context, &departure)))
            }
            Question::Next { workload, candidates } => {
                let workload = lower::workload(workload);
                answers::choice(call!(next(context, &workload, candidates)))
            }
            Question::Review { pod } => {
                let pod = lower::pod(pod);
                answers::disposal(call!(review(context, &pod)))
            }
            Question::CheckPod { workload, pod } => {
                let (workload, pod) = (lower::workload(workload), lower::pod(pod));
                answers::diagnosis(call!(check_pod(context, &workload, &pod)))
            }
            Question::CheckSet { workload } => {
                let workload = lower::workload(workload);
                answers::diagnosis(call!(check_set(context, &workload)))
            }
        })
    }
}
