//! Records decisions: what a plugin was asked, what its imports returned, and what it answered. Every released format
//! stays readable.

mod recorder;
mod replay;
mod scrub;

use serde::{Deserialize, Serialize};

pub use recorder::Recorder;
pub use replay::{Replayed, replay};

use crate::domain::model::{Answer, Question, Time};
use crate::plugin::sandbox::{Effect, IoError, Reply};

/// Raised only with a reader for every earlier one.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    pub format: u32,
    pub namespace: String,
    pub policy: String,
    /// `policy.yaml`.
    pub spec: String,
    /// The module's digest.
    pub module: String,
    pub read_only: bool,
    pub question: Question,
    /// Each reading of the clock, the call's start first.
    pub times: Vec<Time>,
    pub exchanges: Vec<Exchange>,
    /// Exchanges past the limit on a recording's size were left out.
    #[serde(default)]
    pub truncated: bool,
    pub answer: Answer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exchange {
    pub effect: Effect,
    /// None if it was withheld, since it might hold a credential.
    pub result: Option<Result<Reply, IoError>>,
    /// What was sent is left out, since it might hold a credential.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
}

impl Recording {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let not_one = |error| anyhow::anyhow!("it is not a recording: {error}");
        let Header { format } = serde_json::from_str(text).map_err(not_one)?;
        anyhow::ensure!(
            format <= FORMAT,
            "it is in format {format}, and this version reads up to {FORMAT}; upgrade offramp"
        );
        serde_json::from_str(text).map_err(not_one)
    }
}
