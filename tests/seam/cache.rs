//! Wasmtime's on-disk cache never mixes our code with stock's, or one set of passes with another.

use crate::{KERNEL, Watched, in_own_process, no_passes};
use flyjib::Options;
use flyjib::wasm::{EngineBuilder, Profiler};
use log::LevelFilter;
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
    assert!(compiles(cached(&plain, options().sroa_piece_limit(7))));
    let profiler = Profiler::new();
    for _ in 0..2 {
        assert!(compiles(
            cached(&plain, options()).profile_generate(&profiler)
        ));
    }
    let profiled = || cached(&plain, options()).profile_use(profiler.profile(KERNEL.as_bytes()));
    assert!(compiles(profiled()));
    assert!(!compiles(profiled()));
}

#[test]
fn a_clone_of_a_plugged_config_shares_its_cache() {
    let folder = tempfile::tempdir().unwrap();
    let builder = EngineBuilder::new(Config::new(), Options::default());
    let first = Watched::build(builder.cache(cache_in(folder.path())));
    Module::new(&first.engine, KERNEL).unwrap();
    assert!(!compiles(EngineBuilder::new(
        first.engine.config(),
        Options::default()
    )));
}

#[test]
fn code_that_flyjib_did_not_see_is_not_stored() {
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        let cached = |config: &Config| {
            EngineBuilder::new(config, Options::default()).cache(cache_in(folder.path()))
        };
        let (plain, mut canonical) = (Config::new(), Config::new());
        canonical.cranelift_nan_canonicalization(true);

        let deaf = Watched::build(cached(&plain));
        // The first entry starts Wasmtime's cleaner, which deletes what it does not know.
        Module::new(&deaf.engine, "(module (func))").unwrap();
        log::set_max_level(LevelFilter::Info);
        Module::new(&deaf.engine, KERNEL).unwrap();
        log::set_max_level(LevelFilter::Debug);
        assert!(compiles(cached(&plain)));
        drop(deaf);
        assert!(compiles(cached(&plain)));
        assert!(!compiles(cached(&plain)), "the cache did not come back");

        let first = Watched::build(cached(&plain));
        let mut clone = first.engine.config().clone();
        let foreign = Engine::new(clone.cranelift_nan_canonicalization(true)).unwrap();
        Module::new(&foreign, KERNEL).unwrap();
        drop((first, clone, foreign));
        assert!(compiles(cached(&canonical)));
        assert!(!compiles(cached(&plain)), "an entry was lost");
    });
}
