//! A recipe is `steps` with its steps already written. This reads one, and makes a whole policy of it and a few settings.

mod form;
mod setting;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use self::form::Form;
pub use self::setting::Setting;
use super::{Spec, digest};
use crate::domain::text;
use crate::support::yaml;

/// The bundled plugin that runs every recipe.
pub const PLUGIN: &str = "steps";
/// The key of that plugin's settings whose entries may differ from pod to pod.
const VALUES: &str = "values";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with keys such as summary and steps")]
pub struct Recipe {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub digest: String,
    /// What it is for, in one line.
    pub summary: String,
    /// The names of its product's images, with no registry or tag.
    #[serde(default)]
    pub images: Vec<String>,
    /// The labels that its product's usual chart gives. It is only shown, since a policy must have its own.
    pub selector: Value,
    #[serde(default)]
    pub settings: IndexMap<String, Setting>,
    /// Top-level keys of `policy.yaml`.
    #[serde(default)]
    policy: IndexMap<String, Form>,
    /// The settings of the plugin.
    steps: IndexMap<String, Form>,
}

/// Gives a policy one of a recipe's top-level keys.
type Take = fn(&mut Spec, &Spec);

/// What decides which pods are held is left out, since that is read before any recipe is.
const KEYS: [(&str, Take); 7] = [
    ("allow", |spec, recipe| spec.allow = recipe.allow.clone()),
    ("causes", |spec, recipe| spec.causes = recipe.causes.clone()),
    ("countReplaced", |spec, recipe| spec.count_replaced = recipe.count_replaced),
    ("maxUnavailable", |spec, recipe| spec.max_unavailable = recipe.max_unavailable),
    ("onDelete", |spec, recipe| spec.on_delete = recipe.on_delete),
    ("sharedBudget", |spec, recipe| spec.shared_budget = recipe.shared_budget.clone()),
    ("whileLeaving", |spec, recipe| spec.while_leaving = recipe.while_leaving.clone()),
];

impl Recipe {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let read = || {
            let recipe = Self { name: name.into(), digest: digest(text.as_bytes()), ..yaml::document(text)? };
            recipe.validate().map(|()| recipe)
        };
        read().with_context(|| format!("the recipe {name}"))
    }

    fn validate(&self) -> Result<()> {
        if let Some(key) = self.policy.keys().find(|key| !KEYS.iter().any(|(known, _)| known == key)) {
            bail!("policy.{key}: a recipe may set only {}", KEYS.map(|(key, _)| key).join(", "));
        }
        let used: Vec<&str> = self.policy.values().chain(self.steps.values()).flat_map(Form::settings).collect();
        if let Some(name) = used.iter().find(|name| !self.settings.contains_key(**name)) {
            bail!("it uses the setting `{name}`; add that to `settings`");
        }
        for (name, setting) in &self.settings {
            ensure!(
                used.contains(&name.as_str()),
                "settings.{name}: nothing uses it; write $({name}) where it belongs"
            );
            setting.validate().with_context(|| format!("settings.{name}"))?;
        }
        Ok(())
    }

    /// Whether each pod may give this setting a value of its own. None that reaches `allow` or shapes a step may.
    pub fn may_vary(&self, name: &str) -> bool {
        let fixed = self.steps.iter().filter(|(key, _)| *key != VALUES).chain(&self.policy);
        let in_values = self.steps.get(VALUES).into_iter().flat_map(Form::nested_settings);
        fixed.flat_map(|(_, form)| form.settings()).chain(in_values).all(|used| used != name)
    }

    /// Completes a policy that names this recipe. `text` is what `spec` was read from, whose own top-level keys win.
    pub fn apply(&self, mut spec: Spec, text: &str) -> Result<Spec> {
        let values = self.values(&spec.settings)?;
        let mut keys = json!(form::fill_all(&self.policy, &values));
        keys["selector"] = self.selector.clone();
        let from_recipe = Spec::parse_named(&keys.to_string(), &format!("the recipe {}", self.name));
        let from_recipe = from_recipe.map_err(yaml::without_place)?;
        let written: BTreeMap<String, IgnoredAny> = yaml::document(&yaml::decode(text.as_bytes())?)?;
        for (_, take) in KEYS.iter().filter(|(key, _)| !written.contains_key(*key)) {
            take(&mut spec, &from_recipe);
        }
        spec.settings = json!(self.steps_with(&values));
        spec.recipe = Some(self.digest.clone());
        spec.validate().map(|()| spec)
    }

    /// An entry of `values` stays even if it is not set, so that an expression may ask whether it is.
    fn steps_with(&self, values: &form::Values) -> IndexMap<String, Form> {
        let mut steps = form::fill_all(&self.steps, values);
        if let (Some(Form::Map(all)), Some(Form::Map(set))) = (self.steps.get(VALUES), steps.get_mut(VALUES)) {
            all.keys().for_each(|name| _ = set.entry(name.clone()).or_insert(Form::Plain(Value::Null)));
        }
        steps
    }

    /// The value of each setting that has one.
    fn values(&self, given: &Value) -> Result<form::Values> {
        let recipe = &self.name;
        ensure!(
            given.is_null() || given.is_object(),
            "settings: give keys with values; see `offramp recipes {recipe}`"
        );
        let known = || self.settings.keys().map(String::as_str);
        if let Some((name, _)) = given.as_object().into_iter().flatten().find(|it| !self.settings.contains_key(it.0)) {
            let fix = match text::closest(name, known()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if self.steps.contains_key(name) => {
                    format!("to change its steps, start from `offramp recipes {recipe} --print`")
                }
                None if self.settings.is_empty() => "it has none".into(),
                None => format!("it has {}", known().collect::<Vec<_>>().join(", ")),
            };
            bail!("settings.{}: the recipe {recipe} has no such setting; {fix}", text::line(name, 100));
        }
        let mut values = form::Values::new();
        for (name, setting) in &self.settings {
            let value = setting.value(given.get(name), self.may_vary(name));
            values.extend(value.with_context(|| format!("settings.{name}"))?.map(|value| (name.clone(), value)));
        }
        Ok(values)
    }

    /// An example of each setting that a policy must give.
    pub fn required(&self) -> serde_json::Map<String, Value> {
        let required = self.settings.iter().filter(|(_, setting)| setting.required);
        required.filter_map(|(name, setting)| Some((name.clone(), setting.example.clone()?))).collect()
    }

    /// A policy for the plugin itself, which does what the recipe does with its defaults.
    pub fn written_out(&self) -> Result<String> {
        let values = self.values(&self.required().into())?;
        let mut policy = IndexMap::from([
            ("module".to_string(), Form::Plain(format!("bundled:{PLUGIN}").into())),
            ("selector".to_string(), Form::Plain(self.selector.clone())),
        ]);
        policy.extend(form::fill_all(&self.policy, &values));
        policy.insert("settings".into(), Form::Map(self.steps_with(&values)));
        Ok(serde_saphyr::to_string(&policy)?)
    }
}

#[cfg(test)]
mod tests;
