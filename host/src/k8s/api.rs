//! Connects to the API server, bounds each request in time, and tells its refusals apart.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};

use crate::domain::text;
use crate::domain::worker::Failure;

/// No single request may take longer, so a silent API server cannot stall a workload.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// Procedures finish at 2 s a request. Much past that, a "go" is too old before it can be acted on.
const SLOW_REQUEST: Duration = Duration::from_secs(3);

static SLOW_REQUESTS: AtomicU64 = AtomicU64::new(0);

pub(crate) fn slow_requests() -> u64 {
    SLOW_REQUESTS.load(Ordering::Relaxed)
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Connection {
    /// The kubeconfig to use, in place of $KUBECONFIG, ~/.kube/config or the pod's service account
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Connection {
    pub async fn client(&self) -> Result<Client> {
        Ok(Client::try_from(self.config().await?)?)
    }

    /// For dry runs of what another user would be told.
    pub(crate) async fn client_as(&self, user: &str) -> Result<Client> {
        let mut config = self.config().await?;
        config.auth_info.impersonate = Some(user.into());
        Ok(Client::try_from(config)?)
    }

    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => {
                Config::infer().await.context("no cluster is configured; set KUBECONFIG or --kubeconfig")?
            }
        };
        // A write that is retried behind the writer's back could outlive the lease or its verdict.
        config.default_retry = false;
        Ok(config)
    }
}

pub fn scoped<K>(client: &Client, namespace: Option<&str>) -> Api<K>
where
    K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
{
    namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

/// Who the API server takes this client for.
pub(crate) async fn user_name(client: &Client) -> kube::Result<Option<String>> {
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let review = timed(reviews.create(&Default::default(), &Default::default())).await?;
    Ok(review.status.and_then(|status| status.user_info?.username))
}

/// One request, bounded in time.
pub async fn timed<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let began = Instant::now();
    let answered = tokio::time::timeout(REQUEST_TIMEOUT, request).await;
    if began.elapsed() > SLOW_REQUEST && SLOW_REQUESTS.fetch_add(1, Ordering::Relaxed).is_multiple_of(20) {
        tracing::warn!("the API server is slow: a request took {:.1?}, and pods may not get to leave", began.elapsed());
    }
    answered.unwrap_or_else(|_| Err(kube::Error::Service("the API server did not answer in time".into())))
}

/// The HTTP status with which the API server refused.
pub fn code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// The same for an error that may have another cause.
pub fn code_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref().and_then(code)
}

/// Whether the object changed or went since it was read.
pub fn is_stale(error: &anyhow::Error) -> bool {
    matches!(code_of(error), Some(404 | 409))
}

/// For a delete, when it is enough that the object it meant is not there afterwards.
pub(crate) fn gone<T>(deleted: Result<T>) -> Result<()> {
    deleted.map(drop).or_else(|error| if is_stale(&error) { Ok(()) } else { Err(error) })
}

/// The API server's own words, without the client's debugging detail.
pub fn explain(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            parts.push(status.message.clone());
            break;
        }
        let text = cause.to_string();
        if !parts.last().is_some_and(|last| last.contains(&text)) {
            parts.push(text);
        }
    }
    parts.join(": ")
}

pub fn failure(error: anyhow::Error) -> Failure {
    let why = text::reason(explain(&error));
    if is_stale(&error) { Failure::Conflict(why) } else { Failure::Other(why) }
}
