//! The host's folders against the table in `docs/architecture.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::repository;

fn text_under(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| text_under(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap_or_default(),
    }
}

/// The first name of each path that starts at the crate's root, those in `use crate::{a, b}` included.
fn imports(source: &str) -> Vec<&str> {
    fn name(path: &str) -> Option<&str> {
        path.trim_start().split(|c: char| !c.is_ascii_lowercase() && c != '_').next()
    }
    let paths = source.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(name).collect()
}

#[test]
fn the_table_lists_every_module_and_each_uses_only_those_before_it() {
    let (page, src) = (text_under(&repository().join("docs/architecture.md")), repository().join("host/src"));
    let rows = page.lines().skip_while(|line| !line.starts_with("| `host/src`")).skip(2);
    let cells = rows.map_while(|row| row.split('|').nth(1));
    let listed: Vec<&str> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();

    let stem = |entry: fs::DirEntry| entry.path().file_stem().unwrap().to_str().unwrap().to_string();
    let present: BTreeSet<String> = fs::read_dir(&src).unwrap().flatten().map(stem).collect();
    assert_eq!(present, listed.iter().chain(&["lib", "main"]).map(ToString::to_string).collect());
    for (at, module) in listed.iter().enumerate() {
        let source = text_under(&src.join(module)) + &text_under(&src.join(format!("{module}.rs")));
        let later: Vec<_> = imports(&source).into_iter().filter(|used| listed[at + 1..].contains(used)).collect();
        assert!(later.is_empty(), "{module} uses {later:?}");
    }
}
