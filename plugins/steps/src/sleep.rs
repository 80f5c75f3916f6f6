//! The `sleep` of a step.

use offramp_sdk::{Context, Result, Span, bail};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::expression::{Names, Scope, Template};
use crate::settings::Step;

/// The state has room to remember when this many began.
pub const MAX_IN_LIST: usize = 4;

pub fn length(time: &Template, scope: &Scope) -> Result<Span> {
    let text = time.render(scope)?;
    let expected = format!("`{text:.40}` is not a length of time with its unit, such as 5s");
    Span::deserialize(Json::from(text)).ok().context(expected)
}

pub fn check(key: &str, step: &Step, time: &Template, names: &Names) -> Result<()> {
    if step.action().is_some() || step.until.is_some() || step.keep.is_some() || step.once.is_some() {
        bail!("{key}: a `sleep` takes only `when`, `reason` and `interval`; start a new step with `-`");
    }
    let key = format!("{key}.sleep");
    match time.has_values() {
        true => time.check(&key, names),
        false => length(time, &Scope::default()).map(drop).context(key),
    }
}
