//! The work of a ReplicaSet's Guard once the ReplicaSet has a Deployment: it hands all that it has to that one's Guard.

use anyhow::Result;

use crate::config::names::guard_name;
use crate::controller::tenant::TenantState;
use crate::domain::model::Owner;
use crate::domain::plan::carry_over;
use crate::k8s::live;

pub async fn run(tenant: &TenantState, name: &str, deployment: &Owner) -> Result<()> {
    let (writer, namespace) = (&tenant.context.writer, &tenant.namespace);
    let Some(old) = live::guard(&writer.client, namespace, name).await? else { return Ok(()) };
    let new = live::guard(&writer.client, namespace, &guard_name(deployment)).await?;
    let merged = carry_over::merged(&old.ledger, new.as_ref().map(|new| new.ledger.clone()).unwrap_or_default());
    writer.store(namespace, deployment, &merged, new.as_ref()).await?;
    writer.dissolve(&old).await
}
