//! One setting of a recipe, and what a policy may give for it.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::policy::Port;
use crate::config::policy::fields::validate_selector;
use crate::config::policy::names::{is_dns_name, is_label_key};
use crate::domain::model::Selector;
use crate::support::wording;
use crate::support::yaml::{self, Span};

const FROM_ANNOTATION: &str = "fromAnnotation";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with `type` and `about`")]
pub struct Setting {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub about: String,
    pub default: Option<Value>,
    #[serde(default)]
    pub required: bool,
    pub example: Option<Value>,
    /// The only values that it may have, if they are few.
    #[serde(default)]
    pub one_of: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Text,
    /// That of a container or a Secret.
    Name,
    Number,
    Boolean,
    Duration,
    Port,
    /// Of text.
    List,
    Ports,
    Selector,
    /// Such as `{secret: login, key: password}`.
    SecretKey,
    Tls,
    Credentials,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct FromAnnotation {
    from_annotation: String,
    default: Option<Value>,
}

impl Setting {
    pub(super) fn validate(&self) -> Result<()> {
        ensure!(!self.required || self.example.is_some(), "it is required, so give an `example`");
        ensure!(!self.required || self.default.is_none(), "it is required, so remove its `default`");
        self.default.iter().chain(&self.example).try_for_each(|value| self.check(value))
    }

    /// What fills its blanks, given what the policy wrote for it.
    pub(super) fn value(&self, given: Option<&Value>, may_vary: bool) -> Result<Option<Value>> {
        match (given, &self.example) {
            (None, Some(example)) if self.required => bail!("it is missing; give a value such as {example}"),
            (None, _) => Ok(self.default.clone()),
            (Some(Value::Bool(false)), _) if self.kind.names_secret() && !self.required => Ok(None),
            (Some(source), _) if source.get(FROM_ANNOTATION).is_some() => {
                ensure!(
                    may_vary && self.kind.is_plain(),
                    "it decides what the policy reaches or sends, so no annotation may give it; write its value here"
                );
                self.read_from(source).map(Some)
            }
            (Some(value), _) => self.check(value).map(|()| Some(value.clone())),
        }
    }

    /// The recipe's own default is not passed on. A pod that lacks the annotation might not be one that it suits.
    fn read_from(&self, source: &Value) -> Result<Value> {
        let source = FromAnnotation::deserialize(source).map_err(|error| yaml::reworded(error.into()))?;
        ensure!(is_label_key(&source.from_annotation), "{FROM_ANNOTATION}: give a key such as example.com/queue");
        let kind = if self.kind == Kind::Name { Kind::Text } else { self.kind };
        let mut value = json!({FROM_ANNOTATION: source.from_annotation, "type": kind});
        if let Some(default) = source.default {
            self.check(&default).context("default")?;
            value["default"] = default;
        }
        if !self.one_of.is_empty() {
            value["oneOf"] = json!(self.one_of);
        }
        Ok(value)
    }

    fn check(&self, value: &Value) -> Result<()> {
        if let Some(kind) = self.kind.of_items()
            && let Some(item) = value.as_array().into_iter().flatten().find(|item| !kind.fits(item))
        {
            bail!("in the list, {}", wording::mismatch(kind.expected(), wording::describe(item).as_deref()));
        }
        let is_listed = self.one_of.is_empty() || self.one_of.iter().any(|allowed| value == allowed);
        if !is_listed || !self.kind.fits(value) {
            let expected = match self.one_of.as_slice() {
                [] => self.kind.expected().into(),
                all => format!("one of {}", all.join(", ")),
            };
            let is_unquoted = self.kind == Kind::Text && (value.is_number() || value.is_boolean());
            let fix = if is_unquoted { "; put it in quotes" } else { "" };
            bail!("{}{fix}", wording::mismatch(&expected, wording::describe(value).as_deref()));
        }
        if self.kind == Kind::Selector {
            validate_selector(&Selector::deserialize(value).map_err(|error| yaml::reworded(error.into()))?)?;
        }
        Ok(())
    }
}

impl Kind {
    /// Whether an annotation can spell it.
    pub fn is_plain(self) -> bool {
        matches!(self, Self::Text | Self::Name | Self::Number | Self::Boolean | Self::Duration | Self::List)
    }

    fn of_items(self) -> Option<Self> {
        match self {
            Self::List => Some(Self::Text),
            Self::Ports => Some(Self::Port),
            _ => None,
        }
    }

    fn names_secret(self) -> bool {
        matches!(self, Self::SecretKey | Self::Tls | Self::Credentials)
    }

    /// The plugin checks the other keys of `tls` and `credentials`.
    fn fits(self, value: &Value) -> bool {
        let all = |kind: Self| value.as_array().is_some_and(|items| items.iter().all(|item| kind.fits(item)));
        let may_name = |key| value.get(key).is_none_or(|name| Self::Name.fits(name));
        match self {
            Self::Text => value.as_str().is_some_and(|text| !text.is_empty()),
            Self::Name => value.as_str().is_some_and(is_dns_name),
            Self::Number => value.as_i64().is_some_and(|number| number >= 0),
            Self::Boolean => value.is_boolean(),
            Self::Duration => value.as_str().is_some_and(|text| text.parse::<Span>().is_ok()),
            Self::Port => Port::deserialize(value).is_ok(),
            Self::List => all(Self::Text),
            Self::Ports => all(Self::Port),
            Self::Selector => value.is_object(),
            Self::SecretKey => {
                value.as_object().is_some_and(|keys| keys.len() == 2)
                    && Self::Name.fits(&value["secret"])
                    && Self::Text.fits(&value["key"])
            }
            Self::Tls => value.is_object() && may_name("secret") && may_name("clientSecret"),
            Self::Credentials => Self::Name.fits(&value["secret"]),
        }
    }

    fn expected(self) -> &'static str {
        match self {
            Self::Text => wording::TEXT,
            Self::Name => "a name in lower case",
            Self::Number => "a whole number from 0",
            Self::Boolean => wording::BOOLEAN,
            Self::Duration => "a length of time with its unit, such as 90s",
            Self::Port => "a number from 1 to 65535, or the name of a container's port",
            Self::List => "a list of text, such as [a, b]",
            Self::Ports => "a list of ports, such as [8080, admin]",
            Self::Selector => "a selector, such as {matchLabels: {app: web}}",
            Self::SecretKey => "a Secret and its key, such as {secret: login, key: password}",
            Self::Tls => "a Secret with ca.crt, such as {secret: db-tls}, or false",
            Self::Credentials => "a Secret with a login, such as {secret: admin}, or false",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(json!(self).as_str().unwrap_or_default())
    }
}
