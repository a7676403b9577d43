//! Cuts the outermost loop of a nest that polls into [`Chunks`].
//!
//! The whole nest is analysed and tested. Two more parameters then confine its statements to the
//! chunk, as a tile would, so any schedule that is legal for the nest is legal for a chunk.

use super::entry::Builder;
use super::fuel;
use super::guard::Guard;
use super::logic::{Definition, Logic, counter};
use super::model::{Model, ModelLoop, Statement};
use super::region::Region;
use crate::analysis::expr::{Expr, Graph, Node, Sign};
use crate::analysis::sets::{Poly, Var};
use crate::host::Poll;
use crate::loops::Refusal;
use crate::loops::analysis::Polls;
use crate::loops::kernel::{Chunks, Departure, Exit, Scalar};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Opcode, Value};
use std::collections::BTreeMap;

/// A loop whose length is not known takes about this many iterations' time to start and to end.
const LOOP_OVERHEAD: i64 = 8;

/// Fuel that is used, under some guard.
pub(super) enum Charge {
    Amount(Poly),
    /// The charges of `body`, for each value of the counter at `depth` below `count`.
    Loop {
        depth: usize,
        count: Poly,
        body: Vec<(Guard, Charge)>,
    },
}

/// A parameter of the outermost loop's header.
pub(super) enum Param {
    Induction(Poly),
    Data(Scalar),
    /// The fuel or the deadline.
    Bookkeeping,
}

/// What lifting has found out about a nest that polls.
pub(super) struct Polled {
    pub polls: Polls,
    /// The count of the outermost loop in the tree, and the iteration that takes its exit.
    pub count: Poly,
    pub last: Poly,
    /// Whether a chunk may run that iteration too. Otherwise it is left to the original.
    pub may_leave: bool,
    pub params: Vec<Param>,
    /// Those of one whole iteration.
    pub charges: Vec<(Guard, Charge)>,
    /// The values of the fuel and the deadline that are used after the nest.
    pub results: Vec<(Value, Poll)>,
}

/// The first iteration of a chunk, and the one after its last.
pub(super) struct ChunkRange {
    pub from: Var,
    pub to: Var,
    done: Expr,
    /// For each loop body, the most times that it runs in one iteration of the outermost loop, as a
    /// product, and the operations in it.
    work: BTreeMap<Vec<Poly>, usize>,
}

/// What limits the size of a chunk.
#[derive(Clone, Copy)]
pub(super) struct Size {
    /// The most operations between two polls for an epoch.
    pub operations: u64,
    /// The iterations that run side by side.
    pub lanes: i64,
    /// With fewer iterations than these, the original's inner loops do better.
    pub least: i64,
}

impl Polled {
    pub fn new(polls: &Polls) -> Self {
        Self {
            polls: polls.clone(),
            count: Poly::default(),
            last: Poly::default(),
            may_leave: false,
            params: Vec::new(),
            charges: Vec::new(),
            results: Vec::new(),
        }
    }

    /// How many iterations chunks may run.
    fn iterations(&self) -> Poly {
        &self.last + i64::from(self.may_leave)
    }

    /// Confines the statements of the outermost loop to a chunk.
    pub fn confine(&self, model: &mut Model, logic: &mut Logic) -> Result<ChunkRange, Refusal> {
        let mut bound = || {
            let leaf = logic.graph().fresh(I64);
            let var = logic
                .define(Definition::Param(leaf, 32))
                .and_then(|poly| poly.vars().next());
            var.map(|var| (var, leaf))
                .ok_or(Refusal::TooLarge("expressions"))
        };
        let ((from, done), (to, _)) = (bound()?, bound()?);
        let (iteration, mut work) = (Poly::from(counter(0)), BTreeMap::new());
        for statement in model.statements.iter_mut().filter(|own| own.depth() > 0) {
            // Rerolling may have given the loop another counter.
            if model.loops[statement.loops[0]].count != self.count {
                return Err(Refusal::Poll);
            }
            if self.polls.of_kind(Poll::Epoch).is_some() {
                // The generated loops may scan all that the original's do, whatever guards the statement.
                let lengths =
                    loop_lengths(&model.loops, statement, logic).ok_or(Refusal::Unbounded)?;
                *work.entry(lengths).or_default() += statement.operations();
            }
            statement
                .domain
                .extend([&iteration - &from.into(), Poly::from(to) - &iteration - 1]);
        }
        logic.given = vec![
            Poly::from(to) - &from.into() - 1,
            self.iterations() - &to.into(),
        ];
        Ok(ChunkRange {
            from,
            to,
            done,
            work,
        })
    }

    /// The chunks, the conditions that they add to the nest's tests, and the way out of a chunk.
    /// `last_values` has a leaf for each global scalar.
    pub fn plan(
        &self,
        (region, mut departure): (&Region, Departure),
        (range, size): (&ChunkRange, Size),
        last_values: &BTreeMap<Scalar, Expr>,
        builder: &mut Builder,
    ) -> Result<(Chunks, Vec<Expr>, Exit), Refusal> {
        let (done, iterations) = (range.done, builder.value(&self.iterations())?);
        let left = builder.g.sub(iterations, done);
        let height = range.height(builder, size)?;
        let g = &mut *builder.g;
        let height = height.map_or(left, |height| g.binary(Opcode::Smin, left, height));
        let (mut end, mut meter, mut after_chunk) = (g.add(done, height), None, Vec::new());
        for carried in &self.polls.carried {
            let result = builder.g.leaf(Node::Value(carried.result), I64);
            let mut value = builder.g.binary_const(Opcode::Isub, result, carried.charge);
            if carried.kind == Poll::Fuel {
                let paid = fuel::paid_for(builder, &self.charges, value, [done, end])?;
                (end, meter, value) = (paid.end, paid.meter, builder.g.add(value, paid.spent));
            }
            after_chunk.push((carried, value));
        }
        let of_poll = |kind| {
            after_chunk
                .iter()
                .find(|own| own.0.kind == kind)
                .map(|own| own.1)
        };
        let results = self
            .results
            .iter()
            .filter_map(|&(value, kind)| Some((value, of_poll(kind)?)));
        departure.results.extend(results);

        let mut tests = vec![builder.g.compare(IntCC::SignedLessThan, done, iterations)];
        let (mut args, dfg) = (Vec::new(), &region.control.func.dfg);
        for (&param, kind) in dfg.block_params(region.header()).iter().zip(&self.params) {
            args.push(match kind {
                Param::Data(scalar) => last_values[scalar],
                Param::Bookkeeping => {
                    (after_chunk.iter().find(|own| own.0.param == param))
                        .ok_or(Refusal::Poll)?
                        .1
                }
                Param::Induction(poly) => {
                    let ty = dfg.value_type(param);
                    let mut at = |iteration| {
                        let value = builder.wrapping(poly, iteration)?;
                        Ok::<_, Refusal>(builder.g.resize(value, ty, Sign::Unsigned))
                    };
                    let (expected, next) = (at(done)?, at(end)?);
                    // A poll may have changed a global that is its step.
                    let actual = builder.g.leaf(Node::Value(param), ty);
                    tests.push(builder.g.compare(IntCC::Equal, actual, expected));
                    next
                }
            });
        }
        builder
            .unknowns
            .extend([(range.from, done), (range.to, end)]);

        let g = &mut *builder.g;
        let chunks = Chunks {
            warm_up: None,
            unrolled: None,
            start: self.polls.start,
            back_edge: region.back_edge(region.root)?,
            done,
            is_promising: None,
            has_fuel: None,
            meter,
            is_long: Some(is_long(g, [done, end], left, size.least)),
            end,
        };
        let exit = match self.may_leave {
            true => Exit::Branch {
                stay: g.compare(IntCC::NotEqual, end, iterations),
                args,
                departure,
            },
            false => Exit::Resume(args),
        };
        Ok((chunks, tests, exit))
    }
}

/// A bound on the length of each loop around `statement`, but for the outermost.
fn loop_lengths(loops: &[ModelLoop], statement: &Statement, logic: &Logic) -> Option<Vec<Poly>> {
    let (mut around, mut lengths) = (Vec::new(), Vec::new());
    for (depth, &lp) in statement.loops.iter().enumerate() {
        let ModelLoop { first, count, .. } = &loops[lp];
        if depth > 0 {
            lengths.push(logic.highest(&around, count)?);
        }
        let iteration = Poly::from(counter(depth)) - first;
        around.extend([count - &iteration - 1, iteration]);
    }
    Some(lengths)
}

fn is_long(g: &mut Graph, [from, to]: [Expr; 2], left: Expr, least: i64) -> Expr {
    let (height, least) = (g.sub(to, from), g.binary_const(Opcode::Smin, left, least));
    g.compare(IntCC::SignedLessThanOrEqual, least, height)
}

impl ChunkRange {
    /// How many iterations may run between two polls for an epoch. None without epochs.
    fn height(&self, builder: &mut Builder, size: Size) -> Result<Option<Expr>, Refusal> {
        let mut total = None;
        for (lengths, &operations) in &self.work {
            let mut work = builder.g.constant(I64, operations as u64);
            for length in lengths {
                let overhead = if length.degree() > 0 {
                    LOOP_OVERHEAD
                } else {
                    0
                };
                let length = builder.value(length)?;
                let length = builder.g.binary_const(Opcode::Smax, length, 1);
                let length = builder.g.binary_const(Opcode::Iadd, length, overhead);
                work = fuel::times(builder.g, work, length);
            }
            total = Some(total.map_or(work, |total| builder.g.add(total, work)));
        }
        Ok(total.map(|total| {
            let g = &mut *builder.g;
            let (most, total) = (
                g.constant(I64, size.operations.min(1 << 30)),
                g.binary_const(Opcode::Umax, total, 1),
            );
            let height = g.binary(Opcode::Udiv, most, total);
            let [whole, narrow] = [size.lanes, size.least].map(|lanes| {
                let spare = g.binary_const(Opcode::Urem, height, lanes);
                g.sub(height, spare)
            });
            let fills_lanes = g.truth(whole);
            g.select(fills_lanes, whole, narrow)
        }))
    }
}
