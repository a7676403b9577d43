//! From Wasmtime's `-O`, `-C`, `-D` and `-W` flags to an engine.

use crate::Options;
use anyhow::{Result, ensure};
use wasmtime::{CacheConfig, Config, Engine};
use wasmtime_cli_flags::CommonOptions;

/// The `Config` that `flags` describe, without a cache: see [`cache_config`].
///
/// Only after this call do the fields of `flags` hold what was parsed.
pub fn wasmtime_config(flags: &mut CommonOptions) -> Result<Config> {
    flags.target.as_deref().map_or(Ok(()), check_target)?;
    // Wasmtime's default is to cache, and merely configuring that creates a folder.
    flags.codegen.cache.get_or_insert(false);
    let mut config = flags.config(None)?;
    config.cache(None);
    ensure!(
        flags.debug.debugger.is_none(),
        "`-D debugger` is not supported"
    );
    if flags.wasm.timeout.is_some() {
        config.epoch_interruption(true);
    }
    Ok(config)
}

/// Refuses the one target for which Cranelift's look-up panics, where it should fail.
pub fn check_target(triple: &str) -> Result<()> {
    ensure!(
        !triple.starts_with("aarch64_be"),
        "unsupported target `{triple}`: aarch64 must be little-endian"
    );
    Ok(())
}

/// The on-disk cache that `-C cache=y` or `-C cache-config=FILE` asks for.
pub fn cache_config(flags: &CommonOptions) -> Result<Option<CacheConfig>> {
    let file = flags.codegen.cache_config.as_ref().map(AsRef::as_ref);
    let wanted = flags.codegen.cache == Some(true) || file.is_some();
    Ok(wanted.then(|| CacheConfig::from_file(file)).transpose()?)
}

/// An engine with the plug-in, or a stock one if there are no `options`.
pub fn engine(config: &Config, options: Option<Options>) -> Result<Engine> {
    let Some(options) = options else {
        return Ok(Engine::new(config)?);
    };
    super::install_tap();
    Ok(crate::wasm::engine(config, options)?)
}
