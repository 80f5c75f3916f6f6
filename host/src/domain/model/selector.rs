//! Label selectors.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Labels, OUT_OF_SERVICE, POD_INDEX_LABEL, POD_NAME_LABEL};

/// A Kubernetes label selector.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Selector {
    /// Labels that a pod must all have.
    pub match_labels: Labels,
    /// Requirements that a pod must all meet.
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Requirement {
    pub fn is_met_by(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }

    fn accepts(&self, value: Option<&String>) -> bool {
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.is_met_by(labels))
    }

    /// The same with no `matchLabels`.
    pub fn requirements(&self) -> Vec<Requirement> {
        let is = |(key, value): (&String, &String)| Requirement {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.clone()],
        };
        self.match_labels.iter().map(is).chain(self.match_expressions.iter().cloned()).collect()
    }

    /// Whether it tells a StatefulSet's pods apart by their names or ordinals.
    pub fn names_a_pod(&self) -> bool {
        let mut keys = self.match_labels.keys().chain(self.match_expressions.iter().map(|it| &it.key));
        keys.any(|key| key == POD_NAME_LABEL || key == POD_INDEX_LABEL)
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// A key among `changes` that would take a matching pod out of this selector.
    pub fn broken_by<'a>(&self, changes: &'a Labels) -> Option<&'a str> {
        let breaks = |key: &String, value: &String| {
            self.match_labels.get(key).is_some_and(|wanted| wanted != value)
                || self.match_expressions.iter().any(|r| r.key == *key && !r.accepts(Some(value)))
        };
        changes.iter().find(|(key, value)| breaks(key, value)).map(|(key, _)| key.as_str())
    }

    /// One that also matches the pods whose labels are withheld, and so a few pods that this does not.
    pub fn with_withheld(&self) -> Self {
        let mut match_expressions = self.requirements();
        for requirement in match_expressions.iter_mut().filter(|it| it.operator == Operator::In) {
            requirement.values.push(OUT_OF_SERVICE.into());
        }
        Self { match_expressions, ..Self::default() }
    }

    /// The form that list requests take.
    pub fn query(&self) -> String {
        let expressions = self.match_expressions.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        labels.chain(expressions).collect::<Vec<_>>().join(",")
    }
}
