//! `new`, `build` and `update-sdk`, and modules that are older than their sources.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::{Desk, plugin, repository};

const USES: [&str; 3] = ["check", "test", "pack policy.yaml --name p"];

fn path(desk: &Desk, name: &str) -> PathBuf {
    desk.0.path().join(name)
}

fn read(desk: &Desk, name: &str) -> String {
    fs::read_to_string(path(desk, name)).unwrap()
}

/// A project whose script builds by copying a plugin, so that no compiler is needed.
fn project() -> Desk {
    let desk = Desk::new();
    for folder in ["wit", "scenarios"] {
        fs::create_dir(path(&desk, folder)).unwrap();
    }
    desk.write("build", format!("#!/bin/sh\ncp '{}' policy.wasm\n", plugin("finished-pods").display()))
        .write("requirements.txt", "")
        .write("policy.py", "first")
        .write("policy.yaml", "selector: {matchLabels: {a: b}}\nsettings: {succeededAfter: 1m}")
        .write("scenarios/s.yaml", "steps: [expect: {deleted: []}]");
    fs::set_permissions(path(&desk, "build"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    desk.run("build").unwrap();
    desk
}

fn make_newer(desk: &Desk, name: &str) {
    let file = fs::File::options().write(true).open(path(desk, name)).unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
}

#[test]
fn a_module_is_refused_after_an_edit_until_it_is_built_again_or_named() {
    let desk = project();
    desk.write("policy.py", "second");
    for command in USES {
        let error = desk.run(command).unwrap_err();
        assert!(error.contains("policy.py has changed since the build") && error.contains("offramp build"), "{error}");
        assert!(desk.run(&format!("{command} --wasm policy.wasm")).unwrap().contains("warning: policy.py has changed"));
    }
    assert!(desk.run("check policy.wasm").unwrap().contains("warning: policy.py has changed"));
    desk.run("build").unwrap();
    // A checkout changes a file's time and not its text.
    make_newer(&desk, "policy.py");
    for command in USES {
        assert!(!desk.run(command).unwrap().contains("warning"));
    }
}

#[test]
fn a_module_that_was_built_in_another_way_is_judged_by_its_time() {
    let desk = project();
    fs::remove_file(path(&desk, "policy.wasm.sources")).unwrap();
    assert!(!desk.run("check").unwrap().contains("warning"));
    make_newer(&desk, "policy.py");
    for command in USES {
        assert!(desk.run(command).unwrap().contains("warning: policy.py is newer than"));
    }
}

#[test]
fn a_new_steps_project_passes_its_scenario_and_has_nothing_to_build() {
    let desk = Desk::new();
    assert_eq!(desk.run("new p --lang steps").unwrap(), "Made p. Next: cd p && offramp test\n");
    for (command, shown) in [
        ("test p", "1 passed"),
        ("check p/policy.yaml", "ok\n"),
        ("build p", "nothing to build"),
        ("update-sdk p", "nothing to update"),
    ] {
        let printed = desk.run(command).unwrap();
        assert!(printed.contains(shown) && !printed.contains("warning"), "{command}: {printed}");
    }
    let mut files: Vec<_> = fs::read_dir(path(&desk, "p")).unwrap().map(|file| file.unwrap().file_name()).collect();
    files.sort();
    assert_eq!(files, ["policy.yaml", "scenarios"]);

    // A policy that needs a module of its own must not pass for built.
    desk.write("p/policy.yaml", read(&desk, "p/policy.yaml").replace("module: bundled:steps\n", ""));
    assert!(desk.run("build p").unwrap_err().contains("there is no Cargo.toml"));
}

#[test]
fn a_new_project_is_in_rust_by_default() {
    let desk = Desk::new();
    assert_eq!(desk.run("new p").unwrap(), "Made p. Next: cd p && offramp build && offramp test\n");
    assert!(path(&desk, "p/Cargo.toml").exists());
}

/// The end-to-end tests build and run the examples.
#[test]
fn a_new_project_in_another_language_is_its_example_with_the_contract_inside() {
    for (language, example, source) in [("js", "javascript", "policy.js"), ("python", "python", "policy.py")] {
        let desk = Desk::new();
        desk.run(&format!("new p --lang {language}")).unwrap();
        let example = repository().join("examples").join(example);
        let contract = fs::read_dir(example.join("wit/deps/offramp-policy")).unwrap();
        let contract = contract.map(|file| format!("wit/deps/offramp-policy/{}", file.unwrap().file_name().display()));
        for file in contract.chain([source, "build", "policy.yaml", "wit/world.wit", ".gitignore"].map(String::from)) {
            assert_eq!(read(&desk, &format!("p/{file}")), fs::read_to_string(example.join(&file)).unwrap(), "{file}");
        }
        let script = path(&desk, "p/build").metadata().unwrap().permissions();
        assert!(std::os::unix::fs::PermissionsExt::mode(&script) & 0o100 != 0);
        assert!(desk.run("update-sdk p").unwrap().contains("already has contract"));
    }
}

#[test]
fn an_update_replaces_the_sdk_keeps_the_old_copy_and_never_goes_back() {
    let desk = Desk::new();
    assert!(desk.run("update-sdk").unwrap_err().contains("not a policy's project"));
    desk.run("new p").unwrap();
    assert!(desk.run("update-sdk p").unwrap().contains("up to date"));
    let current = read(&desk, "p/offramp-sdk/src/lib.rs");
    desk.write("p/offramp-sdk/src/lib.rs", "old").write("p/offramp-sdk/src/gone.rs", "").write("p/src/lib.rs", "mine");
    assert!(desk.run("update-sdk p").unwrap().contains("The old copy is in p/offramp-sdk.old-1"));
    let now = ["offramp-sdk/src/lib.rs", "offramp-sdk.old-1/src/lib.rs", "src/lib.rs"];
    assert_eq!(now.map(|file| read(&desk, &format!("p/{file}"))), [&current, "old", "mine"]);
    assert!(!path(&desk, "p/offramp-sdk/src/gone.rs").exists());

    desk.write("p/offramp-sdk/Cargo.toml", "[package]\nversion = \"99.0.0\"\n");
    assert!(desk.run("update-sdk p").unwrap_err().contains("upgrade offramp"));
}

#[test]
fn an_update_puts_a_newer_contract_beside_the_one_that_a_project_names() {
    let (desk, old) = (project(), "package offramp:policy@0.1.0-old;");
    fs::create_dir_all(path(&desk, "wit/deps/offramp-policy")).unwrap();
    desk.write("wit/deps/offramp-policy/worlds.wit", old);
    assert!(desk.run("update-sdk").unwrap().contains("Added contract"));
    assert_eq!(read(&desk, "wit/deps/offramp-policy/worlds.wit"), old);
    assert!(desk.run("update-sdk").unwrap().contains("already has contract"));
}
