//! The loop optimizer. It gives a loop or a nest a *fast copy*, which is loop versioning: a test
//! before the loop picks the rewritten version where it is safe and pays, and the original otherwise.
//!
//! ```text
//! CLIF ─ lift ─→ kernel ─ reschedule ─→ kernel ─ choose lanes ─→ kernel ─ emit ─→ CLIF
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | [`form`] | gives loops preheaders, dedicated exits and closed values |
//! | [`analysis`] | describes one iteration of an innermost loop; memories, entry tests and rerolling |
//! | [`kernel`] | the IR of a fast copy, and its text |
//! | [`nest`] | lifts and reschedules nests; the pass `loop-nest` |
//! | [`vectorize`] | chooses lanes, for nests too; the passes `vectorize` and `superword` |
//! | [`cost`] | what instructions and loops cost |
//! | [`emit`] | writes the test and the fast copy beside the original |

pub(crate) mod form;
pub(crate) mod nest;
pub(crate) mod vectorize;

mod analysis;
mod cost;
mod emit;
mod kernel;
mod refusal;
mod verdict;

use refusal::Refusal;
