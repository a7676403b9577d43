//! Unrolls a loop whose variables repeat every few iterations, as do pointers that are swapped.
//!
//! ```text
//! for t < n:                       for t < (n + 1) / 2:
//!     step(b, a)            =>         step(b, a)
//!     swap(a, b)                       if 2t + 1 < n: step(a, b)
//! ```
//!
//! Such a variable is no polynomial in the counter. It is a constant in each copy of the body, which
//! is lifted once for each iteration of the period. The same goes for the counter's lowest bit.

use super::Lifter;
use super::conditions::peel;
use super::integers::{Integer, REACH};
use crate::analysis::sets::Poly;
use crate::ir::flow::{Edge, LoopId};
use crate::ir::insts::{constant, definition, operands};
use crate::loops::Refusal;
use crate::loops::kernel::{Assign, Operand, Place, Term};
use crate::loops::nest::guard::Guard;
use crate::loops::nest::logic::counter;
use crate::loops::nest::tree::{Kind, WITH_PERIOD};
use cranelift_codegen::ir::{Block, Opcode, Value};

/// Two buffers are swapped, and three are rotated.
const LENGTHS: [usize; 2] = [2, 3];
/// A bit that is multiplied by less than this picks an element, not a buffer.
const MIN_BUFFER: i64 = 64;

pub(super) struct Period {
    pub length: i64,
    cycles: Vec<Cycle>,
}

/// A parameter of a loop's header, and its value in each iteration of the period.
struct Cycle {
    position: usize,
    values: Vec<Poly>,
}

impl Period {
    pub fn has(&self, position: usize) -> bool {
        self.cycles.iter().any(|cycle| cycle.position == position)
    }
}

impl Lifter<'_> {
    /// The period of `lp`, which `ways` enter. The parameters at `carried` are no induction variables.
    pub(super) fn find_period(
        &mut self,
        (lp, exit): (LoopId, Edge),
        ways: &[(Edge, Guard)],
        carried: &[usize],
    ) -> Option<Period> {
        let (region, forest) = (self.region, self.region.control.forest);
        // A chunk could start in the middle of a period.
        let is_suited = self.polled.is_none()
            && !self.trial.is_running
            && region.loops().any(|inner| forest.parent(inner) == Some(lp));
        let (header, back_edge) = (
            forest.header(lp),
            region.back_edge(lp).ok().filter(|_| is_suited)?,
        );
        let start = |&position: &usize| {
            let start = self.merge_integers(header, position, ways)?;
            start
                .conditions
                .is_empty()
                .then_some((position, start.poly))
        };
        let starts: Vec<_> = carried.iter().filter_map(start).collect();
        let period = LENGTHS.into_iter().find_map(|length| {
            let cycles = self.cycles((header, back_edge), &starts, length)?;
            let varies = cycles
                .iter()
                .any(|cycle| cycle.values[0] != cycle.values[1]);
            (varies || length == 2 && self.picks_by_parity(lp)).then_some(Period {
                length: length as i64,
                cycles,
            })
        })?;
        let (_, works_after) = self.work_around(lp, exit);
        (!works_after).then_some(period)
    }

    /// The parameters that are back at their `starts` after `length` iterations.
    fn cycles(
        &mut self,
        (header, back_edge): (Block, Edge),
        starts: &[(usize, Poly)],
        length: usize,
    ) -> Option<Vec<Cycle>> {
        let mut starts = starts.to_vec();
        // Each round drops a parameter. The others may have relied on it, so they start again.
        'round: while !starts.is_empty() {
            let first = |(position, start): &(usize, Poly)| Cycle {
                position: *position,
                values: vec![start.clone()],
            };
            let mut cycles: Vec<_> = starts.iter().map(first).collect();
            for step in 0..length {
                let nexts = self.next_values((header, back_edge), &cycles, step)?;
                let fits = |at: usize| match &nexts[at] {
                    Some(next) => step + 1 < length || *next == starts[at].1,
                    None => false,
                };
                if !(0..starts.len()).all(fits) {
                    starts = (0..starts.len())
                        .filter(|&at| fits(at))
                        .map(|at| starts[at].clone())
                        .collect();
                    continue 'round;
                }
                for (cycle, next) in cycles.iter_mut().zip(nexts) {
                    cycle.values.extend(next);
                }
            }
            return Some(cycles);
        }
        Some(Vec::new())
    }

    /// What `back_edge` passes for each of `cycles` in iteration `step`, if they alone decide that.
    fn next_values(
        &mut self,
        (header, back_edge): (Block, Edge),
        cycles: &[Cycle],
        step: usize,
    ) -> Option<Vec<Option<Poly>>> {
        self.logic
            .budget
            .spend(100 + 12 * self.integers.len())
            .ok()?;
        let (known, params) = (self.integers.clone(), self.func.dfg.block_params(header));
        self.integers
            .extend(params.iter().map(|&param| (param, None)));
        self.bind(header, cycles, step);
        let next = |cycle: &Cycle| {
            let next = self.integer_at(header, self.argument(back_edge, cycle.position)?, REACH)?;
            next.conditions.is_empty().then_some(next.poly)
        };
        let nexts = cycles.iter().map(next).collect();
        self.integers = known;
        Some(nexts)
    }

    fn bind(&mut self, header: Block, cycles: &[Cycle], step: usize) {
        for Cycle { position, values } in cycles {
            let param = self.func.dfg.block_params(header)[*position];
            self.integers
                .insert(param, Some(values[step].clone().into()));
        }
    }

    /// Whether `lp` chooses between two buffers by the lowest bit of one of its counters.
    fn picks_by_parity(&self, lp: LoopId) -> bool {
        let (func, forest) = (self.func, self.region.control.forest);
        let counters = func.dfg.block_params(forest.header(lp));
        let is_counter =
            |value: Value| counters.contains(&value) && self.integers[&value].is_some();
        let is_parity = |value: Value| {
            operands(func, peel(func, value).0, Opcode::Band).is_some_and(|[whole, mask]| {
                let source = definition(func, whole).and_then(|own| own.1.first().copied());
                constant::bits(func, mask) == Some(1)
                    && (is_counter(whole) || source.is_some_and(is_counter))
            })
        };
        let is_large =
            |factor, least| constant::signed(func, factor).is_none_or(|own| own >= least);
        let blocks = self.region.blocks.blocks().iter();
        let blocks = blocks.filter(|&&block| forest.innermost(block) == Some(lp));
        let mut insts = blocks.flat_map(|&block| func.layout.block_insts(block));
        insts.any(
            |inst| match (func.dfg.insts[inst].opcode(), func.dfg.inst_args(inst)) {
                (Opcode::Select, &[bit, a, b]) => {
                    is_parity(bit)
                        && [a, b].iter().any(|&arm| {
                            constant::bits(func, arm).is_none_or(|own| own >= MIN_BUFFER)
                        })
                }
                (Opcode::Imul, &[a, b]) => [(a, b), (b, a)]
                    .into_iter()
                    .any(|(bit, factor)| is_parity(bit) && is_large(factor, MIN_BUFFER)),
                (Opcode::Ishl, &[bit, amount]) => {
                    is_parity(bit) && is_large(amount, MIN_BUFFER.ilog2().into())
                }
                _ => false,
            },
        )
    }

    /// Lifts the iterations of one `period` of `lp`. In terms of the original's counter, `last` is the
    /// last iteration, and `checks` must hold in each.
    pub(super) fn lift_period(
        &mut self,
        period: &Period,
        (lp, exit): (LoopId, Edge),
        (last, checks): (&Poly, &[Poly]),
        carried: &[usize],
    ) -> Result<(), Refusal> {
        let (header, depth) = (
            self.region.control.forest.header(lp),
            self.extents.len() - 1,
        );
        for step in 0..period.length {
            let known = self.snapshot()?;
            let iteration = Poly::from(counter(depth)) * period.length + step;
            let in_step = |this: &Self, polys: &[Poly]| {
                let polys = polys
                    .iter()
                    .map(|poly| this.in_iteration(poly, depth, &iteration));
                polys.collect::<Option<Vec<_>>>().ok_or(Refusal::Periodic)
            };
            for &param in self.func.dfg.block_params(header) {
                if let Some(own) = &self.integers[&param] {
                    let poly = self
                        .in_iteration(&own.poly, depth, &iteration)
                        .ok_or(Refusal::Periodic)?;
                    let own = Integer {
                        conditions: in_step(self, &own.conditions)?,
                        ..poly.into()
                    };
                    self.integers.insert(param, Some(own));
                }
            }
            self.bind(header, &period.cycles, step as usize);
            let runs = match step {
                0 => Guard::always(),
                _ => Guard(vec![vec![last - &iteration]]),
            };
            self.guard = runs.clone();
            self.require_all(&in_step(self, checks)?)?;
            self.lift_iteration((lp, exit), &runs, carried)?;
            self.restore(known);
        }
        self.nest.undone.insert(WITH_PERIOD);
        Ok(())
    }

    /// Gives the parameters of `period` the values that they have in the `last` iteration, for the code
    /// after the loop.
    pub(super) fn end_period(
        &mut self,
        period: &Period,
        header: Block,
        last: &Poly,
    ) -> Result<(), Refusal> {
        let periods = self
            .logic
            .floor(last, period.length)
            .ok_or(Refusal::Uncounted)?;
        let last_step = last.plus(&periods, -period.length);
        for Cycle { position, values } in &period.cycles {
            let param = self.func.dfg.block_params(header)[*position];
            let ty = self.func.dfg.value_type(param);
            let place = Place::Scalar(self.new_scalar(ty));
            for (step, value) in (0..period.length).zip(values) {
                // Each assignment overwrites those for the steps before it.
                let is_reached = Guard(vec![Vec::from_iter((step > 0).then(|| &last_step - step))]);
                let guard = self.guard.and(&is_reached, self.logic, &self.context);
                let value = Term::operand(Operand::Index(value.clone().into()), ty);
                self.push(guard, Kind::Assign(Assign::new(place.clone(), value)))?;
            }
            self.terms.insert(param, Term::read(place, ty));
        }
        Ok(())
    }
}
