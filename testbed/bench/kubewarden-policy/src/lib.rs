//! Allows the delete of a pod that succeeded long enough ago. It parses only the fields that it needs, which is the
//! quickest that a Kubewarden policy can be.

use jiff::Timestamp;
use serde::Deserialize;
use wapc_guest::{CallResult, register_function};

#[used]
#[unsafe(link_section = "io.kubewarden.metadata")] // SAFETY: a custom section holds no code, and is not loaded.
static METADATA: [u8; 52] = *br#"{"protocolVersion":"v1","rules":[],"mutating":false}"#;

#[derive(Deserialize)]
struct Call {
    settings: Settings,
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    now: Timestamp,
    succeeded_after_seconds: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    old_object: Pod,
}

#[derive(Deserialize)]
struct Pod {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    phase: String,
    container_statuses: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    state: State,
}

#[derive(Deserialize)]
struct State {
    terminated: Option<Ending>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ending {
    finished_at: Timestamp,
}

fn validate(payload: &[u8]) -> CallResult {
    let Call { settings, request } = serde_json::from_slice(payload)?;
    let Status { phase, container_statuses } = request.old_object.status;
    let old_enough = |container: Container| {
        let age = container.state.terminated.map(|end| settings.now.as_second() - end.finished_at.as_second());
        age >= Some(settings.succeeded_after_seconds)
    };
    let accepted = phase == "Succeeded" && container_statuses.into_iter().all(old_enough);
    Ok(format!(r#"{{"accepted":{accepted}}}"#).into())
}

fn validate_settings(payload: &[u8]) -> CallResult {
    Ok(format!(r#"{{"valid":{}}}"#, serde_json::from_slice::<Settings>(payload).is_ok()).into())
}

#[unsafe(no_mangle)] // SAFETY: nothing else in the module has this name.
extern "C" fn wapc_init() {
    register_function("validate", validate);
    register_function("validate_settings", validate_settings);
    register_function("protocol_version", |_| Ok(br#""v1""#.into()));
}
