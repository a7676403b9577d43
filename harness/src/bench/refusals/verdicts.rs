//! What the loop passes said of the loop around each place of a module.

use super::loops::Loops;
use flyjib::{Remark, RemarkKind};
use std::collections::BTreeMap;

const LOOP_PASSES: [&str; 2] = ["loop-nest", "vectorize"];

/// Why the code at some place is as fast as it is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Verdict {
    /// The offset of the innermost loop around it.
    pub start: Option<u32>,
    /// The same words for all the loops that share a fate.
    pub kind: String,
    /// With all that was said of this loop.
    pub remark: String,
}

impl Verdict {
    pub fn without_remark(start: Option<u32>, kind: &str) -> Self {
        Self {
            start,
            kind: kind.to_owned(),
            remark: kind.to_owned(),
        }
    }
}

pub(super) struct Verdicts {
    loops: Loops,
    /// By the start of the loop, in the order of the passes.
    remarks: BTreeMap<u32, Vec<Remark>>,
}

impl Verdicts {
    pub fn new(loops: Loops, all: Vec<Remark>) -> Self {
        let mut remarks = BTreeMap::<_, Vec<_>>::new();
        let is_placed = |it: &Remark| LOOP_PASSES.contains(&it.pass) && !it.srcloc.is_default();
        for remark in all.into_iter().filter(is_placed) {
            if let Some(start) = loops.around(remark.srcloc.bits()).next() {
                remarks.entry(start).or_default().push(remark);
            }
        }
        Self { loops, remarks }
    }

    pub fn at(&self, offset: u32) -> Verdict {
        let Some(start) = self.loops.around(offset).next() else {
            return Verdict::without_remark(None, "in no loop");
        };
        let on = |start| self.remarks.get(&start).map_or(&[][..], Vec::as_slice);
        let copies = |start| on(start).iter().filter(|it| it.kind == RemarkKind::Applied);
        let verdict = |kind: &str, remark| Verdict {
            start: Some(start),
            kind: kind.to_owned(),
            remark,
        };
        // All of a fast copy has the location of its loop's header, as its remark has.
        if let Some(copy) = copies(start).find(|copy| copy.srcloc.bits() == offset) {
            return verdict("in a fast copy", format!("{}: {copy}", copy.pass));
        }
        if let Some(copy) = self.loops.around(offset).flat_map(copies).next() {
            let remark = format!("the original runs, despite {}: {copy}", copy.pass);
            return verdict("in the original of a loop that has a fast copy", remark);
        }
        let own = on(start);
        let Some(last) = own.last() else {
            return Verdict::without_remark(Some(start), "in a loop with no remark");
        };
        let mut remarks = Vec::from_iter(own.iter().map(|it| format!("{}: {it}", it.pass)));
        // An outer loop may be the one to vectorize.
        let around = self.loops.around(offset).skip(1).flat_map(on).next();
        remarks.extend(around.map(|it| format!("around it, {}: {}", it.pass, gist(it))));
        let kind = format!("{}: {}", last.pass, generalized(&gist(last)));
        verdict(&kind, remarks.join("; "))
    }
}

/// A remark without its details in parentheses.
fn gist(remark: &Remark) -> String {
    let mut message = format!("{remark:#}");
    message.truncate(message.find(" (").unwrap_or(message.len()));
    message
}

/// A message with `N` for the numbers of things.
fn generalized(message: &str) -> String {
    let general = |piece: &str| {
        let word = piece.trim_end_matches(|letter: char| !letter.is_alphanumeric());
        let stem = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
        match stem != word && ["", "v", "block", "inst"].contains(&stem) {
            true => format!("{stem}N{}", &piece[word.len()..]),
            false => piece.to_owned(),
        }
    };
    String::from_iter(message.split_inclusive(' ').map(general))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_go_and_types_stay() {
        assert_eq!(
            generalized("v12, an i64 in block3, costs 26"),
            "vN, an i64 in blockN, costs N"
        );
    }
}
