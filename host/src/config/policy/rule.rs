//! Turns a policy into the rule that the planner applies to one workload.

use super::{Mode, Spec};
use crate::domain::model::{Interfaces, Kind, Labels, Rule, RuleState};

impl Spec {
    pub(crate) fn rule_for(&self, name: &str, digest: &str, abilities: Interfaces, kind: &Kind) -> Rule {
        // Another owner might disown a pod whose labels changed. The policy's status says that they are left out.
        let labelled = match kind {
            Kind::StatefulSet(set) => Some(("StatefulSet", &set.selector)),
            Kind::Deployment(it) if self.deployment_mode().holds() => Some(("Deployment", &it.selector)),
            _ => None,
        };
        let labels = &self.while_leaving.labels;
        let refusal = labelled.filter(|_| abilities.removal).and_then(|(kind, selector)| {
            let key = selector.broken_by(labels)?;
            Some(format!("whileLeaving label `{key}` would move the pod out of its {kind}'s selector; use a label that only the Service selects on"))
        });
        // The pods of an earlier template are the same app, whatever labels that gave them.
        let covers_all = match kind {
            Kind::StatefulSet(_) => true,
            Kind::Deployment(it) => self.selector.matches(&it.template_labels),
            Kind::Other => false,
        };
        Rule {
            name: name.into(),
            digest: digest.into(),
            state: match (self.mode, &refusal) {
                (Mode::Observe, _) => RuleState::Retired,
                (Mode::Paused, _) => RuleState::Paused,
                (Mode::Enforce, None) => RuleState::Active,
                (Mode::Enforce, Some(why)) => RuleState::Unusable(why.clone()),
            },
            abilities,
            causes: self.causes(),
            max_unavailable: self.max_unavailable(),
            sharing: self.shared_budget.clone(),
            windows: self.windows.clone(),
            while_leaving: if labelled.is_some() && refusal.is_none() { labels.clone() } else { Labels::new() },
            out_of_service: self.while_leaving.out_of_service && abilities.removal,
            counts_replaced: self.count_replaced != Some(false),
            deadline: self.model_deadline(),
            holds_evictions: self.holds_evictions(),
            selector: (!covers_all).then(|| self.selector.clone()),
            deployments: self.deployment_mode(),
            rolls_on_delete: self.rolls_on_delete(),
        }
    }
}
