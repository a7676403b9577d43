//! Formats no more of a log message than is needed. Most are dismissed by their first words.

use std::fmt::{self, Arguments, Write};

/// Formats `message` into `buffer`, and stops after the piece that brings it to `enough` bytes.
pub(super) fn head<'a>(message: &Arguments, enough: usize, buffer: &'a mut String) -> &'a str {
    buffer.clear();
    // The only error is our own request to stop.
    let _ = fmt::write(&mut Head { buffer, enough }, *message);
    buffer
}

/// Formats all of `message` into `buffer`.
pub(super) fn whole<'a>(message: &Arguments, buffer: &'a mut String) -> &'a str {
    head(message, usize::MAX, buffer)
}

/// The decimal numbers in `text`, in order.
pub(super) fn numbers(text: &str) -> impl Iterator<Item = u32> {
    let words = text.split(|c: char| !c.is_ascii_digit());
    words.filter_map(|digits| digits.parse().ok())
}

struct Head<'a> {
    buffer: &'a mut String,
    enough: usize,
}

impl Write for Head<'_> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.buffer.push_str(piece);
        if self.buffer.len() < self.enough {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }

    /// Padding comes one space at a time, and is half of a function's text. One space is enough.
    #[inline]
    fn write_char(&mut self, c: char) -> fmt::Result {
        if c == ' ' && matches!(self.buffer.as_bytes().last(), Some(b' ' | b'\n')) {
            return Ok(());
        }
        self.write_str(c.encode_utf8(&mut [0; 4]))
    }
}
