use super::*;

const RECIPE: &str = "
summary: a made-up store
selector: {matchLabels: {app: store}}
settings:
  port: {type: port, default: admin, about: a}
  queue: {type: text, required: true, example: jobs, about: b}
  mode: {type: text, default: soft, oneOf: [soft, hard], about: c}
  tls: {type: tls, default: {secret: ca}, about: d}
  watcher: {type: selector, about: e}
policy:
  causes: [rollout, eviction]
  onDelete: roll
  allow:
    ports: [$(port)]
    secrets: [$(tls.secret), $(tls.clientSecret)]
    companions: {watcher: {onlyWith: watcher, selector: $(watcher)}}
steps:
  tls: $(tls)
  values: {queue: $(queue), mode: $(mode)}
  prepare: [{http: {port: $(port), path: /$(port)}}]
";

fn apply(keys: &str) -> Result<Spec, String> {
    let text = format!("module: bundled:store\nselector: {{matchLabels: {{version: 1.10}}}}\n{keys}");
    let recipe = Recipe::parse("store", RECIPE).unwrap();
    recipe.apply(Spec::parse(&text).unwrap(), &text).map_err(|error| format!("{error:#}"))
}

#[test]
fn defaults_fill_whole_values_and_what_has_no_value_is_left_out() {
    let spec = apply("settings: {queue: q}").unwrap();
    let prepare = json!([{"http": {"port": "admin", "path": "/$(port)"}}]);
    let values = json!({"queue": "q", "mode": "soft"});
    assert_eq!(spec.settings, json!({"tls": {"secret": "ca"}, "values": values, "prepare": prepare}));
    let allow = json!({"ports": ["admin"], "secrets": ["ca"], "reads": [], "exec": [], "companions": {}});
    assert_eq!(json!(spec.allow), allow);
    assert!(spec.rolls_on_delete());
    assert_eq!(spec.selector.match_labels["version"], "1.10");
}

#[test]
fn settings_change_what_is_allowed() {
    let spec = apply("settings: {queue: q, port: 81, tls: false, watcher: {matchLabels: {app: w}}}").unwrap();
    assert_eq!((json!(spec.allow.ports), spec.allow.secrets.len()), (json!([81]), 0));
    assert_eq!(spec.allow.companions["watcher"].selector.match_labels["app"], "w");
    assert_eq!(spec.settings.get("tls"), None);
}

#[test]
fn a_policys_own_keys_win_even_if_they_are_empty() {
    let spec = apply("settings: {queue: q}\nonDelete: null\nallow: {}\ncauses: [repair]").unwrap();
    assert!(!spec.rolls_on_delete() && spec.allow.ports.is_empty());
    assert_eq!(spec.causes, Some(vec![crate::domain::model::Cause::Repair]));
    let error = apply("settings: {queue: q}\ndeadline: {after: 1h, causes: [repair]}").unwrap_err();
    assert!(error.contains("not asked about repair"), "{error}");
}

#[test]
fn a_wrong_setting_is_refused_by_name_with_its_fix() {
    for (settings, words) in [
        ("{}", "settings.queue: it is missing; give a value such as \"jobs\""),
        ("[queue]", "give keys with values"),
        ("{queu: q}", "settings.queu: the recipe store has no such setting; did you mean `queue`?"),
        ("{zzz: q}", "it has port, queue, mode, tls, watcher"),
        ("{prepare: []}", "`offramp recipes store --print`"),
        ("{queue: 1.10}", "put it in quotes"),
        ("{queue: q, port: }", "settings.port: it is empty"),
        ("{queue: q, port: 70000}", "settings.port: expected a number from 1 to 65535"),
        ("{queue: q, mode: firm}", "settings.mode: expected one of soft, hard, found `firm`"),
        ("{queue: q, tls: true}", "settings.tls: expected a Secret with ca.crt"),
        ("{queue: q, watcher: {}}", "settings.watcher: selector is empty"),
        ("{queue: {fromAnnotation: 'a b'}}", "settings.queue: fromAnnotation: give a key"),
        ("{queue: {fromAnnotation: a, default: [q]}}", "settings.queue: default: expected text"),
        ("{queue: {fromAnnotation: a, type: list}}", "settings.queue: unknown field `type`"),
    ] {
        let error = apply(&format!("settings: {settings}")).unwrap_err();
        assert!(error.contains(words), "{settings}: {error}");
    }
}

#[test]
fn an_annotation_may_give_a_value_but_nothing_that_the_policy_reaches() {
    let spec = apply("settings: {queue: q, mode: {fromAnnotation: a/b}}").unwrap();
    assert_eq!(
        spec.settings["values"]["mode"],
        json!({"fromAnnotation": "a/b", "type": "text", "oneOf": ["soft", "hard"]})
    );
    for name in ["port", "tls", "watcher"] {
        let error = apply(&format!("settings: {{queue: q, {name}: {{fromAnnotation: a}}}}")).unwrap_err();
        assert!(error.contains("no annotation may give it"), "{error}");
    }
    for (old, new) in [("secrets: [", "exec: [$(queue)]\n    secrets: ["), ("path: /$(port)", "path: $(queue)")] {
        assert!(!Recipe::parse("store", &RECIPE.replace(old, new)).unwrap().may_vary("queue"));
    }
}

#[test]
fn a_recipe_that_contradicts_itself_is_refused() {
    for (old, new, words) in [
        ("$(queue)", "$(topic)", "it uses the setting `topic`"),
        (", mode: $(mode)", "", "settings.mode: nothing uses it"),
        ("default: admin", "default: 0", "settings.port: expected a number"),
        (", example: jobs", "", "give an `example`"),
        ("onDelete: roll", "mode: observe", "a recipe may set only"),
    ] {
        let error = format!("{:#}", Recipe::parse("store", &RECIPE.replace(old, new)).unwrap_err());
        assert!(error.contains(words), "{error}");
    }
}
