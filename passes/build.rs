//! Tells `flyjib`'s build script where these sources are, so that it can hash them.

fn main() -> std::io::Result<()> {
    let sources = std::env::current_dir()?.join("src");
    println!("cargo::metadata=sources={}", sources.display());
    println!("cargo::rerun-if-changed=src");
    Ok(())
}
