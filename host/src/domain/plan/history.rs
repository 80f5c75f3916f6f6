//! Keeps a short record of each departure, since events expire within the hour.

use std::sync::Arc;

use super::planner::Planner;
use super::procedure::{Exit, Procedure};
use crate::domain::model::*;
use crate::domain::text;

/// Each write of a Guard carries them all, and each replica keeps them in memory.
const MAX_KEPT: usize = 32;
const MAX_WHY: usize = 240;
const MAX_BY: usize = 128;
const UNASKED: &str = "it went without a verdict, as when it is forced, preempted or loses its node";

impl Planner<'_> {
    pub fn open_account(&self, pod: &Pod, cause: Cause, fault: Option<&Fault>) -> Account {
        let request = self.ledger.request(&pod.uid, cause);
        let (kind, replicas) = (&self.view.owner.kind, self.kind.desired());
        let by = match (fault, request) {
            (Some(fault), _) => format!("{}: {}", fault.policy, fault.reason),
            (None, Some(request)) => request.by.clone(),
            (None, None) if cause == Cause::Rollout => format!("a new template of its {kind}"),
            (None, None) => format!("its {kind}, scaled to {replicas}"),
        };
        let held_from = request.and_then(|request| request.since).or(Some(self.view.now));
        Account { by: text::line(&by, MAX_BY), held_from, ..Account::default() }
    }

    /// Who released a pod can be read only while the pod is there.
    pub fn note_release(&self, procedure: &mut Procedure) {
        if let Some(pod) = self.view.pod_by_uid(&procedure.uid) {
            procedure.account.why = if pod.is_released() { released(Some(pod)) } else { String::new() };
        }
    }

    /// Takes down what the policies last said, before they are asked to finish. `exit` is None if the pod stays.
    pub fn close_account(&self, procedure: &mut Procedure, exit: Option<Exit>) {
        let word = match exit {
            None => "it stayed".into(),
            Some(Exit::Agreed) if procedure.votes.is_empty() => "no policy had a say in it".into(),
            Some(Exit::Agreed) => "its policies agreed".into(),
            Some(_) if !procedure.account.why.is_empty() => procedure.account.why.clone(),
            Some(Exit::Forced) if self.view.released.contains(&procedure.pod) => released(None),
            Some(Exit::Forced) => "a deadline or --max-eviction-hold overruled its policies".into(),
            Some(Exit::Unapproved) => UNASKED.into(),
        };
        let said = procedure.votes.iter().filter(|vote| !vote.reason.is_empty());
        let words: Vec<String> =
            [word].into_iter().chain(said.map(|it| format!("{}: {}", it.policy, it.reason))).collect();
        procedure.account = self.closed(procedure.account.clone(), &words.join("; "));
    }

    fn closed(&self, account: Account, why: &str) -> Account {
        let policies = self.view.rules.iter().map(|rule| format!("{}={}", rule.name, rule.digest)).collect();
        Account { held_until: Some(self.view.now), why: text::line(why, MAX_WHY), policies, ..account }
    }

    pub fn record(&mut self, procedure: &Procedure) {
        let outcome = self.outcome(procedure).unwrap_or(Outcome::Left).to_string();
        let mut account = procedure.account.clone();
        if account.held_until.is_none() {
            account = self.closed(account, if procedure.exit() == Some(Exit::Unapproved) { UNASKED } else { "" });
            account.held_until = Some(procedure.timer.since);
        }
        account.held_from.get_or_insert(procedure.since);
        let (pod, uid, cause) = (procedure.pod.clone(), procedure.uid.clone(), procedure.cause);
        self.keep(PastDeparture { pod, uid, cause, outcome, account });
    }

    /// Records the pods that go with no procedure: those that are released, and those that go while a request waits.
    pub fn record_unprepared(&mut self) {
        let view = self.view;
        let has_gone = |uid: &str| view.pod_by_uid(uid).is_none_or(|pod| !pod.is_staying());
        let (mut gone, staying): (Vec<_>, Vec<_>) =
            self.ledger.released.drain(..).partition(|past| has_gone(&past.uid));
        for Request { pod, uid, cause, by, since, .. } in self.ledger.requests.iter().filter(|it| has_gone(&it.uid)) {
            let was_released = view.released.contains(pod) || view.pod_by_uid(uid).is_some_and(|pod| pod.is_released());
            let (outcome, why) =
                if was_released { ("released", released(view.pod_by_uid(uid))) } else { ("left", UNASKED.into()) };
            let account = Account { by: by.clone(), held_from: *since, why, ..Account::default() };
            if !gone.iter().any(|past| past.uid == *uid) {
                gone.push(PastDeparture {
                    pod: pod.clone(),
                    uid: uid.clone(),
                    cause: *cause,
                    outcome: outcome.into(),
                    account,
                });
            }
        }
        gone.retain(|past| !self.has_procedure(&past.uid));
        for past in gone {
            self.keep(PastDeparture { account: self.closed(past.account.clone(), &past.account.why), ..past });
        }
        self.note_releases(&staying);
    }

    fn note_releases(&mut self, earlier: &[PastDeparture]) {
        let is_noted = |pod: &&Arc<Pod>| pod.is_staying() && pod.is_released() && !self.has_procedure(&pod.uid);
        let pods: Vec<_> = self.view.pods.iter().filter(is_noted).take(MAX_KEPT).collect();
        let due = if pods.is_empty() { Vec::new() } else { self.due_pods() };
        let note = |pod: &Arc<Pod>| {
            // The webhook lets a released pod go and records nothing, so only an earlier request shows who asked.
            let cause = due.iter().find(|due| due.pod.uid == pod.uid).map(|due| due.cause);
            let mut account = cause.map(|cause| self.open_account(pod, cause, None)).unwrap_or_default();
            let held_from = earlier.iter().find(|past| past.uid == pod.uid).and_then(|past| past.account.held_from);
            (account.held_from, account.why) = (held_from.or(account.held_from), released(Some(pod)));
            let (cause, outcome) = (cause.unwrap_or(Cause::Eviction), "released".into());
            PastDeparture { pod: pod.name.clone(), uid: pod.uid.clone(), cause, outcome, account }
        };
        self.ledger.released = pods.into_iter().map(note).collect();
    }

    fn has_procedure(&self, uid: &str) -> bool {
        self.procedures.iter().any(|procedure| procedure.uid == uid)
    }

    fn keep(&mut self, past: PastDeparture) {
        let history = &mut self.ledger.history;
        history.push(Arc::new(past));
        history.drain(..history.len().saturating_sub(MAX_KEPT));
    }
}

fn released(pod: Option<&Arc<Pod>>) -> String {
    let by = pod.and_then(|pod| pod.annotations.get(RELEASED_BY)).map_or("someone", String::as_str);
    format!("{} released it", text::line(by, MAX_BY))
}
