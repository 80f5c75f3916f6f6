//! Checks the manual's keys, flags, commands and links against the code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Desk, repository};

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let within =
        |folder: &str| std::fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let readmes = within("examples").chain(within("recipes")).map(|example| example.join("README.md"));
    let all = within("docs").chain(within("docs/plugins")).chain(readmes);
    let tops = ["README.md", "examples/README.md"].map(|page| repository().join(page));
    all.chain(tops).filter(|page| page.is_file() && page.extension().is_some_and(|it| it == "md")).collect()
}

fn help(command: &str) -> Result<String, String> {
    Desk::new().run(format!("{command} --help").trim())
}

fn flags_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.filter(|word| word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))).collect()
}

#[test]
fn the_table_of_keys_has_those_of_the_schema_and_no_others() {
    let schema: Value = serde_json::from_str(&Desk::new().run("schema").unwrap()).unwrap();
    let page = read("docs/policy.md");
    let rows = page.split("## Keys").nth(1).unwrap().split("\n## ").next().unwrap().lines();
    let listed: BTreeSet<&str> = rows.filter_map(|row| row.strip_prefix("| `")?.split(['`', '.']).next()).collect();
    assert_eq!(listed, schema["properties"].as_object().unwrap().keys().map(String::as_str).collect());
}

#[test]
fn every_command_that_it_shows_exists_with_those_flags() {
    let mut checked = 0;
    for page in pages() {
        let text = read(&page);
        for start in ["`offramp ", "\nofframp ", "$ offramp "] {
            for line in text.split(start).skip(1).filter_map(|rest| rest.split(['`', '\n', '|', '#', ';']).next()) {
                let line = line.split(" -- ").next().unwrap();
                let command = line.split(' ').next().unwrap();
                let help = help(command).unwrap_or_else(|why| panic!("{}: offramp {line}: {why}", page.display()));
                assert!(flags_in(line).is_subset(&flags_in(&help)), "{}: offramp {line}", page.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 50);
}

#[test]
fn every_flag_of_the_host_that_it_lists_as_a_limit_has_that_default() {
    let (help, page) = (help("run").unwrap(), read("docs/limits.md"));
    let rows = page.lines().map(|row| row.split('|').map(str::trim).collect::<Vec<_>>());
    let limits: Vec<_> = rows.filter(|cells| cells.get(3).is_some_and(|cell| cell.starts_with("`--"))).collect();
    assert!(limits.len() > 10);
    for cells in limits {
        let flag = cells[3].trim_matches('`');
        let described = help.split(&format!("{flag} <")).nth(1).unwrap_or_else(|| panic!("there is no {flag}"));
        let default = described.split("[default: ").nth(1).unwrap().split(']').next().unwrap();
        let stated = cells[2].replace(',', "");
        assert!(stated.split([' ', ';']).next() == Some(default), "{flag} is {default}, and the manual says {stated}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        kept.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    for page in pages() {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}
