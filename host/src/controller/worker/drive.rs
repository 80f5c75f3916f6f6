//! Carries out a worker's commands, one at a time.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use tokio::sync::Notify;

use super::announce::{announce, announce_held_drains};
use super::observe::Observing;
use super::read::Reader;
use super::records::{self, Records};
use super::{deleted_set, handover};
use crate::controller::policy::notes::Unguarded;
use crate::controller::tenant::TenantState;
use crate::domain::model::{Answer, Ledger, Owner, SECOND, Time, View};
use crate::domain::plan::{self, Action, Notice};
use crate::domain::worker::{Command, Event, Failure, Found, Query, Snapshot, Source, StoredLedger, Worker};
use crate::k8s::{Changed, Guard, explain, failure, is_stale};
use crate::plugin::sandbox::Call;
use crate::support::sync::{lock, now, sleep_until};

/// Questions of one round that are in flight at once.
const QUESTIONS_AT_ONCE: usize = 8;

/// Returns once the workload has no policy and no Guard.
pub async fn run(tenant: &Arc<TenantState>, name: &str, owner: &Owner, wake: &Notify) {
    let (mut worker, mut observing, mut owner) = (Worker::default(), Observing::default(), owner.clone());
    let (mut reader, mut records) = (Reader::default(), Records::default());
    loop {
        // Boxed, so that a worker at rest holds none of its work's state.
        let work = async {
            let (owner, reader, records) = (&mut owner, &mut reader, &mut records);
            let mut driver = Driver { tenant, name, owner, reader, records, view: View::default() };
            driver.work(&mut worker, &mut observing).await
        };
        match Box::pin(work).await {
            Rest::Done => {
                tenant.set_unguarded(name, None);
                if tenant.dismiss(name) {
                    return;
                }
            }
            Rest::Until(time) => tokio::select! {
                () = wake.notified() => {}
                () = sleep_until(time) => {}
            },
        }
    }
}

enum Rest {
    Until(Option<Time>),
    Done,
}

/// What lasts from one rest to the next.
struct Driver<'a> {
    tenant: &'a Arc<TenantState>,
    name: &'a str,
    owner: &'a mut Owner,
    reader: &'a mut Reader,
    records: &'a mut Records,
    /// As last read, or empty if that found no workload.
    view: View,
}

impl Driver<'_> {
    async fn work(&mut self, worker: &mut Worker, observing: &mut Observing) -> Rest {
        deleted_set::settle_claims(self.tenant, self.owner).await;
        let unguarded = self.tenant.context.guards.get(&self.tenant.namespace, self.name).is_none();
        if unguarded && !self.tenant.is_of_interest(self.owner) {
            return Rest::Done;
        }
        let workload = lock(&self.tenant.cache).workload_of(self.owner).clone();
        if workload.uid != self.owner.uid {
            return self.hand_over(&workload).await;
        }
        let mut event = Event::Woken;
        loop {
            let done = match worker.step(event, now()) {
                Command::Read(source) => self.read(source).await,
                Command::Store { ledger, notices } => self.store(&ledger, notices).await,
                Command::Act(action) => Ok(Event::Acted(self.act(action).await.map_err(failure))),
                Command::Ask(questions) => Ok(self.ask(questions).await),
                Command::Dissolve => self.dissolve().await,
                Command::BackOff { until, complaint } => Ok(self.back_off(until, complaint).await),
                Command::Rest(until) => match self.restore_conditions().await {
                    Ok(()) => return self.rest(until, observing),
                    Err(error) => Err(error),
                },
                Command::End => match self.finish_deletion().await {
                    Ok(()) => return Rest::Done,
                    Err(error) => Err(error),
                },
            };
            event = done.unwrap_or_else(|error| Event::Failed(failure(error)));
        }
    }

    async fn hand_over(&self, deployment: &Owner) -> Rest {
        match handover::run(self.tenant, self.name, deployment).await {
            Ok(()) => Rest::Done,
            Err(error) => {
                if let Failure::Other(why) = failure(error) {
                    let message = format!("cannot hand {} over to the Guard of its Deployment: {why}", self.name);
                    self.announce(Notice { pod: None, warning: true, kind: "Problem", message });
                }
                Rest::Until(Some(now() + 2 * SECOND))
            }
        }
    }

    async fn read(&mut self, source: Source) -> Result<Event> {
        let (found, follows_on) = self.reader.read(self.tenant, self.name, self.owner, source).await?;
        self.view = View::default();
        if let Found::Workload(view) = &found {
            (*self.owner, self.view) = (view.owner.clone(), View::clone(view));
        }
        Ok(Event::Read(Snapshot { guard: self.stored(), found, follows_on }))
    }

    async fn store(&mut self, ledger: &Ledger, notices: Vec<Notice>) -> Result<Event> {
        let rebased = self.take_in_repeats(ledger);
        let (writer, over, ledger) =
            (&self.tenant.context.writer, self.reader.guard.as_deref(), rebased.as_ref().unwrap_or(ledger));
        let written = match over.filter(|_| self.set_has_gone()) {
            Some(orphaned) => writer.store_unowned(ledger, orphaned).await,
            None => writer.store(&self.tenant.namespace, self.owner, ledger, over).await,
        };
        // A Guard that is in place holds its pods even if it cannot be updated.
        let is_in_place = over.is_some_and(|guard| guard.damage.is_none() && guard.ledger.gates.holds);
        let refusal = written.as_ref().err().filter(|error| !is_in_place && !is_stale(error));
        let failure = refusal.map(|error| Unguarded { policies: ledger.policies.clone(), why: explain(error) });
        self.tenant.set_unguarded(self.name, failure);
        let written = Arc::new(written?);
        self.tenant.note_write(&written);
        let earlier = self.reader.guard.replace(written);
        let earlier = earlier.as_ref().map(|guard| &guard.ledger);
        self.records.note_stored(self.tenant, self.owner, earlier, ledger);
        announce_held_drains(self.tenant, &self.view, earlier, ledger);
        notices.into_iter().for_each(|notice| self.announce(notice));
        Ok(self.stored().map_or(Event::Woken, Event::Stored))
    }

    /// Moves on to the watch's Guard, if a webhook has only noted that a request was repeated.
    fn take_in_repeats(&mut self, ledger: &Ledger) -> Option<Ledger> {
        let (base, latest) =
            (self.reader.guard.as_ref()?, self.tenant.context.guards.get(&self.tenant.namespace, self.name)?);
        let is_later = latest.is_newer_than(base) && latest.target == base.target;
        is_later
            .then(|| ledger.with_repeats(&base.ledger, &latest.ledger))?
            .inspect(|_| self.reader.guard = Some(latest))
    }

    /// The first release stored none, and an edit by hand outdates them.
    async fn restore_conditions(&mut self) -> Result<()> {
        let is_outdated = |guard: &Arc<Guard>| !guard.conditions.are_current() && guard.damage.is_none();
        let Some(guard) =
            self.reader.guard.clone().filter(|guard| is_outdated(guard) && self.view.owner == *self.owner)
        else {
            return Ok(());
        };
        self.store(&guard.ledger, Vec::new()).await?;
        ensure!(
            !self.reader.guard.as_ref().is_some_and(is_outdated),
            "its Guard does not keep `status.observedGeneration`"
        );
        Ok(())
    }

    fn stored(&self) -> Option<StoredLedger> {
        let Guard { uid, ledger, target, .. } = self.reader.guard.as_deref()?;
        let inherited = target.uid != self.owner.uid && !self.set_has_gone();
        Some(StoredLedger { uid: uid.clone(), ledger: ledger.clone(), inherited })
    }

    fn set_has_gone(&self) -> bool {
        self.owner.is_stateful_set() && self.view.kind.is_other()
    }

    async fn dissolve(&self) -> Result<Event> {
        if let Some(guard) = &self.reader.guard {
            // Any other owner may still be there with no pods.
            if self.view.owner == *self.owner || !(self.owner.is_stateful_set() || self.owner.has_replica_sets()) {
                records::hand_over(self.tenant, self.owner, &guard.ledger).await?;
            }
            self.tenant.context.writer.dissolve(guard).await?;
        }
        Ok(Event::Dissolved)
    }

    async fn act(&mut self, action: Action) -> Result<()> {
        let (tenant, context) = (self.tenant, &self.tenant.context);
        ensure!(tenant.sees_workloads(), "its watches are behind");
        let changed = context.writer.act(&tenant.namespace, self.owner, &action).await?;
        if let Action::Delete { cause, .. } = &action {
            context.metrics.deleted(cause);
        }
        match action.notice() {
            Some(notice) => self.announce(notice),
            None => tracing::debug!(namespace = tenant.namespace, "{action}"),
        }
        match changed {
            Changed::Claim(Some(claim)) => lock(&tenant.cache).put_claim(claim),
            Changed::Pod(version @ Some(_)) => self.reader.changed_pod = version,
            Changed::Pod(None) | Changed::Claim(None) => {}
        }
        Ok(())
    }

    async fn ask(&self, queries: Vec<Query>) -> Event {
        let (tenant, fresh_at) = (self.tenant, self.reader.fresh_at);
        // No slow plugin may keep the worker from a pod whose node is about to die.
        let requests = self.reader.guard.iter().flat_map(|guard| &guard.ledger.requests);
        let cut_at = requests.filter_map(|it| Some(it.last_call?.let_go_at)).filter(|at| *at > now()).min();
        let ask = |Query { policy: name, question, delay }| async move {
            if delay > 0 {
                sleep_until(Some(now() + delay)).await;
            }
            let policy = tenant.policies.entries().get(&name).and_then(|entry| entry.policy_in(&tenant.namespace));
            let answer = match policy {
                Some(policy) => {
                    let call = Call { policy: &policy, question: &question, read_only: false };
                    tokio::select! {
                        (answer, _) = tenant.context.ask_about_fresh_pods(call, fresh_at) => answer,
                        () = sleep_until(cut_at) => Answer::failed("its last call was cut off for a dying node's pod"),
                    }
                }
                None => Answer::failed("it has been unloaded"),
            };
            (answer, now())
        };
        Event::Answered(stream::iter(queries).map(ask).buffered(QUESTIONS_AT_ONCE).collect().await)
    }

    async fn back_off(&self, until: Time, complaint: Option<String>) -> Event {
        if let Some(complaint) = complaint {
            let message = format!("cannot work on {}: {complaint}", self.name);
            self.announce(Notice { pod: None, warning: true, kind: "Problem", message });
        }
        sleep_until(Some(until)).await;
        Event::Woken
    }

    fn rest(&mut self, until: Option<Time>, observing: &mut Observing) -> Rest {
        if self.view.owner != *self.owner {
            return Rest::Until(until);
        }
        self.tenant.set_unguarded(self.name, None);
        let departed = self.tenant.take_departures(self.name);
        if let Some(Guard { ledger, .. }) = self.reader.guard.as_deref() {
            let unasked = departed.iter().filter(|departed| self.records.is_unasked(&self.view, ledger, departed));
            unasked.for_each(|departed| records::note_unasked(self.tenant, &self.view, ledger, departed));
        }
        let observed = observing.show(self.tenant, std::mem::take(&mut self.view), departed);
        if observed || self.reader.guard.is_some() { Rest::Until(until) } else { Rest::Done }
    }

    /// Lets a set that is being deleted in the foreground finish.
    async fn finish_deletion(&self) -> Result<()> {
        let view = {
            let cache = lock(&self.tenant.cache);
            Some(cache.parts(self.owner)).filter(|parts| parts.is_deleting()).map(|parts| cache.view(parts, Vec::new()))
        };
        for action in view.iter().flat_map(plan::unblock_claims) {
            self.tenant.context.writer.act(&self.tenant.namespace, self.owner, &action).await?;
        }
        Ok(())
    }

    fn announce(&self, notice: Notice) {
        announce(self.tenant, self.owner, &self.view, notice);
    }
}
