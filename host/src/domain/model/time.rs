//! Instants and lengths of time, in milliseconds.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub type Millis = u64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;

/// Milliseconds since 1970, written as RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(from = "jiff::Timestamp", into = "jiff::Timestamp")]
#[cfg_attr(test, schemars(with = "String"))]
pub struct Time(pub Millis);

impl Time {
    pub fn since(self, earlier: Self) -> Millis {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Millis> for Time {
    type Output = Self;

    fn add(self, span: Millis) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(stamp: jiff::Timestamp) -> Self {
        Self(stamp.as_millisecond().try_into().unwrap_or(0))
    }
}

impl From<Time> for jiff::Timestamp {
    fn from(time: Time) -> Self {
        time.0.try_into().ok().and_then(|millis| Self::from_millisecond(millis).ok()).unwrap_or(Self::MAX)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        jiff::Timestamp::from(*self).fmt(f)
    }
}

pub fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}

/// Such as `1h 30m`.
pub fn spell(span: Millis) -> String {
    let rounded = if span < SECOND { span } else { span - span % SECOND };
    humantime::format_duration(Duration::from_millis(rounded)).to_string()
}
