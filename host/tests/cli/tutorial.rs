//! Follows `docs/tutorial.md`, outside this checkout.

use std::path::Path;
use std::process::Command;

use crate::{Desk, OFFRAMP, repository};

#[test]
fn each_command_prints_what_the_tutorial_shows() {
    let tutorial = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let (desk, bin) = (Desk::new(), Path::new(OFFRAMP).parent().unwrap());
    let mut dir = desk.0.path().to_owned();
    // A block of YAML is a file for the reader to save, which its first line names.
    for block in tutorial.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
        let name = block.lines().next().and_then(|line| line.strip_prefix("# ")).expect("a file's name");
        desk.write(name, block);
    }
    let sessions = tutorial.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let steps: Vec<String> = sessions
        .flat_map(|session| format!("\n{session}").split("\n$ ").skip(1).map(String::from).collect::<Vec<_>>())
        .collect();
    assert!(steps.len() >= 20);
    for step in &steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        if let Some(folder) = command.strip_prefix("cd ") {
            dir.push(folder);
            continue;
        }
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("{command} 2>&1")])
            .current_dir(&dir)
            .env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
        shell.env("CARGO_TARGET_DIR", bin.join("tutorial")).env("OFFRAMP_CACHE_DIR", bin.join("cache"));
        // The compiler that has the wasm target need not be the one on PATH.
        shell.envs(
            std::env::var_os("OFFRAMP_WASM_RUSTC")
                .filter(|_| command.contains("offramp build"))
                .map(|rustc| ("RUSTC", rustc)),
        );
        let output = shell.output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert_eq!(output.status.success(), !shown.contains("error:"), "$ {command}\n{printed}");
        if command.starts_with("cat ") {
            assert_eq!(printed.trim_end(), shown.trim_end(), "$ {command}");
        }
        for piece in shown.lines().flat_map(|line| line.split('…')) {
            assert!(printed.contains(piece.trim()), "$ {command}\nlacks: {piece}\n{printed}");
        }
    }
}

#[test]
fn a_missing_wasm_target_is_named_with_the_command_that_adds_it() {
    let desk = Desk::new();
    desk.run("new p").unwrap();
    assert!(desk.run("new p").unwrap_err().contains("already exists"));
    let output =
        Command::new(OFFRAMP).args(["build", "p"]).current_dir(desk.0.path()).env("RUSTC", "true").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("rustup target add wasm32-unknown-unknown"));
}
