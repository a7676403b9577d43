//! Hashes the sources that decide what code Flyjib makes, so that two builds share no on-disk cache.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let passes = env::var_os("DEP_FLYJIB_PASSES_SOURCES").expect("its build script says so");
    let mut hasher = DefaultHasher::new();
    for sources in [
        passes.as_ref(),
        Path::new("src/optimizer.rs"),
        Path::new("src/wasm"),
    ] {
        println!("cargo::rerun-if-changed={}", sources.display());
        hash(sources, &mut hasher)?;
    }
    println!("cargo::rustc-env=FLYJIB_BUILD={:016x}", hasher.finish());
    Ok(())
}

fn hash(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    path.file_name().hash(hasher);
    if !path.is_dir() {
        return fs::read(path).map(|bytes| bytes.hash(hasher));
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| hash(entry, hasher))
}
