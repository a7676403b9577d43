//! Runs the statements of one iteration side by side, where the iterations cannot be.
//!
//! ```text
//! for i by 4:                                   for i by 4:
//!     s0 += a[i] * b[i]; ...            =>          s += a[i..i + 4] * b[i..i + 4]
//!     s3 += a[i + 3] * b[i + 3]
//! ```
//!
//! A group is then one iteration, which loads first and stores afterwards. So any recurrence, any
//! pitch and any count will do, and what fits no [pack](super::packs) stays scalar.

mod body;
mod seeds;

use super::entry::{self, Bounds};
use super::forwarding;
use crate::analysis::expr::Graph;
use crate::analysis::machine::Machine;
use crate::loops::Refusal;
use crate::loops::analysis::{Group, Spaces};
use crate::loops::cost::superword::{FRESH_STORES, MARGIN};
use crate::loops::cost::{self, ENTERING};
use crate::loops::kernel::{InLanes, Innermost};
use seeds::Seeds;

impl Innermost {
    /// Chooses lanes for a loop that was described for [`Group::Statements`].
    pub(super) fn choose_packs(
        &mut self,
        g: &mut Graph,
        spaces: &Spaces,
        target: Machine,
    ) -> Result<(), Refusal> {
        let (effects, streams) = (&self.body.effects, &self.streams);
        if effects.accesses.iter().any(|own| {
            own.is_store && !g.is_invariant(own.cell.address) && !self.body.always_stores(own.cell)
        }) {
            return Err(Refusal::NoPacks);
        }
        // A loop that leaves early may do so at once, and then pays for the tests alone.
        let leaves_early = (effects.exits.iter()).any(|own| {
            !own.is_rare && g.inputs(own.stay).stream && own.position < effects.accesses.len()
        });
        if leaves_early {
            return Err(Refusal::NoPacks);
        }
        let seeds = Seeds::of(g, streams, &self.iteration).ok_or(Refusal::NoPacks)?;
        let widths = seeds.widths(g, streams, &self.iteration);
        widths.first().ok_or(Refusal::NoPacks)?;
        let (trial, iterations) = entry::tests(g, (self, spaces, Bounds::Tested), 1, 1, &[])?;

        let (parts, mut refusal) = ((&self.iteration, streams, spaces), Refusal::NoPacks);
        let attempt = |width| {
            let (body, iteration, shape) = body::of(g, parts, width, target)?;
            let costs = cost::superword::costs(g, &body, &self.iteration, effects.weight)?;
            Ok((costs, body, iteration, shape))
        };
        let found = widths.into_iter().map(attempt);
        let found = found.filter_map(|own| own.map_err(|why| refusal = why).ok());
        let best = found.min_by(|a, b| a.0.0.total_cmp(&b.0.0));
        let ((own, original), body, iteration, shape) = best.ok_or(refusal)?;
        let saving = original - own;

        let count = g.as_const(iterations);
        let testing = g.reachable(trial.iter().copied()).len() as u32 * 2 / 3;
        let entering = testing + body.setup + count.map_or(ENTERING, |_| 0) + FRESH_STORES;
        let earning = (MARGIN * f64::from(entering) / saving).ceil() as u64;
        let min_iterations = earning
            .max(self.paying_iterations(g, (&body, 1), &trial)?)
            .max(1);
        if min_iterations > self.count.likely_most {
            return Err(Refusal::TooShort {
                needed: min_iterations,
            });
        }
        let stalls = forwarding::stalls(&body, streams, 1, effects.weight.least)?;
        let (tests, iterations) = entry::tests(
            g,
            (self, spaces, Bounds::Tested),
            1,
            min_iterations,
            &stalls,
        )?;
        self.iteration = iteration;
        self.lanes = Some(InLanes {
            group: Group::Statements,
            shape,
            tests,
            iterations,
            min_iterations,
            gain: original / own,
            may_stall: !stalls.is_empty(),
            bodies: vec![body],
        });
        Ok(())
    }
}
