//! What a webhook says to an eviction or a delete. Any replica may decide it, from the Guard alone.

use super::Memory;
use super::budget::Stage;
use super::planner::Planner;
use crate::domain::model::*;

/// Someone asking for a pod to go.
pub struct LeaveRequest<'a> {
    pub pod: &'a Pod,
    pub cause: Cause,
    pub by: &'a str,
    /// Whether the request ends unless it is repeated.
    pub lapses: bool,
    /// Until when they will wait for a "yes".
    pub waiting_until: Option<Time>,
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    /// Yes, once this ledger is stored over the one that was judged.
    Yes(Ledger),
    /// Not yet, for this reason. A ledger is given if the request needs recording.
    NotYet(String, Option<Ledger>),
}

/// A "yes" counts only if `view` holds all of the workload's pods, read after the ledger.
pub fn admit(view: &View, ledger: &Ledger, plea: &LeaveRequest) -> Admission {
    let LeaveRequest { pod, cause, lapses, waiting_until, .. } = *plea;
    let memory = Memory::default();
    let planner = Planner::new(view, ledger.clone(), &memory);
    let current = ledger.current(&pod.name);
    let cleared = current.filter(|p| {
        (&p.uid, p.cause, p.phase) == (&pod.uid, cause, Phase::Cleared)
            && p.go_until.is_some_and(|until| view.now < until)
            && !view.is_out_of_range(pod.ordinal)
    });
    let obstacle = cleared.and_then(|p| planner.obstacle(pod, Stage::Go(p.id)));

    let mut next = ledger.clone();
    let known = ledger.request(&pod.uid, cause);
    // An evictor asks every few seconds, and that need not be a write every time.
    let stale = |r: &Request| r.lapses && (!lapses || view.now.since(r.seen_at) >= view.eviction_lapse / 3);
    if known.is_none_or(|request| stale(request) || request.waiting_until < waiting_until) {
        let (name, uid, by) = (pod.name.clone(), pod.uid.clone(), crate::domain::text::line(plea.by, 128));
        let request = Request { pod: name, uid, cause, by, seen_at: view.now, lapses, waiting_until };
        match next.requests.iter_mut().find(|r| r.uid == pod.uid && r.cause == cause) {
            Some(known) => *known = request,
            None => next.requests.push(request),
        }
    }
    if let Some(cleared) = cleared.filter(|_| obstacle.is_none()) {
        next.procedures
            .iter_mut()
            .filter(|p| p.id == cleared.id)
            .for_each(|p| (p.admitted_at, p.was_down) = (Some(view.now), !pod.ready));
        return Admission::Yes(next);
    }
    let queued = ledger.queue.iter().find(|queued| queued.pod == pod.name).map(|queued| queued.status.clone());
    let at_work = current.filter(|p| p.takes_budget()).map(|p| match p.cause == cause {
        true => p.status.clone(),
        false => format!("its {} is under way: {}", p.cause, p.status),
    });
    let reason = obstacle.or(queued).or(at_work).unwrap_or_else(|| "asking its policies".into());
    Admission::NotYet(reason, (next != *ledger).then_some(next))
}
