//! Lets no answer out of the sandbox unless it is bounded, printable, free of Secrets, and about the pods in question.

use crate::domain::model::{Answer, Question};
use crate::domain::text::{self, MAX_REASON};
use crate::plugin::guest::{Redactor, limits};

/// Bounds and cleans an answer, and refuses one that oversteps its question.
pub fn vet(mut answer: Answer, question: &Question, redactor: &Redactor) -> Answer {
    if let Some(state) = answer.state.as_ref().filter(|state| state.0.len() > limits::STATE) {
        return Answer::failed(format!("it returned {} bytes of state, and may keep {}", state.0.len(), limits::STATE));
    }
    // State is stored in the Guard's status, and a later call may quote it without having read the Secret.
    let names = question.pods().iter().map(|pod| pod.name.as_str());
    if answer.state.as_ref().is_some_and(|state| redactor.is_in_state(&state.0, names)) {
        let why =
            "what it keeps for its next call holds part of a Secret, and anyone who sees the Guard could read that";
        return Answer::failed(redactor.line(&format!("{why}; it said: {}", answer.reason), MAX_REASON));
    }
    let may_name = |name: &String| match question {
        Question::Next { candidates, .. } => candidates.contains(name),
        Question::CheckPod { pod, .. } => pod.name == *name,
        _ => question.pods().iter().any(|pod| pod.name == *name),
    };
    if let Some(name) = answer.pod.as_ref().filter(|name| !may_name(name)) {
        return Answer::failed(format!(
            "it named {}, which is not a pod that it was asked about",
            redactor.line(name, 253)
        ));
    }
    answer.reason = redactor.line(&answer.reason, MAX_REASON);
    if let Some(progress) = &mut answer.progress {
        progress.unit = text::line(&redactor.line(&progress.unit, MAX_REASON), 32);
    }
    answer
}
