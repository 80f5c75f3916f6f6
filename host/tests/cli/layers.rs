//! The host's files keep to the layers in `docs/architecture.md`, and none imports itself by way of others.

mod imports;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;

use crate::repository;
use imports::Uses;

type Files = BTreeMap<String, Uses>;

fn host() -> Files {
    imports::of_crate(&repository().join("host/src"))
}

fn folder(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

/// The shortest cycle through each file that is on one, as `a -> b -> a`.
fn cycles(files: &Files) -> BTreeSet<String> {
    let through = |start: &str| {
        let (mut routes, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(mut route) = routes.pop_front() {
            let next = &files[*route.last()?].files;
            if next.contains_key(start) {
                let first = (0..route.len()).min_by_key(|at| route[*at])?;
                route.rotate_left(first);
                return Some(format!("{} -> {}", route.join(" -> "), route[0]));
            }
            routes.extend(next.keys().filter(|file| seen.insert(*file)).map(|file| [&route[..], &[file]].concat()));
        }
        None
    };
    files.keys().filter_map(|file| through(file)).collect()
}

/// What the files under `prefix` use of the folders and of the outside paths that are forbidden them.
fn breaches(files: &Files, prefix: &str, folders: &[&str], is_forbidden: fn(&[String]) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    assert!(files.keys().any(|file| file.starts_with(prefix)), "there is no {prefix}");
    for (file, uses) in files.iter().filter(|(file, _)| file.starts_with(prefix)) {
        let inside = uses.files.iter().filter(|(used, _)| folders.contains(&folder(used)));
        found.extend(inside.map(|(used, path)| format!("{file} uses {path} of {used}")));
        let outside = uses.external.iter().filter(|path| is_forbidden(path));
        found.extend(outside.map(|path| format!("{file} uses {}", path.join("::"))));
    }
    found
}

fn is_kubernetes(path: &[String]) -> bool {
    ["kube", "k8s_openapi"].contains(&path[0].as_str())
}

fn is_impure(path: &[String]) -> bool {
    let is_clock = path.iter().any(|name| ["Instant", "SystemTime", "UNIX_EPOCH"].contains(&name.as_str()))
        || path.len() > 1 && path.ends_with(&["now".into()]);
    is_clock || is_kubernetes(path) || ["tokio", "wasmtime"].iter().any(|name| path[0].starts_with(name))
}

#[test]
fn the_table_lists_every_folder_and_each_uses_only_those_before_it() {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| `host/src`")).skip(2);
    let listed: Vec<&str> = rows.map_while(|row| row.split('|').nth(1)?.split('`').nth(1)).collect();
    let files = host();
    let present: BTreeSet<&str> = files.keys().map(|file| folder(file)).filter(|name| *name != "lib").collect();
    assert_eq!(present, listed.iter().copied().collect());
    let upward = |at: usize| breaches(&files, listed[at], &listed[at + 1..], |_| false);
    let found: Vec<_> = (0..listed.len()).flat_map(upward).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_domain_uses_no_cluster_sandbox_runtime_or_clock() {
    let found = breaches(&host(), "domain/", &[], is_impure);
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_sandbox_and_the_contract_know_nothing_of_kubernetes() {
    let files = host();
    for prefix in ["plugin/guest/", "plugin/contract/", "plugin/sandbox/"] {
        let found = breaches(&files, prefix, &["k8s"], is_kubernetes);
        assert!(found.is_empty(), "{found:#?}");
    }
}

#[test]
fn no_files_import_each_other() {
    let found = cycles(&host());
    assert!(found.is_empty(), "{found:#?}");
}

fn fixture(files: &[(&str, &str)]) -> Files {
    let src = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(src.path().join(name), text).unwrap());
    imports::of_crate(src.path())
}

#[test]
fn a_cycle_is_seen_however_it_is_spelled_and_a_re_export_or_a_test_makes_none() {
    let with = |b: &str| {
        let lib = "mod a; mod b; pub use a::*; pub use a::A as Renamed; pub use b::B;";
        let b = format!("pub struct B; {b}");
        Vec::from_iter(cycles(&fixture(&[("lib.rs", lib), ("a.rs", "pub struct A(crate::B);"), ("b.rs", &b)])))
    };
    for b in [
        "use crate::a::A;",
        "use super::{Renamed as Again};",
        "fn f(_: Vec<crate::A>) {}",
        "use crate::*; fn f() { A::new(); }",
        "use crate::a::{self}; fn f() { println!(\"{}\", a::A::new()); }",
        "mod inner { fn f() { use super::super::A; } }",
    ] {
        assert_eq!(with(b), ["a.rs -> b.rs -> a.rs"], "{b}");
    }
    for b in ["", "pub use crate::A;", "use crate::*;", "#[cfg(test)] mod tests { use crate::A; }"] {
        assert_eq!(with(b), [""; 0], "{b}");
    }
}

#[test]
fn a_forbidden_use_is_seen_through_a_re_export() {
    let lib = "mod low; mod high; pub use high::High; pub use std::time::Instant as Tick;";
    let low = "fn f(_: crate::High, _: crate::Tick) {}";
    let files = fixture(&[("lib.rs", lib), ("low.rs", low), ("high.rs", "pub struct High;")]);
    let expected = ["low.rs uses crate::High of high.rs", "low.rs uses std::time::Instant"];
    assert_eq!(breaches(&files, "low", &["high"], is_impure), expected);
}
