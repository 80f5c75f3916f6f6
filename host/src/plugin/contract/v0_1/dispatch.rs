//! Calls the export that answers a question, in a fresh instance. A missing export is a failed answer.

use anyhow::{Context, Result};
use wasmtime::Store;
use wasmtime::component::{Component, InstancePre, Linker};

use super::bindings::{Exports, types};
use super::{answers, lower};
use crate::domain::model::{Answer, Interfaces, Question, Time};
use crate::plugin::guest::Guest;

/// A component whose imports are resolved and whose exports are found.
pub struct Linked {
    instance: InstancePre<Guest>,
    exports: Exports,
}

impl Linked {
    pub fn new(linker: &Linker<Guest>, component: &Component, interfaces: Interfaces) -> Result<Self> {
        let instance = (linker.instantiate_pre(component).map_err(anyhow::Error::from))
            .context("the module needs an import that the host does not offer")?;
        let exports = Exports::find(&instance, interfaces).context("the module does not fit the contract")?;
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
        macro_rules! load {
            ($interface:ident) => {
                match &exports.$interface {
                    Some(indices) => indices.load(&mut *store, &instance)?,
                    None => return Ok(Answer::failed(concat!("the plugin exports no ", stringify!($interface)))),
                }
            };
        }
        Ok(match question {
            Question::Validate => {
                // Loading checks each function's signature, which is better found wrong now than mid-drain.
                macro_rules! check {
                    ($($interface:ident),*) => { $(exports.$interface.as_ref().map(|i| i.load(&mut *store, &instance)).transpose()?;)* };
                }
                check!(removal, preview, order, cleanup, repair);
                answers::validation(match exports.settings {
                    Some(_) => load!(settings).call_validate(store, &context.settings).await?,
                    None => Ok(()),
                })
            }
            Question::Prepare { departure, state } => answers::prepared(
                load!(removal).call_prepare(store, context, &lower::departure(departure), &state.0).await?,
            ),
            Question::Finish { departure, outcome, state } => {
                let (departure, outcome) = (lower::departure(departure), lower::outcome(outcome));
                answers::finished(load!(removal).call_finish(store, context, &departure, &outcome, &state.0).await?)
            }
            Question::Preview { departure } => {
                answers::verdict(load!(preview).call_preview(store, context, &lower::departure(departure)).await?)
            }
            Question::Next { workload, candidates } => {
                answers::choice(load!(order).call_next(store, context, &lower::workload(workload), candidates).await?)
            }
            Question::Review { pod } => {
                answers::disposal(load!(cleanup).call_review(store, context, &lower::pod(pod)).await?)
            }
            Question::CheckPod { workload, pod } => answers::diagnosis(
                load!(repair).call_check_pod(store, context, &lower::workload(workload), &lower::pod(pod)).await?,
            ),
            Question::CheckSet { workload } => {
                answers::diagnosis(load!(repair).call_check_set(store, context, &lower::workload(workload)).await?)
            }
        })
    }
}
