//! Counts of what some cases reached. A generator that never reaches a pass proves nothing.

use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// The counts of one case, or the sums of many.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Cases that were tried.
    pub cases: u64,
    /// Inputs on which both builds ran.
    pub runs: u64,
    /// Inputs with no one right outcome, such as those that expose a NaN's payload.
    pub set_aside: u64,
    /// Yields for fuel at which the builds were compared.
    pub yields: u64,
    /// Epoch polls at which they were.
    pub polls: u64,
    /// By the pass's name.
    pub passes: BTreeMap<String, PassTally>,
}

/// What one pass did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PassTally {
    /// Cases in which it was on.
    pub enabled: u64,
    /// Cases in which it changed a function.
    pub fired: u64,
    /// Cases in which it made a fast copy of a loop.
    pub versioned: u64,
    /// Cases in which a fast copy ran.
    pub fast_cases: u64,
    /// Inputs on which a fast copy ran.
    pub fast_runs: u64,
    /// The totals of its own counters.
    pub stats: BTreeMap<String, u64>,
    /// How often it gave each reason for declining.
    pub refusals: BTreeMap<String, u64>,
}

impl Tally {
    /// Counts one run of a single case, which entered the fast copies of these passes.
    pub(super) fn note_run(&mut self, entered: impl Iterator<Item = &'static str>) {
        self.runs += 1;
        for pass in entered {
            let tally = self.passes.entry(pass.to_owned()).or_default();
            tally.fast_cases = 1;
            tally.fast_runs += 1;
        }
    }

    /// Adds the counts of one more case.
    pub(super) fn add_case(&mut self, case: Self) {
        self.cases += 1;
        self.runs += case.runs;
        self.set_aside += case.set_aside;
        self.yields += case.yields;
        self.polls += case.polls;
        for (name, more) in case.passes {
            let sum = self.passes.entry(name).or_default();
            sum.enabled += more.enabled;
            sum.fired += more.fired;
            sum.versioned += more.versioned;
            sum.fast_cases += more.fast_cases;
            sum.fast_runs += more.fast_runs;
            for (sums, counts) in [
                (&mut sum.stats, more.stats),
                (&mut sum.refusals, more.refusals),
            ] {
                for (name, count) in counts {
                    *sums.entry(name).or_default() += count;
                }
            }
        }
    }

    /// Prints the counts, with the `refusals` most frequent refusals of each pass.
    pub(super) fn print(
        &self,
        out: &mut impl Write,
        title: &str,
        refusals: usize,
    ) -> io::Result<()> {
        let Self {
            cases,
            runs,
            set_aside,
            ..
        } = self;
        writeln!(
            out,
            "{title}: {cases} cases, {runs} runs, {set_aside} inputs set aside"
        )?;
        if self.yields + self.polls > 0 {
            let (yields, polls) = (self.yields, self.polls);
            writeln!(out, "  compared at {yields} yields and {polls} epoch polls")?;
        }
        for (name, pass) in &self.passes {
            write!(
                out,
                "  {name}: fired in {} cases",
                share(pass.fired, pass.enabled)
            )?;
            if pass.versioned > 0 {
                let cases = share(pass.fast_cases, pass.versioned);
                write!(
                    out,
                    "; a fast copy ran in {cases}, on {} inputs",
                    pass.fast_runs
                )?;
            }
            writeln!(out)?;
            for (counter, total) in &pass.stats {
                writeln!(out, "    {total:>8}  {counter}")?;
            }
            let mut reasons: Vec<_> = pass.refusals.iter().collect();
            reasons.sort_by_key(|&(_, &count)| Reverse(count));
            for (reason, count) in reasons.into_iter().take(refusals) {
                writeln!(out, "    {count:>8}  declined: {reason}")?;
            }
        }
        Ok(())
    }
}

fn share(part: u64, whole: u64) -> String {
    format!("{part} of {whole} ({}%)", 100 * part / whole.max(1))
}
