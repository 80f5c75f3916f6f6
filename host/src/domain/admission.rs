//! What a webhook says to an eviction or a delete. Any replica may decide it, from the Guard alone, and a "yes" counts
//! only once it is stored.

use super::model::*;
use super::plan::{self, Hold, PASS_LASTS};
use super::text;

/// How long a request waits for the policies to agree.
const REQUEST_WAITS: Millis = 3 * SECOND;
/// A "yes" that has taken this long before it is written may miss its request.
const LATE: Millis = SECOND;

/// One request, while it is being decided. Its Guard may be looked at several times meanwhile.
pub struct Case {
    pub asker: Asker,
    pub options: DeleteOptions,
    /// How long it may wait for its answer.
    pub waits: Millis,
    /// The Guard did not know of it.
    pub is_first: bool,
    by: String,
    began: Time,
    /// It has been put in the Guard.
    is_recorded: bool,
    /// The pod waits its turn, so no policy is being asked.
    is_queued: bool,
}

/// What the Guard alone shows.
#[derive(Debug, PartialEq)]
pub enum Look {
    NotYet(String),
    /// It takes the workload's pods to tell, and also those of the workloads that share its budgets if it has a "go".
    ReadPods {
        has_go: bool,
    },
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    /// Yes, once this ledger is stored over the one that was judged.
    Yes(Ledger),
    /// Not yet, for this reason. A ledger is given if the request needs recording.
    NotYet(Hold, Option<Ledger>),
}

/// The API server itself refuses a request that names another pod's UID.
pub fn needs_verdict(pod: &Pod, named_uid: Option<&str>) -> bool {
    pod.is_staying() && !pod.is_released() && named_uid.is_none_or(|uid| uid == pod.uid)
}

impl Case {
    pub fn new(asker: Asker, by: &str, began: Time) -> Self {
        let (options, is_first, is_recorded, is_queued) = Default::default();
        Self { asker, options, waits: REQUEST_WAITS, is_first, by: text::line(by, 128), began, is_recorded, is_queued }
    }

    /// An eviction waits only the first time, since some evictors give all of a node's pods 10 s between them.
    pub fn waits_until(&self, now: Time) -> Option<Time> {
        let waits = self.asker != Asker::Evictor || self.is_first && !self.is_queued;
        Some(self.began + self.waits).filter(|until| waits && now < *until)
    }

    /// `view` needs no pods.
    pub fn look(&mut self, view: &View, ledger: &Ledger, pod: &Pod) -> Look {
        let is_known = ledger.request(&pod.uid, self.asker.cause()).is_some();
        // Recording it again would bring back a drain that an uncordon has just called off.
        if self.is_recorded && !is_known && self.asker == Asker::Evictor {
            return Look::NotYet("its eviction has been called off".into());
        }
        self.is_first |= !is_known;
        self.is_queued = ledger.queue.iter().any(|queued| queued.pod == pod.name);
        let has_go = ledger.current(&pod.name).is_some_and(|procedure| procedure.has_go_at(view.now));
        // Most requests are an evictor's repeats, which change nothing.
        match (!has_go).then(|| self.admit(view, ledger, pod)) {
            Some(Admission::NotYet(hold, None)) => Look::NotYet(hold.to_string()),
            _ => Look::ReadPods { has_go },
        }
    }

    /// A "yes" counts only if `view` holds all of the workload's pods, read after the ledger.
    pub fn admit(&self, view: &View, ledger: &Ledger, pod: &Pod) -> Admission {
        let recorded = self.record(view, ledger, pod);
        let id = match plan::clearance(view, recorded.as_ref().unwrap_or(ledger), pod, self.asker.cause()) {
            Ok(id) => id,
            Err(hold) => return Admission::NotYet(hold, recorded),
        };
        // A "yes" that may come too late for this request is kept for the next.
        let pass_until = (view.now.since(self.began) > LATE).then(|| view.now + PASS_LASTS);
        let mut ledger = recorded.unwrap_or_else(|| ledger.clone());
        for procedure in ledger.procedures.iter_mut().filter(|procedure| procedure.id == id) {
            (procedure.admitted_at, procedure.was_down) = (Some(view.now), !pod.ready);
            procedure.pass_until = procedure.pass_until.max(pass_until);
        }
        Admission::Yes(ledger)
    }

    pub fn note_stored(&mut self) {
        self.is_recorded = true;
    }

    /// None if the ledger has all that it needs to know of the request.
    pub fn record(&self, view: &View, ledger: &Ledger, pod: &Pod) -> Option<Ledger> {
        let waiting_until = match self.asker {
            Asker::Evictor | Asker::Cleanup => None,
            Asker::Person => Some(self.began + self.waits),
            // Its delete is left to it until after the request has lapsed.
            Asker::Repeater => Some(self.began + 2 * view.eviction_lapse + MINUTE),
        };
        let new = Request {
            waiting_until,
            options: self.options,
            ..Request::new(pod, self.asker, self.by.clone(), view.now)
        };
        let is_news = |known: &Request| {
            let (is_person, waits_longer) = (self.asker == Asker::Person, known.waiting_until < waiting_until);
            match known.asker().repeats_after(view.eviction_lapse) {
                // An evictor asks every few seconds, and that need not be a write every time.
                Some(pause) => is_person || waits_longer || view.now.since(known.seen_at) >= pause,
                // A request that the host will finish cannot be taken back by one that it will not.
                None => is_person && waits_longer,
            }
        };
        let mut ledger = ledger.request(&pod.uid, new.cause).is_none_or(is_news).then(|| ledger.clone())?;
        match ledger.requests.iter_mut().find(|known| known.uid == pod.uid && known.cause == new.cause) {
            Some(known) => {
                let Request { cordoned, was_ready, pdb_refuses_since, since, overdue, .. } = *known;
                *known = Request { cordoned, was_ready, pdb_refuses_since, since, overdue, ..new };
            }
            None => ledger.requests.push(new),
        }
        Some(ledger)
    }
}

/// The UID of the pod of this name, if an earlier request for it was given a "yes" that still holds.
pub fn has_pass<'a>(ledger: &'a Ledger, pod: &str, cause: Cause, now: Time) -> Option<&'a str> {
    let holds = |procedure: &&Procedure| procedure.pass_until > Some(now) && procedure.has_go_at(now);
    ledger.current(pod).filter(|procedure| procedure.cause == cause).filter(holds).map(|procedure| &*procedure.uid)
}

/// Whether the host has stored that the pod of this UID is about to go, so that its own delete may pass.
pub fn is_hosts_delete(ledger: &Ledger, uid: &str, now: Time) -> bool {
    ledger
        .at_work()
        .any(|procedure| procedure.uid == uid && procedure.admitted_at.is_some() && procedure.has_go_at(now))
}
