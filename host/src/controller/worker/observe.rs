//! Runs a workload's observing policies in a task of their own, so that a slow one delays no enforcing one.

use std::sync::Arc;

use tokio::sync::watch;

use super::announce::announce;
use crate::controller::observer::Observer;
use crate::controller::tenant::TenantState;
use crate::domain::model::View;
use crate::support::supervise::until_done;
use crate::support::sync::{Task, lock, sleep_until, spawn};

/// Empty while no policy observes the workload.
#[derive(Default)]
pub struct Observing(Option<(watch::Sender<View>, Task<()>)>);

impl Observing {
    /// Hands over the latest view, and returns whether any policy observes it.
    pub fn show(&mut self, tenant: &Arc<TenantState>, view: View) -> bool {
        match &self.0 {
            _ if lock(&tenant.cache).observers(&view).is_empty() => self.0 = None,
            Some((views, _)) => drop(views.send_replace(view)),
            None => {
                let ((sender, views), tenant) = (watch::channel(view), tenant.clone());
                self.0 = Some((sender, spawn(until_done("observer", move || observe(tenant.clone(), views.clone())))));
            }
        }
        self.0.is_some()
    }
}

async fn observe(tenant: Arc<TenantState>, mut views: watch::Receiver<View>) {
    let mut observer = Observer::default();
    loop {
        let mut view = View { now: crate::support::sync::now(), ..views.borrow_and_update().clone() };
        let policies = lock(&tenant.cache).observers(&view);
        let (notices, again) = observer.observe(&tenant.context, &view, &policies).await;
        view.rules = policies.iter().map(|p| p.spec.rule_for(&p.name, &p.digest, p.plugin.abilities, None)).collect();
        notices.into_iter().for_each(|notice| announce(&tenant, &view.owner, &view, notice));
        tokio::select! {
            changed = views.changed() => if changed.is_err() { return },
            () = sleep_until(again) => {}
        }
    }
}
