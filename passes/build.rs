//! Checks the choice of Cranelift, and hashes the sources, so that two builds share no on-disk cache.

use std::hash::{DefaultHasher, Hash, Hasher};
use walkdir::WalkDir;

fn main() -> std::io::Result<()> {
    let features = std::env::var("CARGO_CFG_FEATURE").unwrap_or_default();
    let chosen = Vec::from_iter(
        features
            .split(',')
            .filter(|name| name.starts_with("cranelift-")),
    );
    if chosen.len() != 1 {
        println!(
            "cargo::error=Flyjib needs exactly one of the features `cranelift-0.134` to `cranelift-0.139`, \
             and has {chosen:?}. Its default features and `wasm` bring 0.135, and `wasmtime-52` brings 0.139."
        );
    }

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
