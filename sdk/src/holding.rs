//! Ends a long procedure early with `?`, for any reason that keeps the pod.
//!
//! ```
//! use offramp_sdk::holding::{Hold, Step};
//! use offramp_sdk::{Verdict, Wait};
//!
//! fn leader() -> Step<u32> {
//!     Err(Wait::new("an election is under way").into())
//! }
//!
//! fn prepare() -> Step<Verdict> {
//!     Ok(Verdict::go(format!("node {} leads", leader()?)))
//! }
//!
//! assert_eq!(prepare().or_else(Hold::verdict), Ok(Verdict::wait("an election is under way")));
//! ```

use crate::{Choice, Conclusion, Diagnosis, Error, Result, Verdict, Wait};

/// The result of one step of a procedure.
pub type Step<T> = Result<T, Hold>;

/// Why a step stopped short. None of these lets a pod go, or calls it broken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hold {
    /// It may pass by itself.
    Wait(Wait),
    /// A person must do what this says.
    Blocked(String),
    /// The policy is at fault, and waiting will not mend it.
    Failed(Error),
}

impl From<Wait> for Hold {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

impl From<Error> for Hold {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Hold {
    /// The answer to `prepare` or `preview`.
    pub fn verdict(self) -> Result<Verdict> {
        self.answer(Verdict::Blocked)
    }

    /// The answer to `finish`.
    pub fn conclusion(self) -> Result<Conclusion> {
        self.answer(Conclusion::Blocked)
    }

    /// The answer to a repair check. That cannot say "blocked", so it waits with the same reason.
    pub fn diagnosis(self) -> Result<Diagnosis> {
        self.answer(Diagnosis::wait)
    }

    /// The answer to `next`. That cannot say "blocked", so it waits with the same reason.
    pub fn choice(self) -> Result<Choice> {
        self.answer(Choice::wait)
    }

    fn answer<A: From<Wait>>(self, blocked: fn(String) -> A) -> Result<A> {
        match self {
            Self::Wait(wait) => Ok(wait.into()),
            Self::Blocked(reason) => Ok(blocked(reason)),
            Self::Failed(error) => Err(error),
        }
    }
}

/// For a step that can be done without: a wait becomes `None`. Any other hold still stands.
pub fn optional<T>(step: Step<T>) -> Step<Option<T>> {
    match step {
        Ok(value) => Ok(Some(value)),
        Err(Hold::Wait(_)) => Ok(None),
        Err(hold) => Err(hold),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_reason_in_every_answer() {
        let hold = || Hold::Blocked("add a disk".into());
        assert_eq!(hold().verdict(), Ok(Verdict::blocked("add a disk")));
        assert_eq!(hold().conclusion(), Ok(Conclusion::Blocked("add a disk".into())));
        assert_eq!(hold().diagnosis(), Ok(Diagnosis::wait("add a disk")));
        assert_eq!(hold().choice(), Ok(Choice::wait("add a disk")));
    }

    #[test]
    fn only_a_wait_can_be_done_without() {
        assert_eq!(optional::<()>(Err(Wait::new("busy").into())), Ok(None));
        for hold in [Hold::Blocked("add a disk".into()), Error::new("denied").into()] {
            assert_eq!(optional::<()>(Err(hold.clone())), Err(hold));
        }
    }
}
