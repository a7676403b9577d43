//! Text files as editors save them, made into the plain text that the readers expect.

use std::path::Path;
use std::{fmt, fs, io};

/// Bytes that are no text. It displays as the cause alone.
#[derive(Debug, PartialEq)]
pub struct NotText {
    /// Where the trouble starts, from 1.
    pub line: usize,
    encoding: &'static str,
}

impl fmt::Display for NotText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let encoding = self.encoding;
        write!(
            f,
            "this is not {encoding} text; if it is text, save it as UTF-8"
        )
    }
}

impl std::error::Error for NotText {}

/// Takes UTF-8, or UTF-16 with a byte-order mark. Marks are dropped, and each line ends in `\n`.
pub fn decode_text(bytes: &[u8]) -> Result<String, NotText> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let sound = text
            .chars()
            .take_while(|&it| it != char::REPLACEMENT_CHARACTER);
        return Err(NotText {
            line: 1 + sound.filter(|&it| it == '\n').count(),
            encoding: encoding.name(),
        });
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Files that were joined have their marks further on.
    let lines = text.split_inclusive('\n');
    Ok(lines
        .map(|line| line.trim_start_matches('\u{feff}'))
        .collect())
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
