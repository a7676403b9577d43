//! Times one generated case, briefly or at length, and shrinks one that loses.

use super::processor::Instructions;
use crate::bench::case::{Job, Workload};
use crate::bench::compare;
use crate::bench::engines::Engines;
use crate::bench::fast_share::{self, Share};
use crate::bench::kernels::Runner;
use crate::bench::sampling::{Effort, geometric_mean};
use crate::bench::settings::Setting;
use crate::fuzz::Timed;
use anyhow::Result;
use std::time::Duration;

/// A generated module knows its sizes, and ignores this one.
const SIZE: u32 = 0;
const WORKLOAD: Workload = Workload::Kernel {
    size: SIZE,
    sample: Duration::from_micros(400),
};
const TURNS: Effort = Effort::Exactly(5);
/// Together these move a loop across a whole cache line.
const PLACEMENTS: usize = 8;
/// A speed-up that is below this after those placements gets three times as many.
const DOUBTFUL: f64 = 0.97;

pub struct Meter {
    pub engines: Engines,
    pub setting: Option<Setting>,
    pub instructions: Option<Instructions>,
}

/// A case's figures over all placements.
pub struct Figures {
    /// The geometric mean.
    pub speedup: f64,
    pub worst: f64,
    pub best: f64,
    /// Of one call.
    pub stock_seconds: f64,
}

impl Meter {
    fn module(&self, case: &Timed, placement: usize) -> Result<Vec<u8>> {
        let wasm = wat::parse_str(case.module(placement))?;
        Ok(match self.setting {
            Some(setting) => setting.adapt(&wasm)?.into_owned(),
            None => wasm,
        })
    }

    /// The speed-up in one placement, which may be lucky.
    pub fn briefly(&self, case: &Timed) -> Result<f64> {
        let (ratio, _) = compare::speedup(&self.module(case, 0)?, &WORKLOAD, &self.engines, TURNS)?;
        Ok(ratio.median)
    }

    pub fn at_length(&self, case: &Timed) -> Result<Figures> {
        let mean = |ratios: &[f64]| geometric_mean(ratios.iter().copied().map(Some)).unwrap_or(1.0);
        let (mut ratios, mut seconds) = (Vec::new(), 0.0);
        for placement in 1..=3 * PLACEMENTS {
            let wasm = self.module(case, placement)?;
            let (ratio, stock) = compare::speedup(&wasm, &WORKLOAD, &self.engines, TURNS)?;
            ratios.push(ratio.median);
            seconds += stock;
            if placement == PLACEMENTS && mean(&ratios) >= DOUBTFUL {
                break;
            }
        }
        ratios.sort_by(f64::total_cmp);
        Ok(Figures {
            speedup: mean(&ratios),
            worst: ratios[0],
            best: ratios[ratios.len() - 1],
            stock_seconds: seconds / ratios.len() as f64,
        })
    }

    pub fn fast_share(&self, case: &Timed) -> Result<Option<Share>> {
        let (size, rounds) = (SIZE, 1);
        fast_share::measure(
            &self.module(case, 0)?,
            &Job::Kernel { size, rounds },
            &self.engines,
        )
    }

    /// Stock's instructions over Flyjib's, if the processor counts them.
    pub fn instruction_ratio(&self, case: &Timed) -> Result<Option<f64>> {
        const ROUNDS: u32 = 64;
        let Some(counter) = &self.instructions else {
            return Ok(None);
        };
        let wasm = self.module(case, 0)?;
        let count = |artifact| -> Result<f64> {
            let mut runner = Runner::new(&self.engines.load(&artifact)?)?;
            let mut run = |rounds| -> Result<f64> {
                let before = counter.read()?;
                runner.checksum(SIZE, rounds)?;
                Ok((counter.read()? - before) as f64)
            };
            // The first call does what is done only once, and the last only makes and hashes data.
            run(0)?;
            Ok(run(ROUNDS)? - run(0)?)
        };
        let stock = count(self.engines.compile_stock(&wasm)?)?;
        Ok(Some(stock / count(self.engines.compile_flyjib(&wasm)?)?))
    }

    /// Simplifies `case` one knob at a time, for as long as it keeps two thirds of its loss.
    pub fn reduce(&self, mut case: Timed, mut figures: Figures) -> Result<(Timed, Figures)> {
        let limit = 1.0 - (1.0 - figures.speedup) * 2.0 / 3.0;
        // A step that succeeds takes its candidate off the list, and the next one moves up.
        let mut next = 0;
        while let Some(recipe) = case.simpler().get(next) {
            // One knob may rule out the value of another.
            let trial = Timed::new(recipe).ok();
            let measured = trial.as_ref().map(|trial| self.at_length(trial));
            match trial.zip(measured.transpose()?) {
                Some(simpler) if simpler.1.speedup <= limit => (case, figures) = simpler,
                _ => next += 1,
            }
        }
        Ok((case, figures))
    }
}
