//! Finds what each file of a crate uses, by following its paths to the files that define their items.
//!
//! It knows no types, so it does not see a method that is called on a value.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::buffer::{Cursor, TokenBuffer};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

type Segments = Vec<String>;

/// What one file uses.
#[derive(Default)]
pub struct Uses {
    /// Other files of the crate, each with one path that leads there.
    pub files: BTreeMap<String, String>,
    /// Paths that lead out of the crate.
    pub external: BTreeSet<Segments>,
}

/// By file, relative to `src`.
pub fn of_crate(src: &Path) -> BTreeMap<String, Uses> {
    let mut tree = Tree::default();
    tree.read(src, Vec::new(), "lib.rs".into());
    let mut all = BTreeMap::<String, Uses>::new();
    for (at, module) in &tree.0 {
        let uses = all.entry(module.file.clone()).or_default();
        for path in &module.mentions {
            match tree.resolve(at, path, &mut Vec::new()) {
                Target::Item(file) if file != module.file => drop(uses.files.insert(file, path.join("::"))),
                Target::External(path) => drop(uses.external.insert(path)),
                Target::Item(_) | Target::Module(_) => {}
            }
        }
    }
    all
}

#[derive(Default)]
struct Module {
    file: String,
    defined: BTreeSet<String>,
    /// What each `use` brings in, under which name.
    imported: Vec<(String, Segments)>,
    globs: Vec<Segments>,
    /// Every path in it, but for those of re-exports.
    mentions: BTreeSet<Segments>,
}

enum Target {
    Module(Segments),
    /// Defined in this file.
    Item(String),
    External(Segments),
}

#[derive(Default)]
struct Tree(BTreeMap<Segments, Module>);

/// The lookups under way, since globs may import each other.
type Pending = Vec<(Segments, String)>;

impl Tree {
    fn read(&mut self, src: &Path, at: Segments, file: String) {
        let parsed = syn::parse_file(&std::fs::read_to_string(src.join(&file)).unwrap()).unwrap();
        self.add(src, at, file, &parsed.items);
    }

    fn add(&mut self, src: &Path, at: Segments, file: String, items: &[Item]) {
        let mut module = Module { file: file.clone(), ..Module::default() };
        for item in items {
            let Item::Mod(child) = item else {
                module.defined.extend(name_of(item));
                module.visit_item(item);
                continue;
            };
            let path = [at.clone(), vec![child.ident.to_string()]].concat();
            let (flat, nested) = (format!("{}.rs", path.join("/")), format!("{}/mod.rs", path.join("/")));
            match &child.content {
                _ if child.attrs.iter().any(is_cfg_test) => {}
                Some((_, items)) => self.add(src, path, file.clone(), items),
                None => self.read(src, path, if src.join(&flat).exists() { flat } else { nested }),
            }
        }
        self.0.insert(at, module);
    }

    fn resolve(&self, from: &Segments, path: &[String], pending: &mut Pending) -> Target {
        let mut at = from.clone();
        for (index, name) in path.iter().enumerate() {
            let rest = &path[index + 1..];
            match name.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ => match self.lookup(&at, name, !rest.is_empty(), pending) {
                    Some(Target::Module(module)) => at = module,
                    Some(Target::External(start)) => return Target::External([&start, rest].concat()),
                    Some(item) => return item,
                    None if index == 0 => return Target::External(path.into()),
                    // A macro must have defined it.
                    None => return Target::Item(self.0[&at].file.clone()),
                },
            }
        }
        Target::Module(at)
    }

    /// A module and a function may share a name, and only the module can have more of the path after it.
    fn lookup(&self, at: &Segments, name: &str, has_more: bool, pending: &mut Pending) -> Option<Target> {
        let (module, child) = (&self.0[at], [at.clone(), vec![name.into()]].concat());
        let child = self.0.contains_key(&child).then_some(Target::Module(child));
        let key = (at.clone(), name.to_string());
        if has_more && child.is_some() || pending.contains(&key) {
            return child;
        }
        pending.push(key);
        let imported = module.imported.iter().find(|(alias, _)| alias == name);
        let found = (module.defined.contains(name).then(|| Target::Item(module.file.clone())))
            .or_else(|| imported.map(|(_, path)| self.resolve(at, path, pending)))
            .or(child)
            .or_else(|| {
                module.globs.iter().find_map(|glob| match self.resolve(at, glob, pending) {
                    Target::Module(source) => self.lookup(&source, name, has_more, pending),
                    _ => None,
                })
            });
        pending.pop();
        found
    }
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
}

fn name_of(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

impl Module {
    fn import(&mut self, mut path: Segments, tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(path.clone(), tree, is_reexport));
            }
            UseTree::Glob(_) => {
                self.mentions.extend((!is_reexport).then(|| path.clone()));
                return self.globs.push(path);
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        self.mentions.extend((!is_reexport).then(|| path.clone()));
        self.imported.push((alias.unwrap_or(path.last().unwrap().clone()), path));
    }

    /// A macro's arguments need not parse, so whatever looks like a path counts as one.
    fn scan(&mut self, mut cursor: Cursor) {
        let mut is_member = false;
        while let Some((_, mut next)) = cursor.token_tree() {
            if let Some((inside, ..)) = cursor.any_group() {
                self.scan(inside);
            } else if let Some((first, _)) = cursor.ident().filter(|_| !is_member) {
                let mut path = vec![first.to_string()];
                while let Some((name, rest)) = after(':', next).and_then(|rest| after(':', rest)?.ident()) {
                    path.push(name.to_string());
                    next = rest;
                }
                self.mentions.insert(path);
            }
            is_member = !is_member && after('.', cursor).is_some();
            cursor = next;
        }
    }
}

fn after(mark: char, cursor: Cursor) -> Option<Cursor> {
    cursor.punct().filter(|(found, _)| found.as_char() == mark).map(|(_, rest)| rest)
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(TokenBuffer::new2(call.tokens.clone()).begin());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.scan(TokenBuffer::new2(list.tokens.clone()).begin());
    }
}
