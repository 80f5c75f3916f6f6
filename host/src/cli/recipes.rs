//! `offramp recipes` shows the recipes that ship with the plugins. It needs no cluster.

use anyhow::Result;
use serde_json::Value;

use super::local::BundledArgs;
use super::needs;
use super::output::print;
use crate::config::policy::{Recipe, SPEC_KEY, Spec};

#[derive(clap::Args)]
pub struct Args {
    /// The recipe whose settings to show [default: list them all]
    name: Option<String>,
    /// Print its steps, as a policy to edit
    #[arg(long, requires = "name")]
    print: bool,
    #[command(flatten)]
    bundled: BundledArgs,
}

pub fn run(args: Args) -> Result<()> {
    let bundled = args.bundled.open()?;
    let all = bundled.recipes()?;
    let Some(name) = &args.name else { return print(list(&all)) };
    let recipe = bundled.recipe(name.strip_prefix("bundled:").unwrap_or(name))?;
    if args.print {
        let (name, policy) = (&recipe.name, recipe.written_out()?);
        return print(format!("# A copy of the recipe {name}. Later fixes to the recipe do not reach it.\n{policy}"));
    }
    let policy = shortest_policy(&recipe);
    let spec = recipe.apply(Spec::parse_named(&policy, SPEC_KEY)?, &policy)?;
    let images = Some(recipe.images.join(", ")).filter(|images| !images.is_empty());
    let images = images.map(|images| format!("images      {images}\n")).unwrap_or_default();
    print(format!("{}\n\n{policy}\n{}{}{images}", recipe.summary, settings(&recipe), needs::lines(&spec)))
}

fn list(all: &[Recipe]) -> String {
    let width = all.iter().map(|recipe| recipe.name.len()).max().unwrap_or(0);
    all.iter().map(|recipe| format!("{:width$}  {}\n", recipe.name, recipe.summary)).collect()
}

fn shortest_policy(recipe: &Recipe) -> String {
    let required = Some(recipe.required()).filter(|required| !required.is_empty());
    let settings = required.map(|required| format!("settings: {}\n", inline(&required.into()))).unwrap_or_default();
    format!("module: bundled:{}\nselector: {}\n{settings}", recipe.name, inline(&recipe.selector))
}

fn settings(recipe: &Recipe) -> String {
    let describe = |(name, setting): (&String, &crate::config::policy::Setting)| {
        let mut facts = vec![match setting.one_of.as_slice() {
            [] => setting.kind.to_string(),
            all => all.join(" or "),
        }];
        facts.push(match &setting.default {
            Some(default) => format!("{} by default", inline(default)),
            None => if setting.required { "required" } else { "optional" }.into(),
        });
        facts.extend((setting.kind.is_plain() && recipe.may_vary(name)).then(|| "may come from an annotation".into()));
        format!("{name}: {}\n    {}\n", facts.join("; "), setting.about)
    };
    match recipe.settings.is_empty() {
        true => "It has no settings.\n\n".into(),
        false => format!("{}\n", recipe.settings.iter().map(describe).collect::<String>()),
    }
}

/// YAML on one line.
fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => {
            let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key}: {}", inline(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        Value::String(text) if is_bare(text) => text.clone(),
        other => other.to_string(),
    }
}

fn is_bare(text: &str) -> bool {
    text.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it))
        && crate::support::yaml::document::<Value>(text).is_ok_and(|read| read == text)
}
