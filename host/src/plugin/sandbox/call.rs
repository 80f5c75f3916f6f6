//! One question, put to a fresh instance.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use humantime::format_duration;
use wasmtime::{Store, Trap, UpdateDeadline};

use super::bindings::types;
use super::guest::{Guest, Stopped};
use super::{PluginIo, Policy, Sandbox, answers, limits, lower};
use crate::domain::model::{Answer, Question, millis};

/// A call that has computed for this long moves to the slow lane.
const HEAVY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub policy: &'a Arc<Policy>,
    pub question: &'a Question,
    /// Denies every import that could change the app.
    pub read_only: bool,
}

impl Sandbox {
    /// Whatever goes wrong is a `Failed` answer.
    pub async fn ask(&self, call: Call<'_>, mut io: Box<dyn PluginIo>) -> Answer {
        let Call { policy, question, read_only } = call;
        let permit = self.permits.acquire(&policy.namespace, &self.limits).await;
        let _ticking = self.ticker.keep_ticking();
        policy.plugin.idle_sweeps.store(0, Ordering::Relaxed);
        let now = io.now();
        let context = types::Context {
            namespace: policy.namespace.clone(),
            policy: policy.name.clone(),
            settings: policy.settings.clone(),
            now: now.0,
            deadline: (now + millis(self.limits.call_timeout)).0,
        };
        let guest = Guest::new(policy.clone(), question, read_only, io, permit, self.limits.call_memory());
        let mut store = Store::new(self.linker.engine(), guest);
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(limits::MESSAGE);
        store.set_max_component_handles(1000);
        store.set_epoch_deadline(1);
        let heavy = Arc::new(AtomicBool::new(false));
        let (is_heavy, slow_lane) = (heavy.clone(), self.permits.slow_lane());
        store.epoch_deadline_callback(move |_| {
            Ok(match is_heavy.load(Ordering::Relaxed) {
                true => UpdateDeadline::YieldCustom(1, Box::pin(slow_lane.clone().wait_turn())),
                false => UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())),
            })
        });

        let ended = {
            let call = pin!(dispatch(&mut store, policy, &context, question));
            tokio::time::timeout(self.limits.call_timeout, within_cpu(call, self.limits.call_cpu, &heavy)).await
        };
        let stopped = match ended {
            Ok(Some(Ok(answer))) => return answers::vet(answer, question, &store.data().redactor),
            Ok(Some(Err(error))) => describe(&error),
            Ok(None) => format!("it computed for more than {} (--call-cpu)", format_duration(self.limits.call_cpu)),
            Err(_) => format!("it did not answer in {} (--call-timeout)", format_duration(self.limits.call_timeout)),
        };
        Answer::failed(format!("the plugin was stopped: {stopped}"))
    }
}

/// Drops the call once its polls have used this much processor time. The epoch keeps each poll short.
async fn within_cpu<T>(mut call: Pin<&mut impl Future<Output = T>>, limit: Duration, heavy: &AtomicBool) -> Option<T> {
    let thread_time =
        || Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)).unwrap_or_default();
    let (mut used, mut first) = (Duration::ZERO, true);
    poll_fn(|context| {
        // Reading this clock is a system call, and most calls end in their first poll, which is therefore free.
        let before = (!std::mem::take(&mut first)).then(thread_time);
        if let Poll::Ready(result) = call.as_mut().poll(context) {
            return Poll::Ready(Some(result));
        }
        used += before.map_or(Duration::ZERO, |before| thread_time().saturating_sub(before));
        heavy.store(used > HEAVY, Ordering::Relaxed);
        if used > limit { Poll::Ready(None) } else { Poll::Pending }
    })
    .await
}

async fn dispatch(
    store: &mut Store<Guest>,
    policy: &Policy,
    context: &types::Context,
    question: &Question,
) -> wasmtime::Result<Answer> {
    let exports = &policy.plugin.exports;
    let instance = policy.plugin.instance.instantiate_async(&mut *store).await?;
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

fn describe(error: &wasmtime::Error) -> String {
    match (error.downcast_ref::<Stopped>(), error.downcast_ref::<Trap>()) {
        (Some(stopped), _) => stopped.to_string(),
        (_, Some(Trap::StackOverflow)) => "it ran out of stack".into(),
        (_, Some(Trap::UnreachableCodeReached)) => "it panicked".into(),
        (_, Some(trap)) => trap.to_string(),
        _ if format!("{error:#}").contains("fuel") => {
            format!("it passed the host more than {} MiB at once", limits::MESSAGE >> 20)
        }
        _ => format!("{error:#}"),
    }
}
