//! Keeps the status schemas in `manifests/shared/crds.yaml` in step with the types. `OFFRAMP_BLESS=1` rewrites them.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::PolicyReport;
use crate::domain::model::{Archive, Ledger};

const STATUS: &str = "            status:\n";

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    structural(settings.into_generator().into_root_schema_for::<T>().as_value())
}

/// Keeps types and descriptions. Nothing is required, pruned or held to a list of values, so that what any release
/// stored stays whole.
fn structural(schema: &Value) -> Value {
    let choices = ["oneOf", "anyOf", "allOf"].iter().find_map(|key| schema[key].as_array());
    let shape = choices.filter(|_| schema["type"].is_null()).map_or(schema, |choices| &choices[0]);
    let words = |choice: &Value| choice["enum"].as_array().cloned().unwrap_or_default();
    let values: Vec<Value> = choices.into_iter().flatten().chain([schema]).flat_map(words).collect();
    let values: Vec<&str> = values.iter().filter_map(Value::as_str).collect();
    let listed = (!values.is_empty()).then(|| format!("One of {}.", values.join(", ")));
    let description: Vec<&str> = schema["description"].as_str().into_iter().chain(listed.as_deref()).collect();

    let mut kept = json!({"type": shape["type"]});
    if !description.is_empty() {
        kept["description"] = description.join(" ").replace('\n', " ").into();
    }
    if let Some(properties) = shape["properties"].as_object() {
        kept["properties"] =
            properties.iter().map(|(key, it)| (key.clone(), structural(it))).collect::<Map<_, _>>().into();
    }
    if shape["type"] == "object" {
        kept["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    if shape["items"].is_object() {
        kept["items"] = structural(&shape["items"]);
    }
    kept
}

fn guard_status() -> Value {
    let mut status = schema_of::<Ledger>();
    status["description"] = "The pods that are leaving, and why each waits.".into();
    for (column, kind, description) in [
        ("summary", "string", "One line on what is going on."),
        ("policyNames", "string", "The policies, joined by commas."),
        ("inFlight", "integer", "How many procedures take budget."),
        ("queued", "integer", "How many pods the queue lists."),
    ] {
        status["properties"][column] = json!({"type": kind, "description": description});
    }
    with_conditions(status)
}

fn with_conditions(mut status: Value) -> Value {
    let items = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let description = "Ready, Reconciling and Stalled, of which one is true.";
    status["properties"]["conditions"] = json!({"type": "array", "description": description, "items": items});
    status["properties"]["observedGeneration"] =
        json!({"type": "integer", "description": "The generation that the conditions describe."});
    status
}

#[test]
fn the_status_schemas_are_those_of_the_types() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/shared/crds.yaml");
    let written = std::fs::read_to_string(path).unwrap();
    let with_status = |(crd, status): (&str, Value)| {
        let lines = serde_saphyr::to_string(&status).unwrap().replace('\n', &format!("\n{:14}", ""));
        format!("{}{STATUS}{:14}{}\n", crd.split(STATUS).next().unwrap(), "", lines.trim_end())
    };
    let crds: Vec<String> = written
        .split("---\n")
        .zip([guard_status(), with_conditions(schema_of::<PolicyReport>()), schema_of::<Archive>()])
        .map(with_status)
        .collect();
    if std::env::var_os("OFFRAMP_BLESS").is_some() {
        return std::fs::write(path, crds.join("---\n")).unwrap();
    }
    assert!(written == crds.join("---\n"), "run this test with OFFRAMP_BLESS=1");
}
