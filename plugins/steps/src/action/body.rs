//! A request's body. Values go into JSON as values, never into its text.

use offramp_sdk::{Result, bail};
use serde_json::Value as Json;

use crate::expression::{Names, Need, Scope, Template};

pub fn check_text(text: &Template, key: &str, names: &Names) -> Result<()> {
    text.check(key, names)?;
    if text.has_values() && text.sole_value().is_none() {
        bail!("{key}: a value within other text could change that text's meaning; use `json`, which quotes it");
    }
    Ok(())
}

pub fn check_json(json: &Json, key: &str, names: &Names) -> Result<()> {
    match json {
        Json::String(text) => {
            let template = Template::new(text);
            template.check_for(key, names, if template.sole_value().is_some() { Need::Json } else { Need::Text })
        }
        Json::Array(items) => {
            items.iter().enumerate().try_for_each(|(index, item)| check_json(item, &format!("{key}[{index}]"), names))
        }
        Json::Object(fields) => fields.iter().try_for_each(|(name, value)| {
            if name.contains("${") {
                bail!("{key}: the key {name} is not filled in; build the whole map in CEL, as in ${{{{pod.name: 1}}}}");
            }
            check_json(value, &format!("{key}.{name}"), names)
        }),
        _ => Ok(()),
    }
}

pub fn render_json(json: &Json, scope: &Scope) -> Result<Json> {
    match json {
        Json::String(text) => {
            let template = Template::new(text);
            template.sole_value().map_or_else(|| template.render(scope).map(Json::String), |value| value.json(scope))
        }
        Json::Array(items) => items.iter().map(|item| render_json(item, scope)).collect(),
        Json::Object(fields) => fields.iter().map(|(name, value)| Ok((name, render_json(value, scope)?))).collect(),
        other => Ok(other.clone()),
    }
}
