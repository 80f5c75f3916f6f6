//! The webhook that checks policies as they are written.

use serde_json::{Value, json};

use super::Bed;
use crate::eventually;

impl Bed {
    /// Lets any policy be stored, as it can be while no host answers.
    pub fn stop_checking_policies(&self) {
        let patch = r#"{"webhooks":[{"name":"policies.offramp.dev","$patch":"delete"}]}"#;
        self.kubectl(&format!("patch validatingwebhookconfiguration {} --patch={patch}", self.prefix())).ok();
        eventually("policies are not checked", || !self.refuses_an_empty_policy());
    }

    /// Like `try_policy`, for a policy that admission would refuse.
    #[track_caller]
    pub fn store_unchecked(&self, name: &str, spec: &str, module: Option<&[u8]>) -> Value {
        self.stop_checking_policies();
        self.try_policy(name, spec, module)
    }

    pub(super) fn validating_hooks_path(&self) -> String {
        format!("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{}", self.prefix())
    }

    pub(super) fn validating_hooks(&self) -> Option<Value> {
        Some(self.api.get(&self.validating_hooks_path())?["webhooks"].take())
    }

    pub(super) fn refuses_an_empty_policy(&self) -> bool {
        let empty = json!({"metadata": {"name": "decoy", "labels": {"offramp.dev/policy": "true"}}});
        let written = self.api.call("POST", &format!("{}?dryRun=All", self.path("configmaps")), &empty);
        written.is_err_and(|(_, why)| why.contains("cannot work"))
    }
}
