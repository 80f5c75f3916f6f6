//! The `values` of the settings, which expressions read. A pod's own annotations may give some.

use std::collections::BTreeMap;

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Pod, Result, Span, bail};
use serde::de::{self, Deserialize, Deserializer};
use serde_json::{Map, Value as Json};

use crate::expression::{Datum, Field, Scope, TEXT, Type, is_name};

/// Those that came from annotations are stored with the state.
const MAX_BYTES: usize = 512;

/// What a pod's annotations came to, by the value's name.
pub type Annotated = Map<String, Json>;

#[derive(Debug, Default, serde::Deserialize)]
pub struct Values(BTreeMap<String, Source>);

#[derive(Debug)]
enum Source {
    /// Null stands for a value that is not set.
    Written(Json),
    Annotation(Annotation),
}

#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Annotation {
    from_annotation: String,
    #[serde(default, rename = "type")]
    kind: Kind,
    default: Option<Json>,
    #[serde(default)]
    one_of: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    #[default]
    Text,
    Number,
    Boolean,
    Duration,
    List,
}

impl Values {
    pub fn validate(&self) -> Result<()> {
        for (name, source) in &self.0 {
            if !is_name(name) {
                bail!("values: an expression could not name {name:?}; use a letter, then letters, digits and _");
            }
            if let Source::Annotation(Annotation { kind, default: Some(default), .. }) = source
                && !type_of(default).can_equal(kind.in_expressions())
            {
                bail!("values.{name}.default: it is not {}; change it or `type`", kind.in_expressions().describe());
            }
        }
        Ok(())
    }

    pub fn fields(&self) -> Vec<Field<'_>> {
        let kind = |source: &Source| match source {
            Source::Written(value) => type_of(value),
            Source::Annotation(annotation) => annotation.kind.in_expressions(),
        };
        self.0.iter().map(|(name, source)| (name.as_str(), kind(source))).collect()
    }

    /// Reads the pod's annotations, but for the values that are `settled` already.
    pub fn read(&self, pod: &Pod, settled: &Annotated) -> Step<Annotated> {
        let mut read = Annotated::new();
        for (name, source) in &self.0 {
            if let Source::Annotation(annotation) = source {
                let value = settled.get(name).cloned().map_or_else(|| annotation.read(pod), Ok);
                read.insert(name.clone(), value.map_err(|why| Hold::Blocked(format!("{name}: {why}")))?);
            }
        }
        if !read.is_empty() && Json::from(read.clone()).to_string().len() > MAX_BYTES {
            return Err(Hold::Blocked(format!(
                "the annotations of {} give over {MAX_BYTES} bytes of values",
                pod.name
            )));
        }
        Ok(read)
    }

    pub fn bind<'a>(&'a self, scope: Scope<'a>, mut all: Annotated) -> Scope<'a> {
        scope.with_known("values", move || {
            all.extend(self.0.iter().filter_map(|(name, source)| match source {
                Source::Written(value) if !value.is_null() => Some((name.clone(), value.clone())),
                _ => None,
            }));
            Datum::deserialize(Json::Object(all)).ok()
        })
    }
}

impl Annotation {
    fn read(&self, pod: &Pod) -> Result<Json, String> {
        let (key, name) = (&self.from_annotation, &pod.name);
        let Some(text) = pod.annotation(key).map(str::trim) else {
            return self.default.clone().ok_or(format!("{name} has no annotation {key}; add it, or give a `default`"));
        };
        let is_listed = self.one_of.is_empty() || self.one_of.iter().any(|allowed| allowed == text);
        self.kind.parse(text).filter(|_| is_listed).ok_or_else(|| {
            let expected = match self.one_of.as_slice() {
                [] => self.kind.expected().into(),
                all => format!("one of {}", all.join(", ")),
            };
            format!("the annotation {key} of {name} is not {expected}; correct it")
        })
    }
}

impl Kind {
    fn parse(self, text: &str) -> Option<Json> {
        let word = |text: &str| is_word(text).then(|| Json::from(text));
        match self {
            Self::Text => word(text),
            Self::Number => text.parse::<i64>().ok().filter(|number| *number >= 0).map(Json::from),
            Self::Boolean => text.parse::<bool>().ok().map(Json::from),
            Self::Duration => word(text).filter(|text| Span::deserialize(text).is_ok()),
            Self::List => text.split(',').map(str::trim).map(word).collect(),
        }
    }

    fn expected(self) -> &'static str {
        match self {
            Self::Text => "one word of letters, digits and _.:@- that starts with a letter, a digit or _",
            Self::Number => "a whole number from 0",
            Self::Boolean => "true or false",
            Self::Duration => "a length of time, such as 90s",
            Self::List => "words of letters, digits and _.:@- with commas between them",
        }
    }

    fn in_expressions(self) -> Type<'static> {
        match self {
            Self::Text | Self::Duration => TEXT,
            Self::Number => Type::Number,
            Self::Boolean => Type::Bool,
            Self::List => Type::List(&TEXT),
        }
    }
}

/// Whoever annotates a pod may have fewer rights than the policy. No quote, space, path or option gets through this.
fn is_word(text: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || it == '_';
    text.starts_with(is_plain) && text.chars().all(|it| is_plain(it) || ".:@-".contains(it))
}

fn type_of(value: &Json) -> Type<'static> {
    match value {
        Json::Null => Type::Any,
        Json::Bool(_) => Type::Bool,
        Json::Number(_) => Type::Number,
        Json::String(_) => TEXT,
        Json::Array(_) => Type::List(&Type::Any),
        Json::Object(_) => Type::Map(&Type::Any),
    }
}

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Json::deserialize(deserializer)? {
            source if source.get("fromAnnotation").is_some() => {
                Annotation::deserialize(source).map(Self::Annotation).map_err(de::Error::custom)
            }
            value => Ok(Self::Written(value)),
        }
    }
}
