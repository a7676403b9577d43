//! Which functions the live engines want the text of.
//!
//! A log record does not say which engine it comes from, so the tap formats a function if any
//! engine could want it. Each engine then applies its own wish, so that its code never depends on
//! the others.

use super::scan::Shape;
use std::sync::atomic::{AtomicUsize, Ordering};

static ENGINES: AtomicUsize = AtomicUsize::new(0);
/// For each shape, how many engines want it and every more promising one.
static WANTING: [AtomicUsize; Shape::COUNT] = [const { AtomicUsize::new(0) }; Shape::COUNT];

/// One engine's wish, which the tap heeds until this is dropped.
#[derive(Debug)]
pub(super) struct Demand {
    least: Option<Shape>,
}

impl Demand {
    /// Asks for the functions of shape `least` and better, or for names only.
    pub fn new(least: Option<Shape>) -> Self {
        ENGINES.fetch_add(1, Ordering::SeqCst);
        if let Some(shape) = least {
            WANTING[shape as usize].fetch_add(1, Ordering::SeqCst);
        }
        Self { least }
    }

    pub fn covers(&self, shape: Shape) -> bool {
        self.least.is_some_and(|least| least <= shape)
    }
}

impl Drop for Demand {
    fn drop(&mut self) {
        if let Some(shape) = self.least {
            WANTING[shape as usize].fetch_sub(1, Ordering::SeqCst);
        }
        ENGINES.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Whether any engine has the plug-in.
pub(super) fn any() -> bool {
    ENGINES.load(Ordering::SeqCst) > 0
}

/// Whether any engine wants functions of this shape.
pub(super) fn wanted(shape: Shape) -> bool {
    let counts = &WANTING[..=shape as usize];
    counts.iter().any(|count| count.load(Ordering::SeqCst) > 0)
}
