//! Reads a live pod and its workload, and puts questions about them to the module.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::shown::{Shown, say};
use crate::config::names::guard_name;
use crate::domain::model::{Answer, Cause, Departure, Ledger, Pod, Question};
use crate::domain::plan::Hold;
use crate::k8s::live;
use crate::k8s::workload::{self, Lookup};
use crate::plugin::io::{CallIo, ClusterIo};
use crate::plugin::sandbox::{Call, Policy, Sandbox};
use crate::simulation::scenario::heading;
use crate::simulation::what_if;
use crate::support::sync::now;

pub struct Subject {
    pub sandbox: Sandbox,
    pub policy: Arc<Policy>,
    pub cluster: Arc<ClusterIo>,
    pub pod: String,
    pub cause: Cause,
}

pub struct Situation {
    pub departure: Departure,
    /// What would keep the host from beginning it.
    pub hold: Option<Hold>,
    /// Whether the host is preparing or restoring this very pod.
    pub is_taken: bool,
}

impl Subject {
    /// Whichever pod has the name now.
    pub async fn current_pod(&self) -> Result<Option<Arc<Pod>>> {
        let read = live::pod(&self.cluster.client, &self.policy.namespace, &self.pod).await;
        Ok(read.with_context(|| format!("cannot read the pod {}", self.pod))?.map(Arc::new))
    }

    pub async fn selected_pod(&self) -> Result<Arc<Pod>> {
        let (name, namespace, selector) = (&self.pod, &self.policy.namespace, &self.policy.spec.selector);
        let pod = self.current_pod().await?;
        let pod = pod.with_context(|| format!("there is no pod {name} in {namespace}; name its namespace with -n"))?;
        let labels: Vec<_> = pod.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        ensure!(
            selector.matches(&pod.labels),
            "the policy selects {}, and {name} has the labels [{}]; change `selector`, or name another pod",
            selector.query(),
            labels.join(", ")
        );
        Ok(pod)
    }

    pub fn check_cause(&self) -> Result<()> {
        let cause = self.cause;
        ensure!(self.policy.spec.causes().contains(cause), "the policy's `causes` leave out {cause}; give --cause");
        Ok(())
    }

    pub async fn situation(&self, pod: &Arc<Pod>) -> Result<Situation> {
        let (client, namespace, spec) = (&self.cluster.client, &self.policy.namespace, &self.policy.spec);
        let owner = pod.holder().with_context(|| format!("{} has no controller, so no policy holds it", pod.name))?;
        let owner = &workload::owner_of(client, namespace, owner).await.context("cannot read the pod's ReplicaSet")?;
        // A cluster with no Offramp has no Guards, and its 404 reads as that.
        let guard = live::guard(client, namespace, &guard_name(owner)).await.context("cannot read the pod's Guard")?;
        let unguarded = || Ledger { max_unavailable: spec.max_unavailable().of(0), ..Ledger::default() };
        let ledger = guard.map_or_else(unguarded, |guard| guard.ledger);
        let lookup =
            Lookup { selectors: vec![spec.selector.clone()], names: vec![pod.name.clone()], ..Lookup::default() };
        let read = workload::read(client, namespace, owner, &lookup).await;
        let view = read.context("cannot read the pod's workload")?.into_view(now());
        let (departure, obstacle) = what_if::departure(&view, &ledger, pod, self.cause)?;
        let at_work = ledger.current(&pod.name).filter(|procedure| procedure.takes_budget());
        let busy =
            at_work.map(|procedure| Hold::OtherCause { cause: procedure.cause, status: procedure.status.clone() });
        Ok(Situation { departure, is_taken: busy.is_some(), hold: busy.or(obstacle) })
    }

    /// Prints the question, each call and log line as it is made, and the answer.
    pub async fn ask(&self, question: &Question, read_only: bool) -> Answer {
        say(&heading(question));
        let io = Shown::new(CallIo::new(self.cluster.clone(), &self.policy.namespace, question.pods()));
        let answer = self.sandbox.ask(Call { policy: &self.policy, question, read_only }, Box::new(io)).await;
        let is_preview = matches!(question, Question::Preview { .. });
        say(&format!("  {}", if is_preview { answer.as_forecast() } else { answer.to_string() }));
        answer
    }
}
