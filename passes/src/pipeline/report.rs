//! What all the passes did to one function.

use crate::pass::{Interests, Origins, Outcome, PassRun, Remark};

/// The account of one function's trip through the pipeline.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(super) runs: Vec<PassRun>,
    /// The late passes' runs on fast copies that have left the function, until it has its own.
    pub(super) parts: Vec<PassRun>,
    pub(super) origins: Origins,
    pub(super) interests: Interests,
    /// What the early passes left of the function's budget, if it has been worked out.
    pub(crate) steps_left: Option<usize>,
}

impl Report {
    /// Adds the runs of the late passes, each with those on the function's parts.
    pub(super) fn add_late(&mut self, runs: Vec<PassRun>) {
        for mut run in runs {
            let pass = run.pass;
            for part in self.parts.extract_if(.., |part| part.pass == pass) {
                run.time += part.time;
                run.work += part.work;
                if part.outcome == Outcome::Changed {
                    run.outcome = Outcome::Changed;
                }
                for (stat, amount) in part.stats {
                    *run.stats.entry(stat).or_default() += amount;
                }
                run.text = (run.text).map(|text| text + &part.text.unwrap_or_default());
            }
            self.runs.push(run);
        }
    }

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
