//! Text files as editors save them, made into the plain text that the readers expect.

use std::path::Path;
use std::{fmt, fs, io};

/// Bytes that are no text. It displays as the cause alone.
#[derive(Debug, PartialEq)]
pub struct NotText {
    /// Where the trouble starts, from 1.
    pub line: usize,
    cause: &'static str,
}

impl fmt::Display for NotText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; save it as UTF-8", self.cause)
    }
}

impl std::error::Error for NotText {}

/// Takes UTF-8, or UTF-16 with a byte-order mark. Marks are dropped, and each line ends in `\n`.
pub fn decode_text(bytes: &[u8]) -> Result<String, NotText> {
    let refuse = |line, cause| Err(NotText { line, cause });
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => return refuse(1, "the text is UTF-32"),
        [0xff, 0xfe, ..] => from_utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] => from_utf16(bytes, u16::from_be_bytes)?,
        [0, 1..=255, 0, 1..=255, ..] | [1..=255, 0, 1..=255, 0, ..] => {
            return refuse(1, "the text seems to be UTF-16 with no byte-order mark");
        }
        _ => match str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(error) => {
                let lines = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n');
                return refuse(lines.count(), "the text is not UTF-8");
            }
        },
    };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Files that were joined have their marks further on.
    let lines = text.split_inclusive('\n');
    Ok(lines
        .map(|line| line.trim_start_matches('\u{feff}'))
        .collect())
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, NotText> {
    let (pairs, rest) = bytes.as_chunks();
    let mut text = String::new();
    let mut characters = char::decode_utf16(pairs.iter().copied().map(unit));
    match characters.try_for_each(|character| character.map(|it| text.push(it))) {
        Ok(()) if rest.is_empty() => Ok(text),
        _ => Err(NotText {
            line: text.split('\n').count(),
            cause: "the text is broken UTF-16",
        }),
    }
}

/// Reads a file, and [decodes](decode_text) it.
pub fn read_text(path: &Path) -> io::Result<String> {
    decode_text(&fs::read(path)?).map_err(|error| {
        let message = format!("line {}: {error}", error.line);
        io::Error::new(io::ErrorKind::InvalidData, message)
    })
}

/// Assembles text Wasm. Errors show `path`, if there is one.
///
/// The assembler refuses the characters that set the direction of writing, which come with Hebrew
/// and Arabic. As escapes they mean the same in a string, and nothing in a comment.
pub fn assemble(path: Option<&Path>, text: &str) -> Result<Vec<u8>, wat::Error> {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{206c}' => {
                escaped.extend(character.escape_unicode());
            }
            _ => escaped.push(character),
        }
    }
    wat::Parser::new().parse_str(path, escaped)
}
