//! Words the errors of the API server and of sockets for a plugin, causes included.

use crate::k8s;
use crate::plugin::sandbox::IoError;

pub fn failed(error: impl Into<anyhow::Error>) -> IoError {
    IoError::Failed(k8s::explain(&error.into()))
}

pub fn broken(during: impl std::fmt::Display, error: &(dyn std::error::Error + 'static)) -> IoError {
    let causes: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    IoError::Failed(format!("{during}: {}", causes.join(": ")))
}
