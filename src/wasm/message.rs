//! Formats no more of a log message than is needed. Most are dismissed by their first words.

use std::fmt::{self, Arguments, Write};
use std::ops::ControlFlow;

/// Shows `visit` the pieces of `message` in turn, until it breaks.
fn visit_pieces(message: &Arguments, visit: impl FnMut(&str) -> ControlFlow<()>) {
    struct Visitor<F>(F);

    impl<F: FnMut(&str) -> ControlFlow<()>> Write for Visitor<F> {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            self.0(piece).continue_value().ok_or(fmt::Error)
        }
    }

    // The only error is the visitor's own request to stop.
    let _ = fmt::write(&mut Visitor(visit), *message);
}

/// Whether `message` starts with `prefix`.
pub(super) fn starts_with(message: &Arguments, prefix: &str) -> bool {
    let mut rest = prefix;
    visit_pieces(message, |piece| {
        if piece.starts_with(rest) {
            rest = "";
        } else if let Some(shorter) = rest.strip_prefix(piece) {
            rest = shorter;
            return ControlFlow::Continue(());
        }
        ControlFlow::Break(())
    });
    rest.is_empty()
}

/// The address of the first string in `message` that starts with `prefix`.
pub(super) fn address_of(message: &Arguments, prefix: &str) -> Option<usize> {
    let mut address = None;
    visit_pieces(message, |piece| {
        if !piece.starts_with(prefix) {
            return ControlFlow::Continue(());
        }
        address = Some(piece.as_ptr().addr());
        ControlFlow::Break(())
    });
    address
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::hint::black_box;

    #[test]
    fn a_prefix_may_span_pieces() {
        let word = black_box("two");
        let message = format_args!("one {word} three");
        for prefix in ["", "on", "one ", "one tw", "one two", "one two three"] {
            assert!(starts_with(&message, prefix), "{prefix}");
        }
        for prefix in ["two", "one three", "one two three "] {
            assert!(!starts_with(&message, prefix), "{prefix}");
        }
    }

    #[test]
    fn a_string_has_one_address_whether_or_not_it_is_quoted() {
        let name = String::from("wasm[0]::\"f\"");
        let address = Some(name.as_ptr().addr());
        assert_eq!(address_of(&format_args!("`{name}`"), "wasm["), address);
        assert_eq!(address_of(&format_args!("a {name:?}"), "wasm["), address);
        assert_eq!(address_of(&format_args!("{name}"), "other"), None);
    }
}
