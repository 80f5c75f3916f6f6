//! A rollout is the same few steps for every pod, so those may rest on less than a live read, and some may wait to be
//! stored. All else, and every step once the owner or the Guard has changed, takes the full course.
//!
//! A pod's drain begins only on pods that are known to be up to date, and its delete only on a live read of its owner
//! too. What follows the host's own delete cannot be wrong for being late, so the caches are enough for that.

use super::model::*;
use super::plan::{Action, Memory, Notice, Round, Step, Topic};
use super::snapshot::{Source, StoredLedger};

/// How long a change may wait for a write that it can ride with.
const DRAFT_WAITS: Millis = 2 * SECOND;

/// What the API server last confirmed of a rollout.
#[derive(Default)]
pub struct Routine {
    /// A digest of the owner.
    owner: Option<u64>,
    guard: Option<StoredLedger>,
    pub draft: Option<Draft>,
}

/// The ledger as the worker has it, where that is ahead of the Guard.
pub struct Draft {
    pub ledger: Ledger,
    pub notices: Vec<Notice>,
    pub due: Time,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    /// Losing it costs only a repeated question.
    Progress,
    PluginState,
    Beginning,
    Other,
}

fn owner_digest(View { owner, kind, .. }: &View) -> u64 {
    let current = kind.deployment().and_then(Deployment::current).map(|set| &set.owner.uid);
    digest((&owner.uid, kind.generation(), kind.set().map(|set| &set.update_revision), current))
}

fn has_more_to_roll(view: &View) -> bool {
    view.outdated_pods().any(|pod| pod.is_staying())
}

impl Routine {
    pub fn confirm_owner(&mut self, view: &View) {
        self.owner = Some(owner_digest(view));
    }

    /// The Guard has just been read or written. It is kept only while it is busy with a rollout and nothing else.
    pub fn confirm_guard(&mut self, guard: Option<&StoredLedger>, view: &View) {
        let only_rolls = |StoredLedger { ledger, inherited, .. }: &&StoredLedger| {
            (!inherited && ledger.requests.is_empty() && ledger.shared.is_empty() && ledger.expected.is_empty())
                && ledger.procedures.iter().all(|procedure| procedure.cause == Cause::Rollout)
                && (has_more_to_roll(view) || !ledger.procedures.is_empty())
        };
        let guard = guard.filter(only_rolls);
        if self.guard.as_ref() != guard {
            (self.guard, self.draft) = (guard.cloned(), None);
        }
    }

    pub fn applies_to(&self, guard: Option<&StoredLedger>, view: &View) -> bool {
        guard.is_some() && self.guard.as_ref() == guard && self.owner == Some(owner_digest(view))
    }

    /// Whether the ledger need not be stored yet. The last pod's never waits, so that the rollout is seen to end.
    pub fn may_wait(&self, ledger: &Ledger, view: &View, memory: &Memory) -> bool {
        has_more_to_roll(view) && self.change_to(ledger, memory) == Change::Progress
    }

    pub fn put_off(&mut self, ledger: Ledger, notices: Vec<Notice>, now: Time) {
        let (earlier, due) = self.draft.take().map_or((Vec::new(), now + DRAFT_WAITS), |it| (it.notices, it.due));
        let is_ahead = self.guard.as_ref().is_some_and(|guard| guard.ledger != ledger);
        self.draft = is_ahead.then(|| Draft { ledger, notices: [earlier, notices].concat(), due });
    }

    /// The least that this step may rest on.
    pub fn needs(&self, step: &Step, view: &View, memory: &Memory) -> Source {
        let ledger = self.draft.as_ref().map(|it| &it.ledger).or(self.guard.as_ref().map(|it| &it.ledger));
        let mut procedures = ledger.into_iter().flat_map(|ledger| &ledger.procedures);
        let of_round = |round: &Round| match (round.topic, round.questions.first()) {
            (Topic::Order | Topic::Runoff, _) => Source::Pods,
            (Topic::Procedure(id), _) if procedures.clone().any(|it| it.id == id && it.is_preparing()) => Source::Pods,
            (_, Some((_, Question::Finish { departure, outcome: Outcome::Replaced(successor), .. })))
                if memory.has_deleted(&departure.pod.uid) =>
            {
                // The next pod is about to begin, and one check serves both.
                if successor.ready && has_more_to_roll(view) { Source::Pods } else { Source::Cache }
            }
            _ => Source::Live,
        };
        match step {
            Step::Store { ledger, .. } => match self.change_to(ledger, memory) {
                Change::Progress | Change::PluginState => Source::Cache,
                Change::Beginning => Source::Pods,
                Change::Other => Source::Workload,
            },
            Step::Ask(rounds) => rounds.iter().map(of_round).max().unwrap_or(Source::Live),
            Step::Act(Action::TryDelete { .. }) => Source::Pods,
            Step::Act(Action::Label { uid, .. }) if procedures.any(|it| it.uid == *uid && it.is_preparing()) => {
                Source::Pods
            }
            Step::Act(Action::Label { uid, .. }) if ledger.is_some_and(|it| it.next.as_ref() == Some(uid)) => {
                Source::Pods
            }
            _ => Source::Live,
        }
    }

    fn change_to(&self, later: &Ledger, memory: &Memory) -> Change {
        let Some(StoredLedger { ledger: stored, .. }) = &self.guard else { return Change::Other };
        let find = |ledger: &'_ Ledger, id| ledger.procedures.iter().position(|it| it.id == id);
        let of_stored = stored.procedures.iter().map(|earlier| {
            change_of(
                earlier,
                find(later, earlier.id).map(|at| &later.procedures[at]),
                memory.has_deleted(&earlier.uid),
            )
        });
        let begun = later.procedures.iter().filter(|it| find(stored, it.id).is_none());
        let of_begun = begun.map(|it| match it.cause {
            Cause::Rollout if it.is_preparing() && it.admitted_at.is_none() && it.empties.is_empty() => {
                Change::Beginning
            }
            _ => Change::Other,
        });
        let of_rest = match rest_of(stored) == rest_of(later) {
            true if stored.next == later.next => Change::Progress,
            true => Change::Beginning,
            false => Change::Other,
        };
        of_stored.chain(of_begun).fold(of_rest, Ord::max)
    }
}

/// `later` is None if it is over.
fn change_of(earlier: &Procedure, later: Option<&Procedure>, is_deleted: bool) -> Change {
    let Some(later) = later else { return if is_deleted { Change::Progress } else { Change::Other } };
    let is_same_stage = match is_deleted {
        true => matches!(later.end_step(), Some(EndStep::Leaving | EndStep::Finishing)),
        false => {
            Procedure { status: earlier.status.clone(), votes: earlier.votes.clone(), ..later.clone() } == *earlier
        }
    };
    let [voters, later_voters] = [earlier, later].map(|it| it.votes.iter().map(|vote| &vote.policy));
    let [states, later_states] = [earlier, later].map(|it| it.votes.iter().map(|vote| &vote.state));
    match () {
        () if !(is_same_stage || later == earlier) || voters.ne(later_voters) => Change::Other,
        () if states.ne(later_states) => Change::PluginState,
        () => Change::Progress,
    }
}

/// The ledger without the parts that change with each pod of a rollout.
fn rest_of(ledger: &Ledger) -> Ledger {
    let (procedures, queue, next, history, last_id, newcomers, known, known_before) = Default::default();
    Ledger { procedures, queue, next, history, last_id, newcomers, known, known_before, ..ledger.clone() }
}
