//! A procedure as the planner works on it. Its type allows only states that make sense, and it converts to and
//! from the flat [`ProcedureRecord`] that a Guard stores.

use crate::domain::model::*;

/// One pod leaving for one cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Procedure {
    pub id: u64,
    pub pod: String,
    pub uid: String,
    pub ordinal: Option<u32>,
    pub cause: Cause,
    pub since: Time,
    pub state: State,
    pub timer: Timer,
    pub status: String,
    pub votes: Vec<Vote>,
    /// The pod was already down, so it did not need the budget.
    pub was_down: bool,
    /// When a delete or an eviction was last let through. It may land for a while after.
    pub admitted_at: Option<Time>,
    /// Until when a webhook may repeat a "yes" that it reached too late to give.
    pub pass_until: Option<Time>,
    /// What the policies were last told, which they hear again once the pod has gone.
    pub never_ran: bool,
    pub labels: Vec<LabelSwap>,
    pub fault: Option<Fault>,
    /// The UID of the pod that took its place, which is empty until there is one. None if pods are not being paired.
    pub successor: Option<String>,
    pub gone_at: Option<Time>,
    /// Nothing is done until a later read shows that no other workload took the same share of a budget.
    pub unconfirmed: bool,
    pub zones: Labels,
    /// The hashes of the ReplicaSets whose other pods must follow this one.
    pub empties: Vec<String>,
    pub account: Account,
}

/// `waived` means that some policy's agreement is done without, because it vanished or its deadline passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// The policies are being asked.
    Preparing { waived: bool },
    /// They agreed. With no `go` that is withdrawn, but a delete that was let through may still land.
    Cleared { go: Option<Go>, waived: bool },
    /// The pod has left, or its departure is called off.
    Ending { step: EndStep, exit: Exit, told_lost: bool },
}

/// The agreement of every policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Go {
    /// Until when it may be acted on.
    pub until: Time,
    /// The workload's generation when it was given.
    pub generation: Option<i64>,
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

/// Measures one phase against the policies' deadlines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timer {
    pub since: Time,
    pub paused: bool,
    /// The deadline's warning has been given.
    pub overdue: bool,
}

impl Timer {
    /// Paused time does not count, so the timer starts again when a pause ends.
    pub fn note_pause(&mut self, paused: bool, now: Time) {
        if self.paused && !paused {
            self.since = now;
        }
        self.paused = paused;
    }
}

impl Procedure {
    pub fn new(id: u64, pod: &str, uid: &str, ordinal: Option<u32>, cause: Cause, now: Time) -> Self {
        Self {
            id,
            pod: pod.into(),
            uid: uid.into(),
            ordinal,
            cause,
            since: now,
            state: State::Preparing { waived: false },
            timer: Timer { since: now, paused: false, overdue: false },
            status: String::new(),
            votes: Vec::new(),
            was_down: false,
            admitted_at: None,
            pass_until: None,
            never_ran: false,
            labels: Vec::new(),
            fault: None,
            successor: None,
            gone_at: None,
            unconfirmed: false,
            zones: Labels::new(),
            empties: Vec::new(),
            account: Account::default(),
        }
    }

    /// Whether the pod is still there, waiting for its verdict or its deletion.
    pub fn is_under_way(&self) -> bool {
        self.end_step().is_none()
    }

    pub fn is_preparing(&self) -> bool {
        matches!(self.state, State::Preparing { .. })
    }

    pub fn takes_budget(&self) -> bool {
        !matches!(self.end_step(), Some(EndStep::Lost | EndStep::Paused))
    }

    pub fn is_concluded(&self) -> bool {
        self.votes.iter().all(|vote| vote.verdict == Verdict::Done)
    }

    pub fn all_have_answered(&self) -> bool {
        self.votes.iter().all(|vote| vote.verdict != Verdict::Asking)
    }

    pub fn end_step(&self) -> Option<EndStep> {
        match self.state {
            State::Ending { step, .. } => Some(step),
            _ => None,
        }
    }

    pub fn exit(&self) -> Option<Exit> {
        match self.state {
            State::Ending { exit, .. } => Some(exit),
            _ => None,
        }
    }

    pub fn go(&self) -> Option<Go> {
        match self.state {
            State::Cleared { go, .. } => go,
            _ => None,
        }
    }

    pub fn is_waived(&self) -> bool {
        matches!(self.state, State::Preparing { waived: true } | State::Cleared { waived: true, .. })
    }

    pub fn waive(&mut self) {
        if let State::Preparing { waived } | State::Cleared { waived, .. } = &mut self.state {
            *waived = true;
        }
    }

    pub fn withdraw_go(&mut self) {
        if let State::Cleared { go, .. } = &mut self.state {
            *go = None;
        }
    }

    /// Ends the preparation. From here on the policies are asked to `finish`.
    pub fn begin_ending(&mut self, step: EndStep, exit: Exit, now: Time) {
        self.state = State::Ending { step, exit, told_lost: false };
        (self.timer.since, self.timer.overdue) = (now, false);
        self.ask_afresh();
    }

    /// Moves a procedure that is ending to another step.
    pub fn enter(&mut self, next: EndStep, now: Time) {
        if let State::Ending { step, .. } = &mut self.state
            && *step != next
        {
            (*step, self.timer.since, self.timer.overdue) = (next, now, false);
        }
    }

    /// Notes whether the outcome is now "lost", and returns whether it was before.
    pub fn note_lost(&mut self, lost: bool) -> bool {
        match &mut self.state {
            State::Ending { told_lost, .. } => std::mem::replace(told_lost, lost),
            _ => false,
        }
    }

    /// Forgets what the policies said, and keeps their state.
    pub fn ask_afresh(&mut self) {
        for vote in &mut self.votes {
            (vote.verdict, vote.reason, vote.progress) = (Verdict::Asking, String::new(), None);
        }
    }
}

impl From<ProcedureRecord> for Procedure {
    fn from(record: ProcedureRecord) -> Self {
        let exit = match (record.forced, record.agreed) {
            (true, _) => Exit::Forced,
            (false, true) => Exit::Agreed,
            (false, false) => Exit::Unapproved,
        };
        let ending = |step| State::Ending { step, exit, told_lost: record.told_lost };
        let go = record.go_until.map(|until| Go { until, generation: record.go_generation });
        Self {
            state: match record.phase {
                Phase::Preparing => State::Preparing { waived: record.forced },
                Phase::Cleared => State::Cleared { go, waived: record.forced },
                Phase::Leaving => ending(EndStep::Leaving),
                Phase::Finishing => ending(EndStep::Finishing),
                Phase::Lost => ending(EndStep::Lost),
                Phase::Paused => ending(EndStep::Paused),
            },
            timer: Timer { since: record.phase_since, paused: record.paused, overdue: record.overdue },
            id: record.id,
            pod: record.pod,
            uid: record.uid,
            ordinal: record.ordinal,
            cause: record.cause,
            since: record.since,
            status: record.status,
            votes: record.votes,
            was_down: record.was_down,
            admitted_at: record.admitted_at,
            pass_until: record.pass_until,
            never_ran: record.never_ran,
            labels: record.labels,
            fault: record.fault,
            successor: record.successor,
            gone_at: record.gone_at,
            unconfirmed: record.unconfirmed,
            zones: record.zones,
            empties: record.empties,
            account: record.account,
        }
    }
}

impl From<Procedure> for ProcedureRecord {
    fn from(procedure: Procedure) -> Self {
        Self {
            phase: match procedure.state {
                State::Preparing { .. } => Phase::Preparing,
                State::Cleared { .. } => Phase::Cleared,
                State::Ending { step: EndStep::Leaving, .. } => Phase::Leaving,
                State::Ending { step: EndStep::Finishing, .. } => Phase::Finishing,
                State::Ending { step: EndStep::Lost, .. } => Phase::Lost,
                State::Ending { step: EndStep::Paused, .. } => Phase::Paused,
            },
            go_until: procedure.go().map(|go| go.until),
            go_generation: procedure.go().and_then(|go| go.generation),
            agreed: procedure.exit() == Some(Exit::Agreed),
            forced: procedure.is_waived() || procedure.exit() == Some(Exit::Forced),
            told_lost: matches!(procedure.state, State::Ending { told_lost: true, .. }),
            phase_since: procedure.timer.since,
            paused: procedure.timer.paused,
            overdue: procedure.timer.overdue,
            id: procedure.id,
            pod: procedure.pod,
            uid: procedure.uid,
            ordinal: procedure.ordinal,
            cause: procedure.cause,
            since: procedure.since,
            status: procedure.status,
            votes: procedure.votes,
            was_down: procedure.was_down,
            admitted_at: procedure.admitted_at,
            pass_until: procedure.pass_until,
            never_ran: procedure.never_ran,
            labels: procedure.labels,
            fault: procedure.fault,
            successor: procedure.successor,
            gone_at: procedure.gone_at,
            unconfirmed: procedure.unconfirmed,
            zones: procedure.zones,
            empties: procedure.empties,
            account: procedure.account,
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
            let gos = [None, Some(Go { until: Time(5), generation: Some(2) })];
            states.extend(gos.map(|go| State::Cleared { go, waived: flag }));
            for step in [EndStep::Leaving, EndStep::Finishing, EndStep::Lost, EndStep::Paused] {
                let exits = [Exit::Agreed, Exit::Forced, Exit::Unapproved];
                states.extend(exits.map(|exit| State::Ending { step, exit, told_lost: flag }));
            }
        }
        for state in states {
            let procedure = Procedure { state, ..Procedure::new(1, "db-0", "u", Some(0), Cause::Rollout, Time(1)) };
            assert_eq!(Procedure::from(ProcedureRecord::from(procedure.clone())), procedure);
        }
    }

    #[test]
    fn a_record_that_is_both_agreed_and_forced_is_forced() {
        let fresh = ProcedureRecord::from(Procedure::new(1, "db-0", "u", Some(0), Cause::ScaleDown, Time(1)));
        let both = ProcedureRecord { phase: Phase::Leaving, agreed: true, forced: true, ..fresh };
        assert_eq!(Procedure::from(both).exit(), Some(Exit::Forced));
    }
}
