//! Short ways to write an answer.

use std::time::Duration;

use crate::time::millis;
use crate::{Choice, Conclusion, Diagnosis, Disposal, Fault, Pod, Progress, Verdict, Wait};

impl Wait {
    /// Waiting for this reason. `.into()` makes any question's answer of it.
    ///
    /// ```
    /// # use offramp_sdk::{Verdict, Wait};
    /// # use std::time::Duration;
    /// let wait = Wait::new("moving data").progress(3, 12, "shards").retry_after(Duration::from_secs(2));
    /// assert!(matches!(wait.into(), Verdict::Wait(Wait { retry_after: Some(2000), .. })));
    /// ```
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), retry_after: None, progress: None }
    }

    /// As [`Verdict::cannot_tell`].
    pub fn cannot_tell(reason: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot tell: {reason}"))
    }

    /// Asks to be called again after this long.
    pub fn retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(millis(delay)), ..self }
    }

    /// Says how far the work has come.
    pub fn progress(self, done: u64, total: u64, unit: &str) -> Self {
        Self { progress: Some(Progress { done, total, unit: unit.into() }), ..self }
    }
}

macro_rules! can_wait {
    ($($answer:ident),+) => {$(
        impl $answer {
            /// Not yet, for this reason. [`Wait`] can say more.
            pub fn wait(reason: impl Into<String>) -> Self {
                Self::Wait(Wait::new(reason))
            }
        }

        impl From<Wait> for $answer {
            fn from(wait: Wait) -> Self {
                Self::Wait(wait)
            }
        }
    )+};
}

can_wait!(Verdict, Conclusion, Choice, Diagnosis);

impl Verdict {
    /// The pod may leave, for this reason.
    pub fn go(reason: impl Into<String>) -> Self {
        Self::Go(reason.into())
    }

    /// For a preview that cannot say whether the pod would be held, for this reason.
    pub fn cannot_tell(reason: impl std::fmt::Display) -> Self {
        Wait::cannot_tell(reason).into()
    }

    /// The pod stays until a person does what this says.
    pub fn blocked(reason: impl Into<String>) -> Self {
        Self::Blocked(reason.into())
    }
}

impl Disposal {
    /// Delete the pod, for this reason.
    pub fn delete(reason: impl Into<String>) -> Self {
        Self::Delete(reason.into())
    }

    /// Keep the pod, and ask again after this long at the latest.
    pub fn ask_again(delay: Duration) -> Self {
        Self::AskAgain(millis(delay))
    }
}

impl Diagnosis {
    /// This pod is broken, for this reason.
    pub fn replace(pod: &Pod, reason: impl Into<String>) -> Self {
        Self::Replace(Fault { pod: pod.name.clone(), reason: reason.into() })
    }
}
