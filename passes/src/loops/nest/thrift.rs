//! Shrinks a kernel that its function's budget would not pay for.
//!
//! Most of a kernel's code is further versions of its innermost loops. Each [`Saving`] drops some, and
//! leaves those that it keeps to run more iterations. So the order stays legal, and needs no new search.

use crate::loops::kernel::{Code, CodeLoop, Lanes, written_size};

/// The most steps that a kernel's code is found to cost: for its tests, and for each term that is written.
const STEPS_OF_TESTS: usize = 100_000;
const STEPS_PER_TERM: usize = 800;

/// The first costs the least speed.
const SAVINGS: [Saving; 3] = [Saving::PlainRest, Saving::Unpacked, Saving::Unjammed];

#[derive(Clone, Copy)]
enum Saving {
    /// The iterations that a loop's lanes leave over get no lanes at all.
    PlainRest,
    Unpacked,
    /// Vector loops are not jammed.
    Unjammed,
}

/// Makes savings until the code of `body` should cost no more than `steps`, or none is left.
pub(super) fn fit(body: &mut [Code], steps: usize) {
    for saving in SAVINGS {
        let terms = written_size(body).saturating_mul(STEPS_PER_TERM);
        if terms.saturating_add(STEPS_OF_TESTS) > steps {
            saving.make(body, false);
        }
    }
}

/// Makes an arbitrary set of savings, so that tests reach them all.
pub(super) fn stress(body: &mut [Code]) {
    let size = written_size(body);
    for (saving, period) in SAVINGS.into_iter().zip([3, 7, 5]) {
        if size.is_multiple_of(period) {
            saving.make(body, false);
        }
    }
}

impl Saving {
    fn make(self, body: &mut [Code], is_in_vectors: bool) {
        for code in body {
            match code {
                Code::If(_, body) => self.make(body, is_in_vectors),
                Code::Loop(lp) => self.make_in(lp, is_in_vectors),
                Code::Block(block) => {
                    self.make(&mut block.rest, is_in_vectors);
                    (block.kernels.iter_mut()).for_each(|own| self.make_in(&mut own.1, false));
                }
                Code::Assign(..) | Code::Innermost(_) => {}
            }
        }
    }

    fn make_in(self, lp: &mut CodeLoop, is_in_vectors: bool) {
        let has_vectors = || is_in_vectors || lp.has_loop(&|own| own.lanes.is_vector());
        match self {
            Self::PlainRest => lp.has_plain_rest = lp.lanes.iterations() > 1,
            Self::Unpacked => (lp.packing, lp.packed) = (None, Vec::new()),
            Self::Unjammed if matches!(lp.lanes, Lanes::Jammed(_)) && has_vectors() => {
                (lp.lanes, lp.has_plain_rest) = (Lanes::One, false);
            }
            Self::Unjammed => {}
        }
        self.make(&mut lp.body, is_in_vectors || lp.lanes.is_vector());
    }
}
