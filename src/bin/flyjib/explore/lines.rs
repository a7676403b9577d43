//! CLIF as the page shows it: without padding and without aliases. Most passes resolve those, which
//! would bury their real changes.

use std::collections::HashMap;

/// The lines of a printed function that say something, with the numbers that `slot` gives its slots.
pub fn of(text: &str, slot: impl Fn(usize) -> usize) -> Vec<String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let (mut kept, mut originals) = (Vec::new(), HashMap::new());
    for line in lines {
        match line.split_once(" -> ").filter(|_| line.starts_with('v')) {
            // An alias is printed after what it stands for.
            Some((alias, target)) => {
                originals.insert(alias, *originals.get(target).unwrap_or(&target));
            }
            None => kept.push(line),
        }
    }
    // A name in the preamble may look like a value.
    let body = kept.iter().position(|line| line.starts_with("block"));
    let (preamble, body) = kept.split_at(body.unwrap_or(kept.len()));
    let renamed = |word: &str| match word
        .strip_prefix("ss")
        .and_then(|digits| digits.parse().ok())
    {
        Some(number) => format!("ss{}", slot(number)),
        None => originals
            .get(word)
            .map_or(word, |original| original)
            .to_owned(),
    };
    let preamble = preamble.iter().map(|&line| match line.starts_with("ss") {
        true => resolve(line, renamed),
        false => line.to_owned(),
    });
    let body = body.iter().map(|line| resolve(line, renamed));
    preamble.chain(body).collect()
}

/// `line` with its words renamed, and without the padding after a source location.
fn resolve(line: &str, renamed: impl Fn(&str) -> String) -> String {
    let (mut resolved, code) = match line.split_once(' ') {
        Some((srcloc, code)) if srcloc.starts_with('@') => (format!("{srcloc} "), code),
        _ => (String::new(), line),
    };
    let ends_word = |c: char| !c.is_ascii_alphanumeric();
    for piece in code.trim_start().split_inclusive(ends_word) {
        let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
        resolved.extend([&renamed(word), end]);
    }
    resolved
}
