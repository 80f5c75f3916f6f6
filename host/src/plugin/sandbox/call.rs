//! Puts one question to a fresh instance. The call ends within its limits, and whatever goes wrong is a failed answer.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use humantime::format_duration;
use wasmtime::{Engine, Store, Trap, UpdateDeadline};

use super::engine::Ticker;
use super::policy::Policy;
use super::vet::vet;
use crate::domain::model::{Answer, Question, Verdict, millis};
use crate::plugin::guest::{Guest, Limits, Permits, PluginIo, Remarks, Stopped, limits};

/// A call that has computed for this long moves to the slow lane.
const HEAVY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub policy: &'a Arc<Policy>,
    pub question: &'a Question,
    /// Denies every import that could change the app.
    pub read_only: bool,
}

/// All that a call came to.
pub struct Ended {
    pub answer: Answer,
    pub remarks: Remarks,
    /// It failed only because other calls held the memory.
    pub crowded_out: bool,
}

/// What all calls share.
pub struct Runner {
    pub limits: Limits,
    engine: Engine,
    ticker: Ticker,
    permits: Permits,
}

impl Runner {
    pub fn new(engine: Engine, limits: Limits) -> anyhow::Result<Self> {
        Ok(Self { ticker: Ticker::start(&engine)?, permits: Permits::new(&limits), engine, limits })
    }

    /// Whatever goes wrong is a `Failed` answer.
    pub async fn ask(&self, call: Call<'_>, mut io: Box<dyn PluginIo>) -> Ended {
        let Call { policy, question, read_only } = call;
        let permit = self.permits.acquire(&policy.namespace, &self.limits).await;
        let _ticking = self.ticker.keep_ticking();
        let linked = policy.plugin.for_call();
        let now = io.now();
        let deadline = now + millis(self.limits.call_timeout);
        let guest = Guest::new(policy.grant.clone(), question, read_only, io, permit, self.limits.call_memory());
        let mut store = Store::new(&self.engine, guest);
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
            let call = pin!(linked.ask(&mut store, question, now, deadline));
            tokio::time::timeout(self.limits.call_timeout, within_cpu(call, self.limits.call_cpu, &heavy)).await
        };
        let remarks = std::mem::take(&mut store.data_mut().remarks);
        let crowded_out =
            matches!(&ended, Ok(Some(Err(error))) if matches!(error.downcast_ref(), Some(Stopped::NoSharedMemory)));
        let stopped = match ended {
            Ok(Some(Ok(answer))) => {
                let answer = vet(answer, question, &store.data().redactor);
                let after_failure = answer.verdict == Verdict::Wait && store.data().has_failed;
                return Ended { answer: Answer { after_failure, ..answer }, remarks, crowded_out };
            }
            Ok(Some(Err(error))) => describe(&error),
            Ok(None) => format!("it computed for more than {} (--call-cpu)", format_duration(self.limits.call_cpu)),
            Err(_) => format!("it did not answer in {} (--call-timeout)", format_duration(self.limits.call_timeout)),
        };
        Ended { answer: Answer::failed(format!("the plugin was stopped: {stopped}")), remarks, crowded_out }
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

fn describe(error: &wasmtime::Error) -> String {
    match (error.downcast_ref::<Stopped>(), error.downcast_ref::<Trap>()) {
        (Some(stopped), _) => stopped.to_string(),
        (_, Some(Trap::StackOverflow)) => "it ran out of stack".into(),
        (_, Some(Trap::UnreachableCodeReached)) => "it panicked".into(),
        (_, Some(trap)) => trap.to_string(),
        // Wasmtime keeps the type of this error private. Only the wording hangs on the match.
        _ if format!("{error:#}").contains("fuel") => {
            format!("it passed the host more than {} MiB at once", limits::MESSAGE >> 20)
        }
        _ => format!("{error:#}"),
    }
}
