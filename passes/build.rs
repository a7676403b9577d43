//! Hashes the sources, so that two builds share no on-disk cache.

use std::hash::{DefaultHasher, Hash, Hasher};
use walkdir::WalkDir;

fn main() -> std::io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for entry in WalkDir::new("src").sort_by_file_name() {
        let path = entry?.into_path();
        if path.is_file() {
            std::fs::read(path)?.hash(&mut hasher);
        }
    }
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=FLYJIB_SOURCES={:016x}", hasher.finish());
    Ok(())
}
