//! Which passes run, and what they report.

use super::Error;
use super::table::{PassSet, Stage};
use crate::pass::{Interest, Limits};

/// Settings of an optimizer. The default runs the standard passes.
///
/// A [required](crate::pipeline::PassInfo::is_required) pass runs on any function that needs it, whatever is chosen.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Options {
    pub(super) passes: PassSet,
    pub(super) print_after: PassSet,
    pub(super) verify_each: bool,
    pub(super) limits: Limits,
    bisect_limit: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            passes: PassSet::defaults(),
            print_after: PassSet::default(),
            verify_each: false,
            limits: Limits {
                sroa_pieces: 100,
                hub_flags: 32,
                poll_work: 1 << 19,
            },
            bisect_limit: None,
        }
    }
}

impl Options {
    /// Runs just these passes, in the pipeline's order.
    pub fn only<S: AsRef<str>>(
        mut self,
        names: impl IntoIterator<Item = S>,
    ) -> Result<Self, Error> {
        self.passes = PassSet::default();
        for name in names {
            self.passes = self.passes.with(PassSet::named(name.as_ref())?);
        }
        Ok(self)
    }

    /// Chooses no pass at all.
    pub fn no_passes(mut self) -> Self {
        self.passes = PassSet::default();
        self
    }

    /// Leaves one pass out.
    pub fn skip(mut self, name: &str) -> Result<Self, Error> {
        self.passes = self.passes.without(PassSet::named(name)?);
        Ok(self)
    }

    /// Keeps the function's text after this pass, in [`PassRun::text`](crate::pass::PassRun::text).
    pub fn print_after(mut self, name: &str) -> Result<Self, Error> {
        self.print_after = self.print_after.with(PassSet::named(name)?);
        Ok(self)
    }

    /// Runs Cranelift's verifier after each pass that changes a function.
    pub fn verify_each(mut self, enable: bool) -> Self {
        self.verify_each = enable;
        self
    }

    /// Leaves a stack slot in memory if `sroa` would make more than `limit` values of it. The
    /// default is 100, and 0 is no limit.
    pub fn sroa_piece_limit(mut self, limit: usize) -> Self {
        self.limits.sroa_pieces = limit;
        self
    }

    /// Skips every step after the first `limit`. A step is one pass on one function, counted over
    /// the life of an optimizer.
    pub fn bisect_limit(mut self, limit: Option<u64>) -> Self {
        self.bisect_limit = limit;
        self
    }

    /// The limit that [`bisect_limit`](Self::bisect_limit) set.
    #[doc(hidden)]
    pub fn get_bisect_limit(&self) -> Option<u64> {
        self.bisect_limit
    }

    /// The most targets among which a hub of `unify-loop-exits` or `make-reducible` chooses by
    /// flags. One with more takes an index. The default is 32.
    pub fn hub_flag_limit(mut self, limit: u32) -> Self {
        self.limits.hub_flags = limit;
        self
    }

    /// How much a fast copy may do between two polls for an epoch, in about instructions of the
    /// original. The default of 524,288 keeps polls about half a millisecond apart. A lower limit
    /// costs speed, above all in nests.
    pub fn poll_work_limit(mut self, limit: u32) -> Self {
        self.limits.poll_work = limit.into();
        self
    }

    /// The names of the passes that are chosen, in order.
    pub fn enabled_passes(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.passes.iter().map(|row| row.pass.name)
    }

    /// Whether any of those passes runs after Cranelift's optimizer.
    pub fn has_late_passes(&self) -> bool {
        self.passes.at(Stage::Late).next().is_some()
    }

    /// The functions that each of those passes could change.
    #[doc(hidden)]
    pub fn interests(&self) -> impl Iterator<Item = Interest> + use<> {
        self.passes.iter().map(|row| row.pass.interest)
    }
}
