//! What an expression may name, and the types of those things.

use std::cell::Cell;
use std::mem::discriminant;

pub type Field<'a> = (&'a str, Type<'a>);

/// As much as is known of a value on load.
#[derive(Clone, Copy)]
pub enum Type<'a> {
    /// Known only when the expression runs, as a field of an app's reply is.
    Any,
    Null,
    Bool,
    Number,
    /// With the values that it can have, if they are few.
    Text(&'a [&'a str]),
    Time,
    Duration,
    /// What `a.?b` gives.
    Optional,
    List(&'a Type<'a>),
    Map(&'a Type<'a>),
    /// A map with these groups of fields.
    Record(&'a [&'a [Field<'a>]]),
}

pub const TEXT: Type = Type::Text(&[]);

impl Type<'_> {
    pub fn can_equal(self, other: Self) -> bool {
        match (self, other) {
            (Self::Any | Self::Optional, _) | (_, Self::Any | Self::Optional) => true,
            (Self::Map(_), Self::Record(_)) | (Self::Record(_), Self::Map(_)) => true,
            _ => discriminant(&self) == discriminant(&other),
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Any => "a value",
            Self::Null => "null",
            Self::Bool => "true or false",
            Self::Number => "a number",
            Self::Text(_) => "text",
            Self::Time => "a time",
            Self::Duration => "a duration",
            Self::Optional => "an optional value",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Record(_) => "a map",
        }
    }
}

/// Whether an expression can write it after a dot.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_alphabetic())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

/// The variables of one place in the settings.
#[derive(Clone, Default)]
pub struct Names<'a> {
    variables: Vec<Field<'a>>,
    pub(super) has_metrics: bool,
    watched: Option<(&'a str, &'a Cell<bool>)>,
}

impl<'a> Names<'a> {
    pub fn with(mut self, name: &'a str, kind: Type<'a>) -> Self {
        self.variables.retain(|(known, _)| *known != name);
        self.variables.push((name, kind));
        self
    }

    /// Clears the flag if any expression names this variable.
    pub fn watching(self, name: &'a str, is_unused: &'a Cell<bool>) -> Self {
        Self { watched: Some((name, is_unused)), ..self }
    }

    pub fn with_metrics(self) -> Self {
        Self { has_metrics: true, ..self }
    }

    pub(super) fn find(&self, name: &str) -> Option<Type<'a>> {
        self.watched.iter().filter(|(watched, _)| *watched == name).for_each(|(_, is_unused)| is_unused.set(false));
        self.variables.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind)
    }

    /// Leaves out those that a macro makes for itself.
    pub(super) fn list(&self) -> String {
        let names = self.variables.iter().map(|(name, _)| *name);
        names.filter(|name| !name.starts_with(['@', '#'])).collect::<Vec<_>>().join(", ")
    }
}
