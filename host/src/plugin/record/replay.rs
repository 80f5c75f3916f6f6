//! Puts a recorded question to a module again. Its imports are answered from the recording, and reach nothing else.

use std::sync::{Arc, Mutex};

use super::{Exchange, Recording, scrub};
use crate::domain::model::{Answer, Time};
use crate::plugin::sandbox::{Call, Effect, ImportTimer, IoError, PluginIo, Policy, Reply, Sandbox};
use crate::support::sync::lock;

pub struct Replayed {
    pub answer: Answer,
    /// How its calls and its answer differ from the recording, a line each, as far as the recording can tell.
    pub differences: Vec<String>,
    /// The recording lacks something that the module needed, so the comparison stopped short.
    pub incomplete: bool,
}

pub async fn replay(sandbox: &Sandbox, policy: &Arc<Policy>, recording: &Recording) -> Replayed {
    let comparison = Arc::new(Mutex::new(Comparison {
        left: recording.exchanges.clone(),
        truncated: recording.truncated,
        differences: Vec::new(),
        gap: None,
    }));
    let io = ReplayIo { comparison: comparison.clone(), times: recording.times.iter().copied().collect() };
    let call = Call { policy, question: &recording.question, read_only: recording.read_only };
    let answer = sandbox.ask(call, Box::new(io)).await;
    let mut comparison = lock(&comparison);
    let mut differences = std::mem::take(&mut comparison.differences);
    if let Some(before) = comparison.gap {
        differences.truncate(before);
        return Replayed { answer, differences, incomplete: true };
    }
    differences.extend(comparison.left.iter().map(|exchange| format!("- {}", exchange.effect)));
    differences.extend(answer_differences(&recording.answer, &answer));
    // The module that made a recording can stray from it only where a Secret was masked.
    let incomplete = !differences.is_empty() && policy.plugin.digest == recording.module && recording.is_masked();
    Replayed { answer, differences: if incomplete { Vec::new() } else { differences }, incomplete }
}

impl Recording {
    /// Whether the module gets something in place of a Secret, or of text that held one.
    pub(crate) fn is_masked(&self) -> bool {
        let is_secret = |exchange: &Exchange| match (&exchange.effect, &exchange.result) {
            (Effect::Secret(_), Some(Ok(Reply::Data(value)))) => value.is_some(),
            (Effect::Http { headers, .. }, _) => {
                headers.iter().any(|(name, _)| name.to_lowercase().ends_with("authorization"))
            }
            _ => false,
        };
        self.exchanges.iter().any(is_secret)
    }
}

fn answer_differences(recorded: &Answer, answer: &Answer) -> Vec<String> {
    let mut differences = Vec::new();
    if (answer.to_string(), answer.retry_after) != (recorded.to_string(), recorded.retry_after) {
        let describe = |answer: &Answer| {
            answer
                .retry_after
                .map_or(answer.to_string(), |ms| format!("{answer}, again in {}", crate::domain::model::spell(ms)))
        };
        differences.extend([format!("- answer {}", describe(recorded)), format!("+ answer {}", describe(answer))]);
    }
    if answer.state != recorded.state {
        let show = |answer: &Answer| {
            answer
                .state
                .as_ref()
                .map_or("none".into(), |state| crate::domain::text::reason(String::from_utf8_lossy(&state.0)))
        };
        differences.extend([format!("- state {}", show(recorded)), format!("+ state {}", show(answer))]);
    }
    differences
}

struct Comparison {
    left: Vec<Exchange>,
    truncated: bool,
    differences: Vec<String>,
    /// How many differences there were when the module first needed what the recording lacks. Later ones prove nothing.
    gap: Option<usize>,
}

impl Comparison {
    fn note_gap(&mut self) -> IoError {
        self.gap.get_or_insert(self.differences.len());
        IoError::Failed("the reply was withheld from the recording".into())
    }
}

struct ReplayIo {
    comparison: Arc<Mutex<Comparison>>,
    times: std::collections::VecDeque<Time>,
}

#[async_trait::async_trait]
impl PluginIo for ReplayIo {
    async fn perform(&mut self, effect: &Effect, _: &ImportTimer) -> Result<Reply, IoError> {
        let mut blanked = effect.clone();
        scrub::blank(&mut blanked);
        let mut comparison = lock(&self.comparison);
        if comparison.truncated && comparison.left.is_empty() {
            return Err(comparison.note_gap());
        }
        let same = comparison.left.iter().position(|it| it.effect == *if it.masked { &blanked } else { effect });
        // A request to the same place is given the recorded reply, so that one change shows as one line.
        let Some(at) =
            same.or_else(|| comparison.left.iter().position(|it| it.effect.to_string() == effect.to_string()))
        else {
            comparison.differences.push(format!("+ {effect}"));
            return Err(IoError::Failed(format!("{effect} is not in the recording")));
        };
        if same.is_none() {
            comparison.differences.push(format!("~ {effect} sends something else"));
        }
        comparison.left.remove(at).result.unwrap_or_else(|| Err(comparison.note_gap()))
    }

    fn now(&mut self) -> Time {
        let time = self.times.front().copied().unwrap_or_default();
        if self.times.len() > 1 {
            self.times.pop_front();
        }
        time
    }
}
