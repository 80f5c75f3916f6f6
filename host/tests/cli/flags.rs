//! Every command and flag that a release's manual showed is still there.

use crate::Desk;

/// Each line is a command, and then its flags.
const RELEASED: &str = include_str!("../fixtures/released-flags.txt");

#[test]
fn every_flag_of_the_released_manual_parses() {
    assert!(RELEASED.contains("--eviction-lapse"));
    for line in RELEASED.lines() {
        let mut words = line.split(' ');
        let command = words.next().unwrap();
        Desk::new().run(&format!("{command} --help")).unwrap();
        for flag in words {
            // With `--help` last the command never runs, and a flag that takes a value only lacks it.
            let (Ok(said) | Err(said)) = Desk::new().run(&format!("{command} {flag} --help"));
            assert!(!said.contains(&format!("unexpected argument '{flag}'")), "offramp {command} {flag}: {said}");
        }
    }
}
