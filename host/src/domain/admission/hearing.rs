//! One request from its arrival to its answer, as a pure state machine. A driver begins by reading the pod, carries out
//! each [`Command`], and reports back with an [`Event`]. The webhooks, `offramp test` and the histories all drive it.

use super::record::{is_hosts_delete, recorded};
use crate::domain::model::*;
use crate::domain::plan::{self, PASS_LASTS};
use crate::domain::text;
use crate::domain::worker::Source;

/// How long a request waits for the policies to agree.
const REQUEST_WAITS: Millis = 3 * SECOND;
/// A "yes" that has taken this long before it is written may miss its request.
const LATE: Millis = SECOND;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "Only one exists at a time.")]
pub enum Command {
    ReadPod,
    /// Find the pod's workload, and the Guard that holds it. That there is none is never taken from a cache.
    FindGuard(Source),
    /// Read that workload, and perhaps those that share its budgets.
    ReadWorkload {
        with_peers: bool,
    },
    /// Write the ledger over the Guard that was found.
    Store(Ledger),
    /// Wait until that Guard changes, or this time comes.
    Wait(Time),
    Answer(Decision),
}

pub enum Event {
    Pod(Option<Box<Subject>>),
    Guard(Box<Holder>),
    Workload(WorkloadIs),
    Stored,
    Conflict,
    Changed,
    TimedOut,
}

#[derive(Default)]
pub struct Subject {
    pub pod: Pod,
    /// False only if nothing can be holding it.
    pub may_be_held: bool,
    /// A policy that holds pods selects it, whether or not a Guard has it yet.
    pub is_selected: bool,
    /// Why the host could not be sure that the API server would carry out this delete.
    pub doubt: Option<String>,
}

pub struct Holder {
    pub owner: Owner,
    /// The UID of the owner that its Guard names, and that Guard's ledger.
    pub guard: Option<(String, Ledger)>,
}

pub enum WorkloadIs {
    /// With the Guard's ledger, if the driver has since moved on to one that only renews a "go".
    Staying(Box<View>, Option<Box<Ledger>>),
    /// It is going or has gone, and takes its pods along.
    Going,
    /// It is a Deployment that leaves them to their ReplicaSet.
    Orphaning,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Unguarded,
    /// It holds only for the pod of this UID. `was_ready` says that the pod was ready before its drain.
    Allow {
        uid: String,
        was_ready: bool,
    },
    /// `must_repeat` says why the host will not finish a delete itself.
    NotYet {
        why: String,
        must_repeat: Option<String>,
    },
}

pub struct Hearing {
    /// The UID that the request names.
    pub named: Option<String>,
    pub options: DeleteOptions,
    /// It is a delete that looks like one of the host's own.
    pub looks_own: bool,
    /// Where the Guard is to be read.
    pub source: Source,
    /// How long it may wait for its answer.
    pub waits: Millis,
    cause: Cause,
    by: String,
    began: Time,
    eviction_lapse: Millis,
    subject: Subject,
    /// None if no Guard holds the pod.
    ledger: Option<Ledger>,
    /// What it answers once its write or its wait is over.
    decision: Decision,
    /// The Guard did not know of it.
    is_first: bool,
    /// The pod waits for its turn, so no policy is being asked.
    is_queued: bool,
    /// It has been put in the Guard.
    is_recorded: bool,
}

impl Hearing {
    pub fn new(cause: Cause, by: &str, began: Time, eviction_lapse: Millis) -> Self {
        let (named, options, looks_own, subject, ledger, is_first, is_queued, is_recorded) = Default::default();
        let (by, source, waits, decision) = (text::line(by, 128), Source::Cache, REQUEST_WAITS, Decision::Unguarded);
        Self {
            named,
            options,
            looks_own,
            source,
            waits,
            cause,
            by,
            began,
            eviction_lapse,
            subject,
            ledger,
            decision,
            is_first,
            is_queued,
            is_recorded,
        }
    }

    pub fn step(&mut self, event: Event, now: Time) -> Command {
        match event {
            // A namesake could appear before the eviction lands, so it is pinned to no pod at all.
            Event::Pod(None) => self.allow("gone"),
            Event::Pod(Some(subject)) => self.consider(*subject),
            Event::Guard(holder) => self.look(*holder, now),
            Event::Workload(WorkloadIs::Going) => self.allow(&self.subject.pod.uid),
            Event::Workload(WorkloadIs::Staying(view, renewed)) if let Some(ledger) = self.ledger.take() => {
                self.judge(&view, renewed.map_or(ledger, |renewed| *renewed), now)
            }
            Event::Workload(_) => {
                self.is_first = true;
                self.retry("a policy selects it, and the host has yet to take it up", now)
            }
            Event::Stored => {
                self.is_recorded = true;
                self.conclude(now)
            }
            Event::Conflict => {
                self.source = Source::Live;
                Command::ReadPod
            }
            Event::Changed => Command::ReadPod,
            // Another look could outlast the time for an answer, and lose the reason.
            Event::TimedOut => Command::Answer(self.decision.clone()),
        }
    }

    fn consider(&mut self, subject: Subject) -> Command {
        self.subject = subject;
        let pod = &self.subject.pod;
        // The API server itself refuses a request that names another pod's UID.
        let is_meant = self.named.as_ref().is_none_or(|uid| *uid == pod.uid);
        match pod.holder() {
            _ if !self.subject.may_be_held => Command::Answer(Decision::Unguarded),
            Some(_) if is_meant && pod.is_staying() && !pod.is_released() => Command::FindGuard(self.source),
            _ => self.allow(&pod.uid),
        }
    }

    /// Decides what the Guard alone can.
    fn look(&mut self, Holder { owner, guard }: Holder, now: Time) -> Command {
        let pod = &self.subject.pod;
        self.ledger = None;
        let ledger = match guard {
            Some((target, ledger)) if ledger.guards(pod) && target == owner.uid => ledger,
            Some((_, ledger)) if ledger.guards(pod) => {
                return self.retry("its Guard is being handed to its new owner", now);
            }
            Some(_) if self.source == Source::Cache => {
                self.source = Source::Live;
                return Command::FindGuard(Source::Live);
            }
            // A workload that is on its way out gets no Guard, so its pods cannot wait for one.
            _ if self.subject.is_selected && owner.kind != "Node" => {
                return Command::ReadWorkload { with_peers: false };
            }
            _ => return self.allow(&pod.uid),
        };
        // Whoever shares the host's credentials looks like it, so the Guard must also show that it is deleting this pod.
        if self.looks_own && is_hosts_delete(&ledger, &pod.uid, now) {
            return Command::Answer(Decision::Unguarded);
        }
        // Recording a late delete of the host's own would make it one that can never be called off.
        if self.looks_own && ledger.at_work().any(|it| it.uid == pod.uid && it.admitted_at.is_some()) {
            return self.retry("its policies' agreement has run out", now);
        }
        let is_known = ledger.request(&pod.uid, self.cause).is_some();
        // Recording it again would bring back a drain that an uncordon has just called off.
        if self.is_recorded && !is_known && self.cause == Cause::Eviction {
            return self.retry("its eviction has been called off", now);
        }
        self.is_first |= !is_known;
        self.is_queued = ledger.queue.iter().any(|queued| queued.pod == pod.name);
        let has_go = ledger.current(&pod.name).is_some_and(|procedure| procedure.has_go_at(now));
        // Most requests are an evictor's repeats, which change nothing.
        if !has_go && recorded(&ledger, &self.request(now), self.eviction_lapse).is_none() {
            return self.judge(&View { now, owner, ..View::default() }, ledger, now);
        }
        self.ledger = Some(ledger);
        Command::ReadWorkload { with_peers: has_go }
    }

    /// A "yes" counts only if `view` holds all of the workload's pods, read after the ledger.
    fn judge(&mut self, view: &View, ledger: Ledger, now: Time) -> Command {
        let pod = view.pod_by_uid(&self.subject.pod.uid).map_or(&self.subject.pod, AsRef::as_ref);
        let with_request = recorded(&ledger, &self.request(now), self.eviction_lapse);
        let (is_news, mut ledger) = (with_request.is_some(), with_request.unwrap_or(ledger));
        let id = match plan::clearance(view, &ledger, pod, self.cause) {
            Ok(id) => id,
            Err(hold) => {
                self.decision = Decision::NotYet { why: hold.to_string(), must_repeat: self.subject.doubt.clone() };
                return if is_news { Command::Store(ledger) } else { self.conclude(now) };
            }
        };
        // A "yes" that may come too late for this request is kept for the next.
        let pass_until = (now.since(self.began) > LATE).then(|| now + PASS_LASTS);
        for procedure in ledger.procedures.iter_mut().filter(|procedure| procedure.id == id) {
            (procedure.admitted_at, procedure.was_down) = (Some(now), !pod.ready);
            procedure.pass_until = procedure.pass_until.max(pass_until);
        }
        let was_ready = ledger.request(&pod.uid, self.cause).is_some_and(|request| request.was_ready);
        self.decision = Decision::Allow { uid: pod.uid.clone(), was_ready };
        Command::Store(ledger)
    }

    fn request(&self, now: Time) -> Request {
        let (asker, waiting_until) = match (self.cause, &self.subject.doubt) {
            (Cause::Eviction, _) => (Asker::Evictor, None),
            (_, None) => (Asker::Person, Some(self.began + self.waits)),
            // Its delete is left to it until after the request has lapsed.
            (_, Some(_)) => (Asker::Repeater, Some(self.began + 2 * self.eviction_lapse + MINUTE)),
        };
        Request { waiting_until, options: self.options, ..Request::new(&self.subject.pod, asker, self.by.clone(), now) }
    }

    fn allow(&self, uid: &str) -> Command {
        Command::Answer(Decision::Allow { uid: self.named.clone().unwrap_or(uid.into()), was_ready: false })
    }

    fn retry(&mut self, why: &str, now: Time) -> Command {
        self.decision = Decision::NotYet { why: why.into(), must_repeat: Some("nothing is recorded".into()) };
        self.conclude(now)
    }

    /// An eviction waits only the first time, since some evictors give all of a node's pods 10 s between them.
    fn conclude(&self, now: Time) -> Command {
        let (may_wait, until) =
            (self.cause != Cause::Eviction || self.is_first && !self.is_queued, self.began + self.waits);
        match self.decision {
            Decision::NotYet { .. } if may_wait && now < until => Command::Wait(until),
            _ => Command::Answer(self.decision.clone()),
        }
    }
}
