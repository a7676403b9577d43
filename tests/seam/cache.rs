//! Wasmtime's on-disk cache never mixes our code with stock's, or one set of passes with another.

use crate::{KERNEL, Watched, no_passes};
use flyjib::Options;
use flyjib::wasm::EngineBuilder;
use std::path::Path;
use wasmtime::{Cache, CacheConfig, Config, Engine, Module};

fn cache_in(folder: &Path) -> CacheConfig {
    CacheConfig::new().with_directory(folder).clone()
}

/// Whether the kernel went through the plug-in, and did not come from a cache.
fn compiles(builder: EngineBuilder) -> bool {
    let watched = Watched::build(builder);
    Module::new(&watched.engine, KERNEL).unwrap();
    !watched.take().is_empty()
}

#[test]
fn a_cache_in_the_config_is_moved_aside() {
    let folder = tempfile::tempdir().unwrap();
    // This says that the cache was cleaned just now. A cleaning would empty our subfolders.
    std::fs::write(folder.path().join(".cleanup.wip-0"), "").unwrap();
    let cache = Cache::new(cache_in(folder.path())).unwrap();
    let mut config = Config::new();
    config.cache(Some(cache.clone()));

    let plugged = |options| EngineBuilder::new(&config, options);
    assert!(compiles(plugged(Options::default())));
    let hits = cache.cache_hits();
    Module::new(&Engine::new(&config).unwrap(), KERNEL).unwrap();
    assert_eq!(cache.cache_hits(), hits, "stock was served our code");

    assert!(compiles(plugged(no_passes())), "we were served other code");
    assert!(!compiles(plugged(no_passes())));
    assert!(!compiles(plugged(Options::default())));
}

#[test]
fn whatever_changes_the_code_misses_the_cache() {
    let folder = tempfile::tempdir().unwrap();
    let cached = |config: &Config, options| {
        EngineBuilder::new(config, options).cache(cache_in(folder.path()))
    };
    let (plain, options) = (Config::new(), Options::default);
    assert!(compiles(cached(&plain, options().bisect_limit(Some(0)))));
    assert!(compiles(cached(&plain, options())));
    assert!(!compiles(cached(&plain, options())));
    assert!(compiles(cached(&plain, options().bisect_limit(Some(0)))));
    assert!(compiles(cached(&plain, options()).instrument(|_, _| {})));
    assert!(compiles(cached(
        Config::new().shared_memory(true),
        options()
    )));
}
