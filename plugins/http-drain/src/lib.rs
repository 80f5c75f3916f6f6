//! Drains any app that has an HTTP endpoint for it.

mod settings;
#[cfg(test)]
mod tests;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use offramp_sdk::http::{self, Response};
use offramp_sdk::{
    Answered, Cause, Conclusion, Container, ContainerState, Departure, IoErrorKind, Outcome, Pod, Preview, Removal,
    Result, Verdict, Wait,
};
use serde::{Deserialize, Serialize};

use settings::{Action, HttpDrain};

const RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The run that accepted `prepare`. A later one has forgotten it.
    prepared: Option<Run>,
    answered: Answered,
}

/// Changes whenever a container of the pod restarts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    restarts: u64,
    // The kubelet can lose its restart counts when the node reboots.
    latest_start: Option<u64>,
}

impl Run {
    fn of(pod: &Pod) -> Self {
        let start = |container: &Container| match container.state {
            ContainerState::Running(since) => since,
            _ => None,
        };
        Self {
            restarts: pod.containers.iter().map(|container| u64::from(container.restarts)).sum(),
            latest_start: pod.containers.iter().filter_map(start).max(),
        }
    }
}

impl Removal for HttpDrain {
    type State = State;

    fn prepare(&self, departure: &Departure, state: &mut State) -> Result<Verdict> {
        if let Some(stopped) = departure.stopped(self.container.as_deref(), state.answered) {
            return Ok(stopped.verdict());
        }
        let run = Some(Run::of(&departure.pod));
        if let Some(prepare) = self.prepare.get().filter(|_| state.prepared != run) {
            if let Some(wait) = self.act(&departure.pod, departure.cause, prepare, &mut state.answered)? {
                return Ok(wait.into());
            }
            state.prepared = run;
        }
        let verdict = self.probe(departure, &mut state.answered)?;
        Ok(verdict.unwrap_or_else(|| Verdict::go("the app accepted the request to drain")))
    }

    fn finish(&self, departure: &Departure, outcome: &Outcome, state: &mut State) -> Result<Conclusion> {
        let (Some(restore), Some(pod)) = (self.restore.get(), departure.successor(outcome)) else {
            return Ok(Conclusion::Done);
        };
        if departure.never_ran && *outcome == Outcome::CalledOff {
            return Ok(Conclusion::Done);
        }
        // A pod that is out of range is about to be drained for good.
        let leaves_again = !departure.workload.keeps(pod);
        // With no claim to keep a drain on, and none on record, a stopped app will start undrained.
        let stays = *outcome == Outcome::CalledOff;
        let is_stopped = departure.stopped(self.container.as_deref(), state.answered).is_some();
        let starts_undrained = stays && departure.has_no_claims() && is_stopped && state.prepared.is_none();
        match self.act(pod, departure.cause, restore, &mut Answered::default()) {
            _ if leaves_again || starts_undrained => Ok(Conclusion::Done),
            answer => Ok(answer?.map_or(Conclusion::Done, Conclusion::from)),
        }
    }
}

impl Preview for HttpDrain {
    fn preview(&self, departure: &Departure) -> Result<Verdict> {
        let mut answered = Answered::default();
        if let Some(stopped) = departure.stopped(self.container.as_deref(), answered) {
            return Ok(stopped.verdict());
        }
        Ok(match (self.probe(departure, &mut answered)?, self.prepare.get()) {
            (None, _) => Verdict::go("it would go once the app accepted the request to drain, which was not sent"),
            (Some(Verdict::Wait(wait)), Some(Action { method, path })) => {
                let reason = format!("{} ({method} {path} was not sent)", wait.reason);
                if counts_work(&wait.reason) { Wait { reason, ..wait }.into() } else { Verdict::cannot_tell(reason) }
            }
            (Some(verdict), _) => verdict,
        })
    }
}

/// Whether the reply begins with a count, as "3 jobs left" does. Any other refusal may only await the request to drain.
fn counts_work(reason: &str) -> bool {
    let mut words = reason.split_once(" answered ").map_or("", |(_, reply)| reply).split(' ');
    let (status, count) = (words.next(), words.next());
    count != status && count.and_then(|count| count.parse::<u64>().ok()).is_some_and(|count| count > 0)
}

impl HttpDrain {
    /// Sends `prepare` or `restore`. `None` means that the app accepted it.
    fn act(&self, pod: &Pod, cause: Cause, action: &Action, answered: &mut Answered) -> Result<Option<Wait>> {
        let refusal = self.call(pod, cause, &action.method, &action.path, Response::is_success, answered)?;
        Ok(refusal.inspect(|wait| offramp_sdk::log::failing(&wait.reason)))
    }

    /// What `ready` says, if it is set.
    fn probe(&self, departure: &Departure, answered: &mut Answered) -> Result<Option<Verdict>> {
        let Some(ready) = self.ready.get() else { return Ok(None) };
        let wait =
            self.call(&departure.pod, departure.cause, "GET", &ready.path, |reply| reply.status == 200, answered)?;
        Ok(Some(wait.map_or_else(|| Verdict::go(format!("GET {} answered 200", ready.path)), Verdict::from)))
    }

    fn call(
        &self,
        pod: &Pod,
        cause: Cause,
        method: &str,
        path: &str,
        accepted: fn(&Response) -> bool,
        answered: &mut Answered,
    ) -> Result<Option<Wait>> {
        let endpoint = self.port.on(pod)?.tls(self.tls.as_ref());
        let mut request = http::request(method, endpoint, path).header("Offramp-Cause", cause.name());
        if let Some(credentials) = &self.credentials {
            let pair = format!("{}:{}", credentials.username()?, credentials.password()?);
            request = request.header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(pair)));
        }
        let reason = match request.send().inspect(|_| answered.note(pod)) {
            Ok(response) if accepted(&response) => return Ok(None),
            Ok(response) => format!("{method} {path} answered {}", response.summary()),
            // The policy is at fault, not the app, and waiting will not mend it.
            Err(error) if error.kind == IoErrorKind::Denied => return Err(error.into()),
            Err(error) => format!("{method} {path} got no answer: {error}"),
        };
        Ok(Some(Wait::new(reason).retry_after(RETRY)))
    }
}

offramp_sdk::export!(HttpDrain: Removal, Preview);
