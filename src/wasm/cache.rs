//! Keeps Wasmtime's on-disk cache apart from stock's. Its key knows nothing of the plug-in, so
//! everything else that decides the code goes into the name of a folder.

use super::EngineError;
use crate::Options;
use wasmtime::{Cache, CacheConfig, Engine};

/// A cache like `config`, in a subfolder for this version and these passes.
pub(super) fn set_apart(
    mut config: CacheConfig,
    options: &Options,
    engine: &Engine,
) -> Result<Cache, EngineError> {
    let open = |config| Cache::new(config).map_err(EngineError::wasmtime);
    let parent = match config.directory() {
        Some(directory) => directory.clone(),
        None => open(config.clone())?.directory().clone(),
    };
    let mut name = vec![concat!("flyjib-", env!("CARGO_PKG_VERSION"))];
    name.extend(options.enabled_passes());
    if engine.get_shared_memory() {
        name.push("shared-memory");
    }
    let mut name = name.join("+");
    if options.get_hub_flag_limit() != Options::default().get_hub_flag_limit() {
        name += &format!("+flags-{}", options.get_hub_flag_limit());
    }
    config.with_directory(parent.join(name));
    open(config)
}
