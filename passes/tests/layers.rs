//! The modules of this crate use each other in one direction only.

use std::fs;
use std::path::{Path, PathBuf};

/// From the top down. A module may use those of a later row.
const LAYERS: &[&[&str]] = &[
    &["pipeline"],
    &["loops", "frontend", "scalar", "cfg", "sandbox"],
    &["pass"],
    &["analysis"],
    &["ir"],
    &["budget", "host"],
    &["release"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&module))
}

fn may_use(user: &str, used: &str) -> bool {
    match (user, used) {
        _ if user == used => true,
        // The checker trusts nothing that the passes work out, and no pass leans on the checker.
        ("sandbox", _) => matches!(used, "ir" | "host" | "release"),
        _ => layer(user) < layer(used),
    }
}

/// The first name after each `crate::` in the code of `text`, up to its unit tests. It is empty
/// for a group in braces, which could hide a name.
fn roots(text: &str) -> Vec<&str> {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
    let paths = lines.flat_map(|line| line.split("crate::").skip(1));
    let is_end = |c: char| !c.is_alphanumeric() && c != '_';
    paths.filter_map(|path| path.split(is_end).next()).collect()
}

/// The files under `path` that are not tests, which may drive the whole pipeline.
fn sources(path: &Path) -> Vec<PathBuf> {
    let name = path.file_stem().unwrap().to_str().unwrap();
    if name.ends_with("tests") {
        return Vec::new();
    }
    match fs::read_dir(path) {
        Ok(entries) => (entries.flat_map(|entry| sources(&entry.unwrap().path()))).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn every_arrow_points_down() {
    let mut faults = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let folder = entry.unwrap().path();
        let user = folder.file_stem().unwrap().to_str().unwrap();
        if matches!(user, "lib" | "testing") {
            continue;
        }
        assert!(layer(user).is_some(), "`{user}` is in no layer");
        for file in sources(&folder) {
            let text = fs::read_to_string(&file).unwrap();
            let wrong = roots(&text).into_iter().filter(|used| !may_use(user, used));
            faults.extend(wrong.map(|used| format!("{} uses `crate::{used}`", file.display())));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_wrong_arrow_is_seen() {
    let text = "use crate::scalar::X; // crate::ir\n/// crate::Y\nuse crate::{cfg, ir};";
    assert_eq!(roots(text), ["scalar", "ir", ""]);
    for used in ["scalar", "sandbox", "pipeline", "Host", ""] {
        assert!(!may_use("loops", used), "{used}");
    }
    assert!(!may_use("sandbox", "analysis"));
    assert!(may_use("loops", "ir"));
}
