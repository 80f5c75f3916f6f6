//! YAML with blanks for settings. A setting fills a whole value and never a part of one, so it cannot change the shape.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A mapping with this key is left out unless the setting that it names has a value other than false.
const ONLY_WITH: &str = "onlyWith";

pub type Values = BTreeMap<String, Value>;

/// It keeps the order of its keys, for whoever prints a recipe to edit it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Form {
    List(Vec<Form>),
    Map(IndexMap<String, Form>),
    Plain(Value),
}

impl Form {
    /// The words of a blank such as `$(port)` or `$(tls.secret)`.
    fn blank(&self) -> Option<std::str::Split<'_, char>> {
        let path = self.text()?.strip_prefix("$(")?.strip_suffix(')')?;
        path.chars().all(|it| it.is_ascii_alphanumeric() || it == '.').then(|| path.split('.'))
    }

    fn text(&self) -> Option<&str> {
        if let Self::Plain(value) = self { value.as_str() } else { None }
    }

    /// The names of the settings that it uses.
    pub fn settings(&self) -> Vec<&str> {
        match self {
            Self::List(items) => items.iter().flat_map(Self::settings).collect(),
            Self::Map(entries) => entries.values().flat_map(Self::settings).chain(condition(entries)).collect(),
            Self::Plain(_) => self.blank().into_iter().flatten().take(1).collect(),
        }
    }

    /// The same, less those that are the whole of one of its entries.
    pub fn nested_settings(&self) -> Vec<&str> {
        let Self::Map(entries) = self else { return self.settings() };
        let nested = entries.values().filter(|entry| entry.blank().is_none_or(|words| words.count() > 1));
        nested.flat_map(Self::settings).chain(condition(entries)).collect()
    }

    /// None if it stands for a setting that has no value.
    fn fill(&self, values: &Values) -> Option<Self> {
        match (self, self.blank()) {
            (_, Some(mut words)) => {
                let setting = values.get(words.next()?)?;
                words.try_fold(setting, |value, key| value.get(key)).cloned().map(Self::Plain)
            }
            (Self::List(items), _) => Some(Self::List(items.iter().filter_map(|item| item.fill(values)).collect())),
            (Self::Map(entries), _) => {
                let is_wanted = condition(entries).is_none_or(|name| values.get(name).is_some_and(|it| *it != false));
                is_wanted.then(|| Self::Map(fill_all(entries, values)))
            }
            (Self::Plain(_), _) => Some(self.clone()),
        }
    }
}

fn condition(entries: &IndexMap<String, Form>) -> Option<&str> {
    entries.get(ONLY_WITH).map(|name| name.text().unwrap_or_default())
}

pub fn fill_all(entries: &IndexMap<String, Form>, values: &Values) -> IndexMap<String, Form> {
    let entries = entries.iter().filter(|(key, _)| *key != ONLY_WITH);
    entries.filter_map(|(key, form)| Some((key.clone(), form.fill(values)?))).collect()
}
