//! Raises the process's log level to `Trace`, but only while Wasmtime has something to tell.
//!
//! Wasmtime's runtime has trace records on its hot paths, so a guest that throws, casts or
//! allocates would run up to twice as long if the level stayed there.

use super::lock;
use log::LevelFilter;
use std::sync::Mutex;

struct Level {
    raises: usize,
    /// The level to go back to.
    resting: LevelFilter,
}

static LEVEL: Mutex<Level> = Mutex::new(Level {
    raises: 0,
    resting: LevelFilter::Off,
});

/// Keeps the level at `Trace` until it is dropped, unless the host sets another.
#[derive(Debug)]
pub(super) struct Raised(());

impl Raised {
    pub fn new() -> Self {
        let mut level = lock(&LEVEL);
        let current = log::max_level();
        if level.raises == 0 || current != LevelFilter::Trace {
            level.resting = current;
        }
        level.raises += 1;
        log::set_max_level(LevelFilter::Trace);
        Self(())
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        let mut level = lock(&LEVEL);
        level.raises -= 1;
        if level.raises == 0 && log::max_level() == LevelFilter::Trace {
            log::set_max_level(level.resting);
        }
    }
}

/// Sets the level that holds while nothing is translated.
pub(super) fn rest_at(resting: LevelFilter) {
    let mut level = lock(&LEVEL);
    level.resting = resting;
    if level.raises == 0 {
        log::set_max_level(resting);
    }
}

/// Whether the host has lowered the level so far that no translation is announced.
pub(super) fn is_too_low() -> bool {
    log::max_level() < LevelFilter::Debug
}
