//! Finds a loop's induction variables and its count.

use super::Lifter;
use super::integers::{Integer, REACH, is_less};
use crate::analysis::sets::Poly;
use crate::ir::flow::Edge;
use crate::loops::Refusal;
use crate::loops::nest::bounds::MAX_COUNT;
use crate::loops::nest::guard::Guard;
use crate::loops::nest::logic::{MAX_LEVELS, counter, level};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Value};
use rustc_hash::FxHashMap;

/// The most parameters that get an unknown in a trial. They borrow the variables of generated
/// loops, which do not exist yet.
const MAX_NAMES: usize = 6;
const MAX_PARAMS: usize = MAX_LEVELS - MAX_NAMES;

/// The state of a trial lifting, which finds the steps of parameters that are known only once their
/// loop's body has been lifted.
#[derive(Default)]
pub(super) struct InductionTrial {
    /// Whether some integer with a known start had no known step.
    pub has_candidates: bool,
    /// Whether the trial is running. In it, each such parameter is an unknown and what is built is
    /// discarded.
    pub is_running: bool,
    names: Vec<Value>,
    steps: FxHashMap<Value, Poly>,
}

impl Lifter<'_> {
    /// The closed form of `param` if a trial found its step, or its unknown in the trial.
    fn by_trial(&mut self, param: Value, start: &Integer) -> Option<Integer> {
        self.trial.has_candidates = true;
        let poly = match self.trial.steps.get(&param) {
            _ if self.trial.is_running && self.trial.names.len() < MAX_NAMES => {
                self.trial.names.push(param);
                level(MAX_LEVELS - self.trial.names.len()).into()
            }
            step => &start.poly + &(step? * &counter(self.extents.len()).into()),
        };
        Some(Integer::new(poly, &[start]))
    }

    /// In a trial, records the step of each unknown parameter. Afterwards, checks that it does take
    /// that step.
    pub(super) fn confirm_steps(&mut self, header: Block, back_edge: Edge) -> Result<(), Refusal> {
        let iteration = counter(self.extents.len() - 1);
        for (at, &param) in self.func.dfg.block_params(header).iter().enumerate() {
            let current = self
                .trial
                .names
                .contains(&param)
                .then(|| self.integers[&param].clone());
            let Some(current) = current.flatten() else {
                continue;
            };
            let next = self
                .argument(back_edge, at)
                .and_then(|next| self.integer_at(header, next, REACH));
            let step = next.as_ref().map(|next| &next.poly - &current.poly);
            if self.trial.is_running {
                let step = step.filter(|step| self.logic.is_fixed(step) && step.degree() < 4);
                self.trial.steps.extend(step.map(|step| (param, step)));
            } else {
                let bits = self.func.dfg.value_type(param).bits();
                let error = step.map(|step| (step - &current.poly.per(iteration)).modulo(bits));
                let next = next.filter(|_| error.is_some_and(|error| error.is_zero()));
                self.require_all(&next.ok_or(Refusal::Recurrence(Some(param)))?.conditions)?;
            }
        }
        Ok(())
    }

    /// Gives each parameter that steps evenly its closed form. Returns the positions of the others.
    pub(super) fn find_inductions(
        &mut self,
        header: Block,
        ways: &[(Edge, Guard)],
        back_edge: Edge,
    ) -> Vec<usize> {
        let (params, iteration) = (
            self.func.dfg.block_params(header),
            counter(self.extents.len()),
        );
        let starts: Vec<_> = (0..params.len())
            .map(|at| self.merge_integers(header, at, ways))
            .collect();

        // Each parameter stands for itself, under a name that is not in use yet.
        let before = self.integers.clone();
        for (at, &param) in params.iter().enumerate() {
            let name =
                (at < MAX_PARAMS && starts[at].is_some()).then(|| Poly::from(level(at)).into());
            self.integers.insert(param, name);
        }
        let mut next = |at: usize| {
            starts[at].as_ref().filter(|_| at < MAX_PARAMS)?;
            self.integer_at(header, self.argument(back_edge, at)?, REACH)
        };
        let nexts: Vec<_> = (0..params.len()).map(&mut next).collect();
        self.integers = before;

        let names = || (0..params.len().min(MAX_PARAMS)).map(level);
        let is_invariant = |poly: &Poly| !names().any(|name| self.logic.depends_on(poly, name));
        let mut solved: Vec<Option<Integer>> = vec![None; params.len()];
        // A second sweep finds the parameters that lag one iteration behind another.
        for at in (0..params.len()).chain(0..params.len()) {
            let (Some(start), Some(next), None) = (&starts[at], &nexts[at], &solved[at]) else {
                continue;
            };
            let mut step = &next.poly - &level(at).into();
            let mut conditions = [&start.conditions[..], &next.conditions].concat();
            if let Some(leader) =
                names().position(|name| is_invariant(&(&next.poly - &name.into())))
                && let Some(known) = &solved[leader]
            {
                let second = next
                    .poly
                    .replace(level(leader), &known.poly.replace(iteration, &0.into()));
                conditions.extend(known.conditions.iter().cloned());
                if &second - &start.poly == known.poly.per(iteration) {
                    step = known.poly.per(iteration);
                }
            }
            if is_invariant(&step) && step.degree() < 4 && conditions.iter().all(is_invariant) {
                let poly = &start.poly + &(&step * &iteration.into());
                solved[at] = Some(Integer {
                    conditions,
                    ..poly.into()
                });
            }
        }
        for (at, start) in starts.iter().enumerate() {
            if let (Some(start), None) = (start, &solved[at]) {
                solved[at] = self.by_trial(params[at], start);
            }
        }
        let carried = (0..params.len())
            .filter(|&at| solved[at].is_none() && !self.bookkeeping.has_value(params[at]))
            .collect();
        self.integers.extend(params.iter().copied().zip(solved));
        carried
    }

    /// The counter in the iteration that takes `exit`, and what must hold in each iteration for that.
    pub(super) fn last_iteration(&mut self, exit: Edge) -> Result<(Poly, Vec<Poly>), Refusal> {
        let depth = self.extents.len();
        let iteration = counter(depth);
        let before = self.integers.clone();
        let comparison = self.comparison(exit.source, self.func.dfg.inst_args(exit.inst)[0], REACH);
        // That looked ahead to values of which more will be known later, so its results are not
        // kept.
        self.integers = before;
        let (cc, [a, b]) = comparison.ok_or(Refusal::Uncounted)?;
        let stay = if exit.index == 0 { cc.complement() } else { cc };

        let mut gap = if is_less(stay) {
            &b.poly - &a.poly
        } else {
            &a.poly - &b.poly
        };
        let mut step = gap
            .per(iteration)
            .as_constant()
            .filter(|&step| step != 0 && step.unsigned_abs() < 1 << 30);
        if let (IntCC::NotEqual, Some(up @ 1..)) = (stay, step) {
            (gap, step) = (-gap, Some(-up));
        }
        let closing = -step.filter(|&step| step < 0).ok_or(Refusal::Uncounted)?;
        let first = gap.replace(iteration, &0.into());
        if stay == IntCC::Equal
            || self.logic.hides(&gap, iteration)
            || !self.logic.is_affine(&first)
        {
            return Err(Refusal::Uncounted);
        }
        // The loop runs while the gap is positive for a strict comparison, and else while it is not
        // negative.
        let slack = match stay {
            IntCC::NotEqual => 0,
            _ => closing - i64::from(stay.without_equal() == stay),
        };
        let last = self.logic.floor(&(&first + slack), closing);
        let last = last.filter(|last| last.largest_factor() < 1 << 12 && last.degree() <= 3);
        let last = last.ok_or(Refusal::Uncounted)?;
        self.logic.mark_count(&last);

        let mut once = vec![last.clone(), -&last + (MAX_COUNT - 2)];
        if stay == IntCC::NotEqual {
            // The counter must not step over its bound.
            once.push(&last * closing - &first);
        }
        let conditions = [a.conditions, b.conditions].concat();
        // The last iteration may do no work, and so lie outside the loop's count.
        for condition in &conditions {
            once.push(
                self.in_iteration(condition, depth, &last)
                    .ok_or(Refusal::Uncounted)?,
            );
        }
        self.require_all(&once)?;
        Ok((last, conditions))
    }
}
