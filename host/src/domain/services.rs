//! Chooses the labels to withhold so that a pod leaves its Services, and nothing else that goes by labels loses it.

use super::model::*;

/// One of a workload's pods, or its template.
pub struct Member<'a> {
    pub network: &'a Network,
    pub kind: &'a Kind,
    /// Whether its Deployment is held, without which no pod is detached.
    pub is_held: bool,
    /// With any `whileLeaving.labels` set.
    pub labels: Labels,
}

impl Member<'_> {
    /// The keys in order, or why the pod must stay in its Services.
    pub fn keys_to_withhold(&self) -> Result<Vec<String>, String> {
        let mut keys = Vec::new();
        for service in self.network.services.iter().filter(|it| it.selects(&self.labels) && !self.names_pods(it)) {
            if service.selects(&withhold(&self.labels, &keys)) {
                let chosen = self.one_more(&keys, service.selector.keys());
                keys.push(chosen.map_err(|why| format!("it cannot leave the Service {}: {why}", service.name))?);
            }
        }
        if let Some(selector) = self.kind.selector().filter(|_| self.is_autoscaled() && !self.leaves_workload(&keys)) {
            keys.extend(self.one_more(&keys, selector.match_labels.keys()).ok());
        }
        keys.sort();
        Ok(keys)
    }

    /// Whether its workload's selector stops matching it, so that it must be detached.
    pub fn leaves_workload(&self, keys: &[String]) -> bool {
        self.kind.selector().is_some_and(|it| it.matches(&self.labels) && !it.matches(&withhold(&self.labels, keys)))
    }

    /// The first NetworkPolicy that would treat the pod differently.
    pub fn changed_policy(&self, keys: &[String]) -> Option<&str> {
        let mut later = withhold(&self.labels, keys);
        if self.leaves_workload(keys) {
            later.remove(self.kind.deployment().map_or(HASH_LABEL, |it| it.owner.hash_label()));
        }
        let mut rules = self.network.rules.iter();
        rules.find(|rule| rule.pods.matches(&self.labels) != rule.pods.matches(&later)).map(|rule| &*rule.policy)
    }

    /// Such a Service gives a StatefulSet's pod its own name or address, which its peers need until it has gone.
    fn names_pods(&self, service: &Service) -> bool {
        let governs = self.kind.set().is_some_and(|set| set.service_name.as_ref() == Some(&service.name));
        governs && service.is_headless
            || [POD_NAME_LABEL, POD_INDEX_LABEL].iter().any(|key| service.selector.contains_key(*key))
    }

    fn is_autoscaled(&self) -> bool {
        let name = self.kind.deployment().map(|deployment| &deployment.owner.name);
        self.network.autoscalers.iter().any(|autoscaler| Some(&autoscaler.deployment) == name)
    }

    /// The first of the candidates that may be withheld as well, and if possible one that the workload can do without.
    fn one_more<'k>(&self, keys: &[String], candidates: impl Iterator<Item = &'k String>) -> Result<String, String> {
        let with = |key: &String| [keys, std::slice::from_ref(key)].concat();
        let mut candidates = Vec::from_iter(candidates);
        candidates.sort_by_cached_key(|key| self.leaves_workload(&with(key)));
        let mut objections = Vec::new();
        for key in candidates {
            match self.objection(key, &with(key)) {
                Some(objection) => objections.push(objection),
                None => return Ok(key.clone()),
            }
        }
        let fix = "give the pods a label that only their Services select";
        Err(format!("{}; {fix}", objections.first().map_or("it selects no label", String::as_str)))
    }

    /// What speaks against withholding `keys`, of which `key` is the latest.
    fn objection(&self, key: &str, keys: &[String]) -> Option<String> {
        let Some(template) = self.kind.template_labels() else {
            return Some("the pod's owner might disown it if its labels changed".into());
        };
        if !template.contains_key(key) {
            return Some(format!("the label `{key}` is not the template's, so something else looks after it"));
        }
        let later = withhold(&self.labels, keys);
        let mut services = self.network.services.iter().filter(|it| self.names_pods(it) && it.selects(&self.labels));
        let need = match self.changed_policy(keys) {
            Some(policy) => format!("the NetworkPolicy {policy}"),
            None if self.leaves_workload(keys)
                && let Some(workload) = self.undetachable() =>
            {
                workload.into()
            }
            None => format!("the Service {}, which names the pod,", services.find(|it| !it.selects(&later))?.name),
        };
        Some(format!("{need} goes by the label `{key}` too"))
    }

    /// Its workload, in words, if that cannot do without a pod that still runs.
    fn undetachable(&self) -> Option<&'static str> {
        match self.kind.deployment() {
            None => Some("its StatefulSet"),
            Some(deployment) if !deployment.owner.is_deployment() => Some("its ReplicaSet"),
            Some(deployment) if deployment.recreates() => Some("its Deployment, whose strategy is Recreate,"),
            Some(_) => (!self.is_held).then_some("its Deployment, which is `evictions-only`,"),
        }
    }
}

#[cfg(test)]
mod tests;
