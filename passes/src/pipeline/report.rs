//! What all the passes did to one function.

use crate::pass::{Origins, Outcome, PassRun, Remark};

/// The account of one function's trip through the pipeline.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(super) runs: Vec<PassRun>,
    pub(super) origins: Origins,
    /// What the early passes left of the function's budget, if it has been worked out.
    pub(crate) steps_left: Option<usize>,
}

impl Report {
    /// Whether any pass changed the function.
    pub fn changed(&self) -> bool {
        self.runs.iter().any(|run| run.outcome == Outcome::Changed)
    }

    /// Whether `pass` was enabled, and within the bisection limit.
    #[doc(hidden)]
    pub fn has_run(&self, pass: &str) -> bool {
        (self.runs.iter()).any(|run| run.pass == pass && run.outcome != Outcome::Skipped)
    }

    /// One entry for each enabled pass, in order.
    pub fn runs(&self) -> &[PassRun] {
        &self.runs
    }

    /// The remarks of all passes, in order.
    pub fn remarks(&self) -> impl Iterator<Item = &Remark> {
        self.runs.iter().flat_map(|run| &run.remarks)
    }
}
