//! Lengths of time in settings.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};

/// A length of time as people write it: `90s`, `10m`, `1h30m`, `1.5h`, `2 days`.
///
/// ```
/// # use std::time::Duration;
/// let span: offramp_sdk::Span = serde_json::from_str(r#""1h30m""#).unwrap();
/// assert_eq!(span.0, Duration::from_secs(5400));
/// assert!(serde_json::from_str::<offramp_sdk::Span>("10").is_err());
/// assert!(serde_json::from_str::<offramp_sdk::Span>(r#""10M""#).is_err());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    /// This many seconds.
    pub const fn from_secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SpanVisitor)
    }
}

struct SpanVisitor;

impl Visitor<'_> for SpanVisitor {
    type Value = Span;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a length of time with its unit, such as 90s, 10m or 1h30m")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Span, E> {
        match number {
            0 => Ok(Span::default()),
            _ => Err(E::invalid_value(de::Unexpected::Unsigned(number), &self)),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Span, E> {
        // To the parser `M` is months, which nobody who writes `10M` means.
        let parsed = humantime::parse_duration(text.trim()).ok().filter(|_| !text.contains('M'));
        parsed.map(Span).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
