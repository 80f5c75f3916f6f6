//! `check`, `pack`, and files as people save them.

use std::path::Path;

use crate::{Desk, OFFRAMP, plugin, repository};

const POLICY: &str = "selector:\n  matchLabels: {app: batch}\nsettings:\n  succeededAfter: 10m\nallow:\n  ports: [80]\ndeadline: {after: 90m}\n";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("policy.yaml", POLICY).write("policy.wasm", std::fs::read(plugin("finished-pods")).unwrap());
    desk
}

#[test]
fn a_module_a_policy_and_a_config_map_all_show_the_same_digest() {
    let desk = desk();
    desk.write("map.yaml", desk.run("pack policy.yaml --name batch").unwrap());
    let digest = offramp::testing::digest(&std::fs::read(plugin("finished-pods")).unwrap());
    for file in ["policy.wasm", "policy.yaml", "map.yaml"] {
        let shown = desk.run(&format!("check {file}")).unwrap();
        assert!(
            shown.contains(&digest) && shown.contains("cleanup, settings") && shown.contains("contract    0.3.0"),
            "{shown}"
        );
    }
}

#[test]
fn an_import_that_allow_does_not_cover_is_warned_of() {
    let shown = Desk::new()
        .write("policy.yaml", "module: bundled:scan-cleanup\nselector: {matchLabels: {a: b}}")
        .run("check")
        .unwrap();
    assert!(shown.contains("it imports objects, and allow.reads is empty"), "{shown}");
}

#[test]
fn no_policy_that_the_project_ships_is_warned_of() {
    let folders = ["plugins", "examples"].iter().flat_map(|top| std::fs::read_dir(repository().join(top)).unwrap());
    let policies = folders.map(|folder| folder.unwrap().path().join("policy.yaml")).filter(|policy| policy.exists());
    let mut checked = 0;
    for policy in policies {
        let (desk, text) = (Desk::new(), std::fs::read_to_string(&policy).unwrap());
        if !text.contains("module:") {
            // An interpreter takes minutes to compile in a debug build. This guest also imports the whole contract.
            desk.write("policy.wasm", unruly());
        }
        let shown = desk.write("policy.yaml", text).run("check").unwrap();
        assert!(!shown.contains("warning"), "{}: {shown}", policy.display());
        checked += 1;
    }
    assert!(checked >= 14);
}

#[test]
fn a_secret_that_is_named_and_not_allowed_is_warned_of() {
    let policy = std::fs::read_to_string(repository().join("plugins/redpanda/policy.yaml")).unwrap();
    let shown = Desk::new()
        .write("policy.yaml", policy.replace("secrets: [redpanda-default-cert]", "secrets: []"))
        .run("check")
        .unwrap();
    assert!(shown.contains("warning: settings.tls.secret names the Secret redpanda-default-cert"), "{shown}");
    assert_eq!(shown.matches("warning").count(), 1);
}

fn unruly() -> Vec<u8> {
    std::fs::read(Path::new(OFFRAMP).with_file_name("guests/unruly.wasm")).expect("`cargo xtask test` builds it")
}

#[test]
fn a_port_that_is_not_allowed_is_refused_in_every_form_and_can_still_be_tested() {
    let good = std::fs::read_to_string(repository().join("plugins/http-drain/policy.yaml")).unwrap();
    let (desk, flaw) = (Desk::new(), |text: String| text.replace("[8080]", "[8081]"));
    desk.write("map.yaml", flaw(desk.write("policy.yaml", &good).run("pack policy.yaml --name p").unwrap()));
    let remote = format!("oci://registry.invalid/drain@sha256:{}", "0".repeat(64));
    desk.write("remote.yaml", flaw(good.replace("bundled:http-drain", &remote))).write("policy.yaml", flaw(good));
    for command in ["check", "check map.yaml", "pack policy.yaml --name p", "pack remote.yaml --name p"] {
        let error = desk.run(command).unwrap_err();
        assert!(error.contains("add 8080 to allow.ports") && !error.contains("kind:"), "{command}: {error}");
    }
    desk.write("scenario.yaml", std::fs::read(repository().join("host/templates/scale-down.yaml")).unwrap());
    let shown = desk.run("test scenario.yaml").unwrap_err();
    assert!(shown.contains("8080 is not allowed") && !shown.contains("flawed"), "{shown}");
}

#[test]
fn a_drain_whose_ready_check_is_an_unset_value_is_refused() {
    let policy = "module: bundled:http-drain\nselector: {matchLabels: {a: b}}\nallow: {ports: [80]}\n\
                  settings:\n  port: 80\n  prepare: {path: /drain}\n  ready:";
    let desk = Desk::new();
    for command in ["check", "pack policy.yaml --name p"] {
        let error = desk.write("policy.yaml", policy).run(command).unwrap_err();
        assert!(error.contains("ready") && error.contains("empty"), "{command}: {error}");
        desk.write("policy.yaml", format!("{policy} {{path: /drained}}")).run(command).unwrap();
    }
}

#[test]
fn only_a_warning_that_starts_so_is_a_flaw_and_flaws_are_bounded_text() {
    let desk = Desk::new();
    desk.write("policy.wasm", unruly());
    let run = |command: &str, settings: serde_json::Value| {
        desk.write("policy.yaml", format!("selector: {{matchLabels: {{a: b}}}}\nsettings: {settings}")).run(command)
    };
    let near_misses = ["no flawed settings: a", " flawed settings: b", "Flawed settings: c"];
    run("check", serde_json::json!({"notes": ["flawed settings: d"], "warnings": near_misses})).unwrap();
    let flaw = format!("flawed settings: ready is empty\x1b[2J\nFORGED{}", "x".repeat(1000));
    let warnings = [vec!["chatter".to_string(); 200], vec![flaw; 20]].concat();
    for command in ["check", "pack policy.yaml --name p"] {
        let error = run(command, serde_json::json!({"warnings": warnings})).unwrap_err();
        assert_eq!(error.matches("ready is empty").count(), 8, "{error}");
        assert!(!error.contains('\x1b') && !error.contains("\nFORGED") && error.len() < 5000, "{error}");
    }
}

#[test]
fn a_policy_as_people_save_it_works_like_a_clean_one() {
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(POLICY.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", POLICY.replace('\n', "\r\n")),
        format!("---\n# a comment\n{POLICY}---\n"),
        POLICY.replace("[80]", "[\"80\"]") + "maxUnavailable: '2'\nwhileLeaving:",
        POLICY.replace("90m", "1h 30min"),
        POLICY.replace("90m", "1.5h").replace("10m", "2 days").replace("batch", "no"),
        format!("  # é\t\n{}", POLICY.trim_end()),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let desk = desk();
        let packed = desk.write("policy.yaml", &bytes).run("pack policy.yaml --name p").unwrap();
        desk.write("map.yaml", &packed).run("check map.yaml").unwrap();
        let list = format!("apiVersion: v1\nkind: List\nitems:\n- {}", packed.replace('\n', "\n  "));
        desk.write("list.yaml", list).run("check list.yaml").unwrap();
    }
}

#[test]
fn each_mistake_is_named_with_its_fix() {
    for (text, complaints) in [
        (POLICY.replace("allow:", "alow:"), &["line 5", "did you mean `allow`?"][..]),
        (
            POLICY.replace("succeededAfter", "succededAfter"),
            &["refuses its settings", "did you mean `succeededAfter`?"],
        ),
        (POLICY.replace("90m", "90"), &["line 7", "with its unit"]),
        (POLICY.replace("[80]", "[80000]"), &["line 6", "`80000` is not a port"]),
        (POLICY.replace("{app: batch}", "{}"), &["selector is empty"]),
        (format!("{POLICY}mode: observing"), &["did you mean `observe`?"]),
        (format!("{POLICY}maxUnavailable: 0"), &["mode: paused"]),
        (format!("{POLICY}module: bundled:redpnda"), &["did you mean `redpanda`?"]),
        (format!("{POLICY}module: bundled:../offramp"), &["is not bundled:<name>"]),
        (format!("{POLICY}---\n{POLICY}"), &["2 YAML documents"]),
        (format!("{POLICY}allow: {{}}"), &["line 8", "keep one"]),
        (format!("{POLICY}causes: [scaledown]"), &["line 8", "did you mean `scale-down`?"]),
        (format!("{POLICY}causes: []"), &["the list of causes is empty"]),
        (format!("{POLICY}causes:"), &["the list of causes is empty"]),
        (POLICY.replace("90m", "1h, causes: [rollout]") + "causes: [eviction]", &["not asked about rollout"]),
        (String::new(), &["it is empty"]),
    ] {
        let error = desk().write("policy.yaml", &text).run("check").unwrap_err();
        assert!(complaints.iter().all(|complaint| error.contains(complaint)), "{complaints:?}: {error}");
    }
}

#[test]
fn pack_says_when_a_module_needs_server_side_apply_or_a_registry() {
    let padded = |kib: usize| {
        let mut random = fastrand::Rng::with_seed(1);
        let size = (kib << 10) + 1;
        // A custom section with no name, of bytes that do not compress.
        let header = [0, size as u8 | 0x80, (size >> 7) as u8 | 0x80, (size >> 14) as u8, 0];
        [std::fs::read(plugin("finished-pods")).unwrap(), header.into(), (1..size).map(|_| random.u8(..)).collect()]
            .concat()
    };
    assert!(
        desk().write("policy.wasm", padded(300)).run("pack policy.yaml --name p").unwrap().contains("--server-side")
    );
    assert!(
        desk()
            .write("policy.wasm", padded(1100))
            .run("pack policy.yaml --name p")
            .unwrap_err()
            .contains("offramp push")
    );
}

#[test]
fn a_damaged_or_swapped_cache_entry_is_rebuilt_and_a_shared_cache_is_refused() {
    let desk = desk();
    let check = |file: &str| desk.run(&format!("check {file} --cache-dir cache"));
    check("policy.yaml").unwrap();
    let dir = desk.0.path().join("cache/compiled");
    let entry = std::fs::read_dir(&dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.extension().unwrap() == "cwasm")
        .unwrap();
    let sound = std::fs::read(&entry).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() / 3] ^= 1;
    for damaged in [flipped, sound[..100].to_vec(), Vec::new()] {
        std::fs::write(&entry, damaged).unwrap();
        check("policy.yaml").unwrap();
        assert!(std::fs::read(&entry).unwrap() == sound);
    }
    assert!(desk.write("native.wasm", &sound).run("check native.wasm").unwrap_err().contains("not WebAssembly"));
    std::fs::set_permissions(&dir, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    assert!(check("policy.yaml").unwrap_err().contains("others can write"));
}

#[test]
fn a_module_that_takes_too_long_to_compile_is_refused() {
    let error = desk().run("check --cache-dir cache --compile-timeout 1ms").unwrap_err();
    assert!(error.contains("--compile-timeout raises that"), "{error}");
}

#[test]
fn the_published_schema_is_current_and_completions_know_the_commands() {
    let published = std::fs::read_to_string(repository().join("docs/policy.schema.json")).unwrap();
    assert!(Desk::new().run("schema").unwrap() == published, "run `offramp schema > docs/policy.schema.json`");
    for shell in ["bash", "zsh", "fish"] {
        assert!(Desk::new().run(&format!("completions {shell}")).unwrap().contains("plugin-dir"));
    }
}

#[test]
fn every_limit_flag_is_in_the_manual_with_its_default() {
    let manual = std::fs::read_to_string(repository().join("docs/limits.md")).unwrap();
    for flag in <offramp::testing::Limits as clap::CommandFactory>::command().get_arguments() {
        let (name, default) = (flag.get_long().unwrap(), flag.get_default_values()[0].to_str().unwrap());
        assert!(manual.lines().any(|line| line.contains(&format!("`--{name}`")) && line.contains(default)), "--{name}");
    }
}

#[test]
fn pack_gives_the_same_warning_as_check() {
    let desk = Desk::new();
    let policy = desk.run("recipes vault --print").unwrap();
    let policy = policy.replace("\nsettings:\n", "\nsettings:\n  tls: {secret: unlisted}\n");
    desk.write("policy.yaml", &policy);
    for command in ["check", "pack policy.yaml --name vault"] {
        let said = desk.run(command).unwrap();
        assert!(said.contains("warning: settings.tls.secret names the Secret unlisted"), "{said}");
    }
    let remote = format!("oci://registry.invalid/steps@sha256:{}", "0".repeat(64));
    desk.write("policy.yaml", policy.replace("bundled:steps", &remote));
    assert!(desk.run("pack policy.yaml --name vault").unwrap().contains("names the Secret unlisted"));
}
