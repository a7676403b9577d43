//! What the live engines need from the tap.
//!
//! A log record does not say which engine it comes from, so the tap keeps a function if any engine
//! could want it.

use std::sync::atomic::{AtomicUsize, Ordering};

/// What an engine needs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Need {
    /// Each function, until its thread asks for the code.
    Functions,
    /// Each function until its whole module is translated, and the inliner's decisions.
    Inlining,
}

static ENGINES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// One engine's need, which the tap heeds until this is dropped.
#[derive(Debug)]
pub(super) struct Demand(Need);

impl Demand {
    pub fn new(need: Need) -> Self {
        ENGINES[need as usize].fetch_add(1, Ordering::SeqCst);
        Self(need)
    }
}

impl Drop for Demand {
    fn drop(&mut self) {
        ENGINES[self.0 as usize].fetch_sub(1, Ordering::SeqCst);
    }
}

/// The most that any engine needs.
pub(super) fn greatest() -> Option<Need> {
    let mut needs = [Need::Inlining, Need::Functions].into_iter();
    needs.find(|&need| ENGINES[need as usize].load(Ordering::SeqCst) > 0)
}
