//! Takes the namespace off the claims of a set that has been deleted. Its Guard and its policy may have gone with it,
//! and the watches with them, so this asks the API server.

use anyhow::Result;

use super::announce::announce;
use crate::controller::tenant::TenantState;
use crate::domain::model::{Owner, Set, View};
use crate::domain::plan::{self, Notice};
use crate::k8s::{Changed, explain, live};
use crate::support::sync::{lock, now, sleep_until};

/// The garbage collector changes the same claims, so the first tries may conflict.
const TRIES: u32 = 8;

pub async fn settle_claims(tenant: &TenantState, owner: &Owner) {
    if !owner.is_stateful_set() {
        return;
    }
    let Some(set) = lock(&tenant.cache).deleted_sets.remove(&owner.name) else { return };
    for failures in 1..=TRIES {
        match settle(tenant, &set).await {
            Ok(()) => return,
            Err(_) if failures < TRIES => sleep_until(Some(now() + plan::backoff(failures) / 10)).await,
            Err(error) => {
                let message = format!("the namespace still owns claims of {}: {}", set.name, explain(&error));
                tell(tenant, &set, Notice { pod: None, warning: true, kind: "ClaimsKept", message });
            }
        }
    }
}

async fn settle(tenant: &TenantState, set: &Set) -> Result<()> {
    let (writer, namespace, owner) = (&tenant.context.writer, tenant.namespace.as_str(), set.owner());
    // While it is there its controller could tie a claim to a pod again, and a successor sees to its own.
    let has_gone = !lock(&tenant.cache).sets.contains_key(&set.name);
    let claims = live::claims(&writer.client, namespace, set).await?;
    for mut claim in claims.into_iter().filter(|claim| claim.anchor.is_hosts()) {
        let name = format!("{}-{}", set.name, claim.ordinal);
        let pod = if set.takes_claims_along { live::pod(&writer.client, namespace, &name).await? } else { None };
        if let Some(action) = plan::hand_back(set, &claim, pod.as_ref()) {
            writer.act(namespace, &owner, &action).await?;
            let message = format!("{} goes with its set, as `whenDeleted: Delete` asks", claim.name);
            tell(
                tenant,
                set,
                Notice { pod: Some((name, String::new())), warning: false, kind: "ClaimDeleted", message },
            );
            continue;
        }
        // It takes two steps at most, unless something undoes them.
        for _ in 0..2 {
            let Some(action) = plan::set_free(&claim).filter(|_| has_gone) else { break };
            if let Changed::Claim(Some(changed)) = writer.act(namespace, &owner, &action).await? {
                claim = changed;
            }
        }
    }
    Ok(())
}

fn tell(tenant: &TenantState, set: &Set, notice: Notice) {
    announce(tenant, &set.owner(), &View::default(), notice);
}
