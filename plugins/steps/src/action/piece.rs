//! A header's value, or a part of what `tcp` sends: text, or a value of a Secret.

use offramp_sdk::{Result, bail, secrets};
use serde::de::{self, Deserialize, Deserializer};
use serde_json::{Value as Json, json};

use crate::expression::{Names, Scope, Template};

#[derive(Debug)]
pub enum Piece {
    Text(Template),
    /// Expressions cannot read Secrets, so none can end up in a kept value or in a path.
    Secret(SecretValue),
}

#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretValue {
    secret: String,
    key: String,
    #[serde(default)]
    prefix: String,
    #[serde(default)]
    suffix: String,
}

impl Piece {
    pub fn identity(&self) -> Json {
        match self {
            Self::Text(text) => text.source().into(),
            Self::Secret(value) => json!([value.prefix, value.suffix]),
        }
    }

    pub fn check(&self, key: &str, names: &Names) -> Result<()> {
        match self {
            Self::Text(text) => text.check(key, names),
            Self::Secret(_) => Ok(()),
        }
    }

    /// Whether what is written of it has a line break or the like.
    pub fn has_controls(&self) -> bool {
        match self {
            Self::Text(text) => text.literals().any(has_controls),
            Self::Secret(value) => has_controls(&value.prefix) || has_controls(&value.suffix),
        }
    }

    /// `fit` says what is wrong with an expression's value in this place.
    pub fn render(&self, scope: &Scope, fit: impl Fn(&str) -> Result<(), &'static str>) -> Result<String> {
        match self {
            Self::Text(text) => text.render_with(scope, |_, value| fit(value).map(|()| value.into())),
            Self::Secret(SecretValue { secret, key, prefix, suffix }) => match secrets::text(secret, key)? {
                value if has_controls(&value) => bail!("{key} in the Secret {secret} must be one line of text"),
                value => Ok(format!("{prefix}{value}{suffix}")),
            },
        }
    }
}

pub fn has_controls(text: &str) -> bool {
    text.contains(char::is_control)
}

impl<'de> Deserialize<'de> for Piece {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let piece = match Json::deserialize(deserializer)? {
            mapping @ Json::Object(_) => SecretValue::deserialize(mapping).map(Self::Secret),
            scalar => Template::deserialize(scalar).map(Self::Text),
        };
        piece.map_err(de::Error::custom)
    }
}
