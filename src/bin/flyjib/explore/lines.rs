//! CLIF as the page shows it: without padding and without aliases. Most passes resolve those, which
//! would bury their real changes.

use std::collections::HashMap;

/// The lines of a printed function that say something.
pub fn of(text: &str) -> Vec<String> {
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
    let preamble = preamble.iter().map(|&line| line.to_owned());
    let body = body.iter().map(|line| resolve(line, &originals));
    preamble.chain(body).collect()
}

/// `line` with its aliases resolved, and without the padding after a source location.
fn resolve(line: &str, originals: &HashMap<&str, &str>) -> String {
    let (mut resolved, code) = match line.split_once(' ') {
        Some((srcloc, code)) if srcloc.starts_with('@') => (format!("{srcloc} "), code),
        _ => (String::new(), line),
    };
    let ends_word = |c: char| !c.is_ascii_alphanumeric();
    for piece in code.trim_start().split_inclusive(ends_word) {
        let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
        resolved.extend([originals.get(word).unwrap_or(&word), end]);
    }
    resolved
}
