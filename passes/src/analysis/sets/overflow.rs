//! The sticky flag that reports an overflow in polynomial arithmetic.
//!
//! It works as IEEE 754's flags do. A result that does not fit raises the flag and is replaced by
//! one that does, and [`exactly`] discards all that was computed meanwhile. So no operator needs a
//! check at its call, and no check can be forgotten.

use std::cell::Cell;

thread_local! {
    static OVERFLOWED: Cell<bool> = const { Cell::new(false) };
}

/// The result of `work`, unless a polynomial overflowed in it.
///
/// The caller's own flag is left as it was, so `work` must keep no polynomial but in its result.
pub(crate) fn exactly<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outer = OVERFLOWED.replace(false);
    let result = work();
    (!OVERFLOWED.replace(outer)).then_some(result)
}

#[cold]
pub(super) fn raise() {
    OVERFLOWED.set(true);
}
