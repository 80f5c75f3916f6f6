//! How far a procedure has come. The type allows only states that make sense, and is stored as flat fields.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::Time;

/// `waived` means that some policy's agreement is done without, because it vanished or its deadline passed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "FlatState", into = "FlatState")]
pub enum State {
    /// The policies are being asked.
    Preparing { waived: bool },
    /// They agreed, and that may be acted on until this time. With none it is withdrawn, but a delete that was let
    /// through may still land.
    Cleared { go_until: Option<Time>, waived: bool },
    /// The pod has left, or its departure is called off.
    Ending { step: EndStep, exit: Exit, told_lost: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EndStep {
    /// The pod is terminating, or its replacement has not started.
    Leaving,
    /// The policies are finishing or undoing.
    Finishing,
    /// The ordinal left the range undrained, and the policies have been told.
    Lost,
    /// The set is shut down, and the procedure finishes when the pod is back.
    Paused,
}

/// On whose word the pod went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// Every policy said "go".
    Agreed,
    /// A deadline or a person let it go in a policy's stead.
    Forced,
    /// Nobody let it go.
    Unapproved,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct FlatState {
    /// How far it has come.
    pub phase: Phase,
    /// Until when the last "go" of every policy may be acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    go_until: Option<Time>,
    /// It went with every policy's "go".
    #[serde(default, skip_serializing_if = "Not::not")]
    agreed: bool,
    /// A deadline or a person let it go in a policy's stead.
    #[serde(default, skip_serializing_if = "Not::not")]
    forced: bool,
    /// Its policies have been told that the pod is lost.
    #[serde(default, skip_serializing_if = "Not::not")]
    told_lost: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Phase {
    /// The policies are being asked.
    Preparing,
    /// They said go, and the pod may be deleted or evicted at any moment.
    Cleared,
    /// The pod is terminating, or its replacement has not started.
    Leaving,
    /// The policies are finishing or undoing.
    Finishing,
    /// The ordinal left the range undrained, and the policies have been told.
    Lost,
    /// The set is shut down. The procedure finishes when the pod is back.
    Paused,
}

impl From<FlatState> for State {
    fn from(flat: FlatState) -> Self {
        let exit = match (flat.forced, flat.agreed) {
            (true, _) => Exit::Forced,
            (false, true) => Exit::Agreed,
            (false, false) => Exit::Unapproved,
        };
        let ending = |step| Self::Ending { step, exit, told_lost: flat.told_lost };
        match flat.phase {
            Phase::Preparing => Self::Preparing { waived: flat.forced },
            Phase::Cleared => Self::Cleared { go_until: flat.go_until, waived: flat.forced },
            Phase::Leaving => ending(EndStep::Leaving),
            Phase::Finishing => ending(EndStep::Finishing),
            Phase::Lost => ending(EndStep::Lost),
            Phase::Paused => ending(EndStep::Paused),
        }
    }
}

impl From<State> for FlatState {
    fn from(state: State) -> Self {
        let bare = |phase, forced| Self { phase, forced, go_until: None, agreed: false, told_lost: false };
        match state {
            State::Preparing { waived } => bare(Phase::Preparing, waived),
            State::Cleared { go_until, waived } => Self { go_until, ..bare(Phase::Cleared, waived) },
            State::Ending { step, exit, told_lost } => {
                let phase = match step {
                    EndStep::Leaving => Phase::Leaving,
                    EndStep::Finishing => Phase::Finishing,
                    EndStep::Lost => Phase::Lost,
                    EndStep::Paused => Phase::Paused,
                };
                Self { agreed: exit == Exit::Agreed, told_lost, ..bare(phase, exit == Exit::Forced) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_state_comes_back_from_its_stored_form() {
        let mut states = Vec::new();
        for flag in [false, true] {
            states.push(State::Preparing { waived: flag });
            states.extend([None, Some(Time(5))].map(|go_until| State::Cleared { go_until, waived: flag }));
            for step in [EndStep::Leaving, EndStep::Finishing, EndStep::Lost, EndStep::Paused] {
                let exits = [Exit::Agreed, Exit::Forced, Exit::Unapproved];
                states.extend(exits.map(|exit| State::Ending { step, exit, told_lost: flag }));
            }
        }
        for state in states {
            assert_eq!(State::from(FlatState::from(state)), state);
        }
    }

    #[test]
    fn one_that_is_both_agreed_and_forced_is_forced() {
        let both = FlatState { phase: Phase::Leaving, agreed: true, ..State::Preparing { waived: true }.into() };
        assert!(matches!(State::from(both), State::Ending { exit: Exit::Forced, .. }));
    }
}
