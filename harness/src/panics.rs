//! Turns a panic in the code under test into a message.

use std::cell::Cell;
use std::panic;
use std::sync::Once;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body`, and returns the message of its panic instead of printing it.
///
/// Whatever `body` was changing may be left half changed.
pub fn catch<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    install_hook();
    let outer = CATCHING.replace(true);
    let result = flyjib_passes::panics::contain(body);
    CATCHING.set(outer);
    result
}

/// Takes a lock the first time, so call it before a fork.
pub(crate) fn install_hook() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                print(info);
            }
        }));
    });
}
