//! The difference between two versions of a function's text.
//!
//! Blocks are paired by name first, and then the lines within each pair. That keeps the cost low, and
//! never takes a line of one block for the like line of another.

use serde::Serialize;
use similar::{Algorithm, DiffOp};
use std::collections::HashSet;
use std::ops::Range;

/// Pairing takes time quadratic in the items that moved, so it takes this many at once.
const WINDOW: usize = 4000;

/// Keeps some lines of the old text, drops some, and adds these.
#[derive(Serialize)]
pub struct Edit(usize, usize, Vec<String>);

/// The edits that make `new` of `old`.
pub fn between(old: &[String], new: &[String]) -> Vec<Edit> {
    let ((old_names, old_blocks), (new_names, new_blocks)) = (blocks(old), blocks(new));
    let block_pairs = pairs(&old_names, &new_names).into_iter();
    let line_pairs = block_pairs.flat_map(|(from, to)| {
        let (from, to) = (old_blocks[from].clone(), new_blocks[to].clone());
        let lines = pairs(&old[from.clone()], &new[to.clone()]).into_iter();
        lines.map(move |(a, b)| (from.start + a, to.start + b))
    });

    let (mut edits, mut kept) = (Vec::new(), 0);
    let (mut old_next, mut new_next) = (0, 0);
    for (from, to) in line_pairs {
        if (from, to) != (old_next, new_next) {
            edits.push(Edit(kept, from - old_next, new[new_next..to].to_vec()));
            kept = 0;
        }
        (kept, old_next, new_next) = (kept + 1, from + 1, to + 1);
    }
    edits.push(Edit(kept, old.len() - old_next, new[new_next..].to_vec()));
    edits
}

/// The name and the lines of each block. The preamble and the closing brace count as blocks.
fn blocks(lines: &[String]) -> (Vec<&str>, Vec<Range<usize>>) {
    let (mut names, mut ranges) = (Vec::new(), Vec::<Range<usize>>::new());
    for (index, line) in lines.iter().enumerate() {
        match ranges.last_mut() {
            Some(range) if !line.starts_with("block") && line != "}" => range.end += 1,
            _ => {
                names.push(line.split([' ', '(', ':']).next().unwrap_or(line));
                ranges.push(index..index + 1);
            }
        }
    }
    (names, ranges)
}

/// The positions of equal items, rising on both sides.
fn pairs(old: &[impl AsRef<str>], new: &[impl AsRef<str>]) -> Vec<(usize, usize)> {
    let ((old_places, old), (new_places, new)) = (shared(old, new), shared(new, old));
    let mut pairs = Vec::new();
    for (window, (old, new)) in old.chunks(WINDOW).zip(new.chunks(WINDOW)).enumerate() {
        let start = window * WINDOW;
        for op in similar::capture_diff_slices(Algorithm::Myers, old, new) {
            if let DiffOp::Equal { .. } = op {
                let places = op.old_range().zip(op.new_range());
                pairs.extend(places.map(|(a, b)| (old_places[start + a], new_places[start + b])));
            }
        }
    }
    pairs
}

/// The items that `others` holds too, and their positions. The rest cannot be paired.
fn shared<'a>(
    items: &'a [impl AsRef<str>],
    others: &[impl AsRef<str>],
) -> (Vec<usize>, Vec<&'a str>) {
    let others: HashSet<&str> = others.iter().map(AsRef::as_ref).collect();
    let items = items.iter().map(AsRef::as_ref).enumerate();
    items.filter(|(_, item)| others.contains(item)).unzip()
}
