//! Allows the delete of a pod that succeeded long enough ago. It parses only the fields that it needs, which is the
//! quickest that a Kubewarden policy can be.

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
    /// The API server writes every time in UTC and to the second, so they compare as text.
    finished_before: String,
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
    finished_at: String,
}

fn validate(payload: &[u8]) -> CallResult {
    let Call { settings, request } = serde_json::from_slice(payload)?;
    let Status { phase, container_statuses } = request.old_object.status;
    let old_enough =
        |container: Container| container.state.terminated.is_some_and(|end| end.finished_at < settings.finished_before);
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
