//! Keeps the direction of imports between the folders of `src`, and of `src/graph`.

use std::collections::BTreeSet;
use std::path::Path;

/// Each may import only from the rows before its own.
const FOLDERS: &[&[&str]] = &[
    &["lock", "rules", "sys"],
    &["options", "record", "generator", "kernel_access"],
    &["graph", "stack", "trace"],
    &["guard", "report"],
    &["probes", "process"],
    &["api", "cli"],
];
const GRAPH_FOLDERS: &[&[&str]] =
    &[&["store"], &["timeline", "quarantine", "explain"], &["checks"], &["calls"], &["order_tests"]];

/// Adds each path of the tree that `text` starts with, as in `a::{b, c::d}`. Returns the rest.
fn expand<'a>(mut text: &'a str, mut path: Vec<String>, paths: &mut Vec<Vec<String>>) -> &'a str {
    loop {
        if text.starts_with('{') {
            while !text.starts_with('}') {
                text = expand(text[1..].trim_start(), path.clone(), paths);
                text = &text[text.find([',', '}']).unwrap()..];
            }
            return &text[1..];
        }
        let (name, rest) = text.split_at(text.find(|c: char| c != '_' && !c.is_alphanumeric()).unwrap_or(text.len()));
        match name {
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "" | "self" => {}
            _ => path.push(name.to_owned()),
        }
        let Some(more) = rest.strip_prefix("::") else {
            paths.push(path);
            return rest;
        };
        text = more;
    }
}

/// The paths from the crate's root that the source of `module` names, outside its tests.
fn named_in(source: &str, module: &[String]) -> Vec<Vec<String>> {
    let (mut paths, mut text) = (Vec::new(), source.split("\nmod tests {").next().unwrap());
    while let Some(start) = ["crate::", "super::"].iter().filter_map(|root| text.find(root)).min() {
        text = expand(&text[start..], module.to_vec(), &mut paths);
    }
    paths
}

/// Pairs of the modules directly under `parent`, of which the first imports the second.
fn imports(parent: &[&str]) -> BTreeSet<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pairs, mut open) = (BTreeSet::new(), vec![root.join(parent.join("/"))]);
    while let Some(path) = open.pop() {
        if path.is_dir() {
            open.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if let Some(name) = path.strip_prefix(&root).unwrap().to_str().unwrap().strip_suffix(".rs") {
            let module: Vec<_> = name.trim_end_matches("/mod").split('/').map(str::to_owned).collect();
            let Some(own) = module.get(parent.len()) else { continue };
            for named in named_in(&std::fs::read_to_string(&path).unwrap(), &module) {
                let other = named.get(parent.len()).filter(|&other| other != own && named[..parent.len()] == *parent);
                pairs.extend(other.map(|other| (own.clone(), other.clone())));
            }
        }
    }
    pairs
}

fn assert_direction(parent: &[&str], rows: &[&[&str]]) {
    let row = |name: &str| {
        rows.iter().position(|row| row.contains(&name)).unwrap_or_else(|| panic!("{name} has no row in {rows:?}"))
    };
    let pairs = imports(parent);
    assert!(pairs.len() >= rows.len(), "too few imports were found: {pairs:?}");
    let upward: Vec<_> = pairs.iter().filter(|(own, other)| row(other) >= row(own)).collect();
    assert!(upward.is_empty(), "the first of each pair must not import the second: {upward:?}");
}

#[test]
fn the_folders_import_one_way() {
    assert_direction(&[], FOLDERS);
}

#[test]
fn the_folders_of_the_graph_import_one_way() {
    assert_direction(&["graph"], GRAPH_FOLDERS);
}

#[test]
fn the_graph_knows_nothing_of_files_or_the_system() {
    let outside: Vec<_> = imports(&[]).into_iter().filter(|(own, _)| own == "graph").map(|(_, other)| other).collect();
    assert!(outside.iter().all(|other| ["lock", "rules", "kernel_access"].contains(&&**other)), "{outside:?}");
}

#[test]
fn every_form_of_import_is_seen() {
    let source = "use crate::{a, b::{self, c as d},\n};\nfn f() { super::super::e::g(); }";
    let paths = named_in(source, &["x", "y", "z"].map(str::to_owned));
    let paths: BTreeSet<_> = paths.iter().map(|path| path.join("::")).collect();
    assert!(["a", "b", "b::c", "x::e::g"].iter().all(|path| paths.contains(*path)), "{paths:?}");
}
