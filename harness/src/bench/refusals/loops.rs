//! The loops of a Wasm binary, by the offsets that they span.

use anyhow::Result;
use std::ops::Range;
use wasmparser::{Operator, Parser, Payload};

/// Each range starts at a `loop` and stops at its `end`. They are in the order of their starts.
pub(super) struct Loops {
    ranges: Vec<Range<u32>>,
    /// Whether a header begins with a poll, which has the offset of the `loop` itself. Otherwise
    /// only the jump into the loop has that offset.
    has_polls: bool,
}

impl Loops {
    pub fn of(wasm: &[u8], has_polls: bool) -> Result<Self> {
        let mut ranges = Vec::new();
        for payload in Parser::new(0).parse_all(wasm) {
            let Payload::CodeSectionEntry(body) = payload? else {
                continue;
            };
            // For each open construct, its start if it is a loop.
            let mut open = Vec::new();
            for operator in body.get_operators_reader()?.into_iter_with_offsets() {
                let (operator, offset) = operator?;
                match operator {
                    Operator::Loop { .. } => open.push(Some(offset as u32)),
                    Operator::Block { .. } | Operator::If { .. } | Operator::TryTable { .. } => {
                        open.push(None);
                    }
                    Operator::End => {
                        ranges.extend(open.pop().flatten().map(|start| start..offset as u32));
                    }
                    _ => {}
                }
            }
        }
        ranges.sort_by_key(|range| range.start);
        Ok(Self { ranges, has_polls })
    }

    /// The starts of the loops around `offset`, from the innermost on.
    pub fn around(&self, offset: u32) -> impl Iterator<Item = u32> {
        let limit = offset + u32::from(self.has_polls);
        let earlier = &self.ranges[..self.ranges.partition_point(|range| range.start < limit)];
        let around = earlier.iter().rev().filter(move |range| offset < range.end);
        around.map(|range| range.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_lies_in_the_loops_that_are_still_open() {
        let wasm = wat::parse_str("(module (func (loop (loop nop) (block nop)) nop))").unwrap();
        let loops = Loops::of(&wasm, false).unwrap();
        let [outer, inner] = [0, 1].map(|index| loops.ranges[index].start);
        let around = |offset| Vec::from_iter(loops.around(offset));
        assert_eq!(around(inner + 2), [inner, outer]);
        assert_eq!(around(inner), [outer]);
        assert_eq!(around(inner + 6), [outer]);
        assert!(around(inner + 9).is_empty());
        let polled = Loops::of(&wasm, true).unwrap();
        assert_eq!(polled.around(inner).next(), Some(inner));
    }
}
