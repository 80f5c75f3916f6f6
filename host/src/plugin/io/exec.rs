//! Runs a command in a pod's container, through the API server. Its output is bounded, and it is hung up on when the
//! call ends.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::cluster::ClusterIo;
use super::dial::through_kubelet;
use super::errors::{broken, failed};
use crate::domain::model::Bytes;
use crate::plugin::sandbox::{ImportTimer, IoError, MAX_REPLY, Reply};

pub async fn run(
    cluster: &ClusterIo,
    namespace: &str,
    pod: &str,
    container: &str,
    argv: &[String],
    input: &[u8],
    timer: &ImportTimer,
) -> Result<Reply, IoError> {
    let params = AttachParams::default().container(container).stdin(!input.is_empty()).stdout(true).stderr(true);
    let api = Api::<Pod>::namespaced(cluster.client.clone(), namespace);
    let started = through_kubelet(pod, timer, api.exec(pod, argv, &params)).await?;
    let mut process = Process(started.map_err(|error| match is_forbidden(&error) {
        true => IoError::Denied(format!(
            "the namespace has not lent exec; use `offramp lend`, or: {}",
            cluster.install.lend_command(namespace, "exec")
        )),
        false => failed(error),
    })?);
    let (stdin, stdout, stderr, status) =
        (process.0.stdin(), process.0.stdout(), process.0.stderr(), process.0.take_status());
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A command need not read its input.
            stdin.write_all(input).await.ok();
            stdin.shutdown().await.ok();
        }
        Ok(())
    };
    let ((), stdout, stderr) = tokio::try_join!(feed, drain(stdout), drain(stderr))?;
    let status = futures::future::OptionFuture::from(status).await.flatten();
    let status = status.ok_or_else(|| IoError::Failed(format!("the command in {pod} ended with no exit code")))?;
    let code = exit_code(&status).ok_or_else(|| IoError::Failed(status.message.unwrap_or_default()))?;
    Ok(Reply::Output { code, stdout, stderr })
}

fn is_forbidden(error: &kube::Error) -> bool {
    use kube::client::UpgradeConnectionError::ProtocolSwitch;
    crate::k8s::code(error) == Some(403)
        || matches!(error, kube::Error::UpgradeConnection(ProtocolSwitch(code)) if *code == 403)
}

fn exit_code(status: &Status) -> Option<i32> {
    if status.status.as_deref() == Some("Success") {
        return Some(0);
    }
    let causes = status.details.as_ref()?.causes.as_ref()?;
    causes.iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"))?.message.as_ref()?.parse().ok()
}

async fn drain(output: Option<impl AsyncRead + Unpin>) -> Result<Bytes, IoError> {
    let mut bytes = Vec::new();
    if let Some(output) = output {
        output.take(MAX_REPLY as u64 + 1).read_to_end(&mut bytes).await.map_err(|error| broken("exec", &error))?;
    }
    if bytes.len() > MAX_REPLY { Err(IoError::reply_too_large("the command's output")) } else { Ok(Bytes(bytes)) }
}

/// Hangs up when dropped.
struct Process(AttachedProcess);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.abort();
    }
}
