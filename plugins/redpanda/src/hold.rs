//! The ways in which a step can stop short. None of them lets a pod go.

use std::time::Duration;

use offramp_sdk::{Conclusion, Error, Result, Verdict, Wait};

const RETRY: Duration = Duration::from_secs(2);

pub type Step<T> = Result<T, Hold>;

#[derive(Debug)]
pub enum Hold {
    /// It may pass by itself.
    Wait(Wait),
    /// A person must act on the cluster.
    Blocked(String),
    /// The policy is at fault.
    Failed(Error),
}

pub fn wait(reason: impl Into<String>) -> Wait {
    Wait::new(reason).retry_after(RETRY)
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
    pub fn verdict(self) -> Result<Verdict> {
        match self {
            Self::Wait(wait) => Ok(wait.into()),
            Self::Blocked(reason) => Ok(Verdict::Blocked(reason)),
            Self::Failed(error) => Err(error),
        }
    }

    pub fn conclusion(self) -> Result<Conclusion> {
        match self {
            Self::Wait(wait) => Ok(wait.into()),
            Self::Blocked(reason) => Ok(Conclusion::Blocked(reason)),
            Self::Failed(error) => Err(error),
        }
    }
}

/// For an answer that can be done without. A fault in the policy is still reported.
pub fn optional<T>(step: Step<T>) -> Step<Option<T>> {
    match step {
        Ok(value) => Ok(Some(value)),
        Err(Hold::Wait(_)) => Ok(None),
        Err(hold) => Err(hold),
    }
}
