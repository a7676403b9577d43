//! Estimates the cycles that the statements of one loop body take, under the loops around them.
//!
//! Sizes that are known only at run time are taken to be large, unless others are supposed.

mod demand;
mod extents;

use super::traffic::{self, Extents, FAR, Level, NEAR, Stream};
use super::work::{self, Operation};
use super::{Dimension, loops};
use crate::analysis::machine::Machine;
use crate::analysis::sets::{Poly, Var};
use crate::loops::cost::Demand;
use crate::loops::kernel::Lanes;
use crate::loops::nest::logic::{Logic, MAX_DEPTH, depth_of};
use crate::loops::nest::model::{Model, Statement};
use crate::loops::vectorize::Formulas;
use demand::{VectorForm, vector_form};
use extents::{FILTER_LENGTH, extents, streams};
use smallvec::SmallVec;

/// Cycles to start a loop, which covers its share of mispredicted exits.
const ENTRY: f64 = 8.0;
/// The same when exits are predicted, as those of small nests are: for any loop, for each loop with
/// lanes around it or in it, and for each tile.
const PREDICTED_ENTRY: [f64; 3] = [2.0, 2.0, 0.7];
/// The latencies of floats on the processors that gain least from hiding them, over the usual ones.
const QUICK_LATENCY: f64 = 0.8;
/// The instructions that such a processor keeps waiting for their operands.
const WINDOW: f64 = 160.0;
/// Packing also spares conflicts in the caches and misses of the TLB, which no estimate counts.
const PACKED: f64 = 0.85;
/// How much longer some processors wait for a far array if several of its rows are written at once.
const WRITTEN_ROWS: f64 = 3.0;
/// To be worth compiling, an instruction must save this part of its own loop's time, and
/// `ABSOLUTE_CODE_COST` of the original nest's.
const RELATIVE_CODE_COST: f64 = 5e-4;
const ABSOLUTE_CODE_COST: f64 = 2e-5;
/// Instructions around a loop.
const LOOP_CODE: f64 = 15.0;

#[derive(Clone, Default)]
pub(in crate::loops::nest) struct Cost {
    pub cycles: f64,
    /// The part of the cycles that each array spends waiting for far memory.
    pub(super) waits: SmallVec<[(usize, f64); 4]>,
}

impl Cost {
    pub(super) fn add(&mut self, other: &Self) {
        self.cycles += other.cycles;
        self.waits.extend_from_slice(&other.waits);
    }
}

pub(in crate::loops::nest) struct Estimator<'a> {
    model: &'a Model,
    logic: &'a Logic,
    target: Machine,
    /// The value of a size that is known only at run time.
    size: f64,
    /// Whether operands may be [packed](crate::loops::nest::packing).
    packs: bool,
    /// Cycles that an instruction must save to be worth compiling. None once the code is chosen.
    code_price: Option<f64>,
    operations: Vec<Vec<Operation>>,
    /// The vector form of each statement along the counter at each depth.
    forms: Vec<[Option<VectorForm>; MAX_DEPTH]>,
    extents: Vec<Extents>,
    streams: Vec<Vec<Stream>>,
}

impl<'a> Estimator<'a> {
    pub fn new(model: &'a Model, logic: &'a Logic, formulas: &mut Formulas, packs: bool) -> Self {
        let cells = model
            .statements
            .iter()
            .flat_map(|statement| statement.assign.cells());
        let rank = cells.map(|cell| cell.address.degree()).max().unwrap_or(0);
        // These sizes give arrays of some millions of elements.
        let size: f64 = [50_000.0, 50_000.0, 1201.0, 129.0]
            .get(rank as usize)
            .copied()
            .unwrap_or(41.0);
        let is_flat = |statement: &Statement| {
            statement
                .assign
                .cells()
                .all(|cell| cell.address.vars().filter_map(depth_of).count() <= 1)
        };
        let size = if model.statements.iter().all(is_flat) {
            size
        } else {
            size.min(1201.0)
        };
        let operations = work::operations(model, &logic.graph());
        let forms = model
            .statements
            .iter()
            .zip(&operations)
            .map(|(statement, list)| {
                std::array::from_fn(|depth| {
                    vector_form((statement, list), depth, (model, logic), formulas)
                })
            });
        let forms = forms.collect();
        let mut estimator = Self {
            model,
            logic,
            target: formulas.target,
            size,
            packs,
            code_price: Some(0.0),
            forms,
            operations,
            extents: Vec::new(),
            streams: Vec::new(),
        };
        estimator.measure(&[]);
        estimator
    }

    fn measure(&mut self, given: &[(Var, f64)]) {
        let (model, logic, sizes) = (self.model, self.logic, (self.size, given));
        let statements = model.statements.iter();
        self.extents = (statements
            .clone()
            .map(|own| extents(model, own, logic, sizes)))
        .collect();
        self.streams = statements.map(|own| streams(own, logic, sizes)).collect();
    }

    /// Makes code cost something from now on, given the cycles that the original takes.
    pub fn charge_for_code(&mut self, cycles: f64) {
        self.code_price = Some(ABSOLUTE_CODE_COST * cycles);
    }

    /// From now on, estimates what chosen code takes when some sizes have the `given` values.
    pub fn suppose(&mut self, given: &[(Var, f64)]) {
        self.code_price = None;
        self.measure(given);
    }

    fn is_supposing(&self) -> bool {
        self.code_price.is_none()
    }

    /// The value of `poly` when some sizes have the `given` values.
    pub fn example(&self, poly: &Poly, given: &[(Var, f64)]) -> f64 {
        self.logic.example_given(poly, (self.size, given), &[])
    }

    /// The steps of the budget that pricing `group` takes.
    pub(super) fn steps(&self, group: &[usize]) -> usize {
        let operations: usize = group.iter().map(|&own| self.operations[own].len()).sum();
        80 + operations * (3 + operations / 16)
    }

    /// The statement that runs most often.
    pub fn busiest(&self) -> Option<usize> {
        (0..self.extents.len()).max_by(|&a, &b| self.instances(a).total_cmp(&self.instances(b)))
    }

    /// The operations of all instances of all statements.
    pub fn operations(&self) -> f64 {
        let statements = self.model.statements.iter().enumerate();
        statements
            .map(|(at, own)| self.instances(at) * own.operations() as f64)
            .sum()
    }

    /// How often `statement` runs.
    pub fn instances(&self, statement: usize) -> f64 {
        self.extents[statement].iter().product()
    }

    pub(super) fn extent(&self, statement: usize, depth: usize) -> f64 {
        self.extents[statement][depth]
    }

    /// Whether the loop at `depth` is only guessed to be short, and may be shorter than any lanes.
    pub(super) fn is_filter(&self, statement: usize, depth: usize) -> bool {
        self.extents[statement][depth] == FILTER_LENGTH
    }

    /// The lanes in a vector, if `group` has vector code along the counter at `depth`.
    pub(super) fn vector_width(&self, group: &[usize], depth: usize) -> Option<i64> {
        let mut widths = group
            .iter()
            .map(|&statement| Some(self.forms[statement][depth]?.width));
        let first = widths.next()?;
        first.filter(|_| widths.all(|other| other == first))
    }

    /// How many of the streams of `group` the counter at `depth` moves, and how many by one element.
    pub(super) fn contiguity(&self, group: &[usize], depth: usize) -> (usize, usize) {
        let streams = group.iter().flat_map(|&statement| &self.streams[statement]);
        let strides = streams
            .filter_map(|s| Some(s.strides.iter().find(|entry| entry.0 == depth)?.1 == s.size));
        (
            strides.clone().count(),
            strides.filter(|&is_unit| is_unit).count(),
        )
    }

    /// Whether the counter at `depth` moves no stream of `group` by more than a few elements.
    pub(super) fn is_dense(&self, group: &[usize], depth: usize) -> bool {
        let mut streams = group.iter().flat_map(|&statement| &self.streams[statement]);
        streams.all(|stream| {
            stream
                .strides
                .iter()
                .all(|own| own.0 != depth || own.1 <= 4.0 * stream.size)
        })
    }

    fn streams_of(&self, group: &[usize]) -> SmallVec<[&Stream; 8]> {
        let mut streams = SmallVec::<[&Stream; 8]>::new();
        for stream in group.iter().flat_map(|&statement| &self.streams[statement]) {
            if !streams
                .iter()
                .any(|known| (known.array, &known.strides) == (stream.array, &stream.strides))
            {
                streams.push(stream);
            }
        }
        streams
    }

    /// The loops of `path` for `statement`, and after them what one iteration of the last spans.
    fn levels(&self, statement: usize, path: &[Dimension]) -> SmallVec<[Level; 10]> {
        let (mut extents, mut levels) = (self.extents[statement], SmallVec::new());
        for step in path {
            let (depth, width) = match step {
                Dimension::Loop(depth, lanes) => (*depth, lanes.iterations()),
                Dimension::Tile(axis, size) => (axis.depth, *size),
            };
            let width = extents[depth].min(width as f64);
            levels.push(Level {
                iterations: extents[depth] / width,
                extents,
            });
            extents[depth] = width;
        }
        levels.push(Level {
            iterations: 1.0,
            extents,
        });
        levels
    }

    /// Whether what `group` touches in one iteration of `path` stays in the cache for a sibling.
    pub(super) fn stays_cached(&self, group: &[usize], path: &[Dimension]) -> bool {
        let bytes = |&statement: &usize| {
            let extents = self
                .levels(statement, path)
                .pop()
                .expect("one iteration")
                .extents;
            traffic::bytes(&self.streams_of(&[statement]), &extents)
        };
        group.iter().map(bytes).sum::<f64>() <= FAR.bytes
    }

    /// `path` without the lanes that its loops are too short for.
    fn filled(&self, statement: usize, path: &[Dimension]) -> SmallVec<[Dimension; 8]> {
        let fill = |step: &Dimension| match *step {
            Dimension::Loop(depth, lanes) => {
                let fits = |own: &Lanes| own.iterations() as f64 <= self.extent(statement, depth);
                let mut versions = [lanes].into_iter().chain(lanes.narrower());
                // The loop still tests for its lanes.
                Dimension::Loop(depth, versions.find(fits).unwrap_or(Lanes::Jammed(1)))
            }
            Dimension::Tile(..) => step.clone(),
        };
        path.iter().map(fill).collect()
    }

    /// The cost of the statements `group` under the loops `path`. `chain` is the latency of the
    /// longest recurrence through the innermost loop, and whether all jammed lanes are links of it.
    pub(super) fn body(&self, group: &[usize], path: &[Dimension], chain: (f64, bool)) -> Cost {
        let path = &self.filled(group[0], path)[..];
        let (levels, demand) = (self.levels(group[0], path), self.demand(group, path));
        let mut cost = Cost {
            cycles: self.compute(group, path, chain, (&levels, &demand)),
            ..Cost::default()
        };
        // Iterations that are left over after the lanes run alone.
        for (at, step) in path.iter().enumerate() {
            if let &Dimension::Loop(depth, lanes @ (Lanes::Jammed(_) | Lanes::Vectors { .. })) =
                step
            {
                let (extent, width) = (levels[at].extents[depth], lanes.iterations() as f64);
                let is_known = self.model.loops[self.model.statements[group[0]].loops[depth]]
                    .count
                    .degree()
                    == 0;
                let left = if is_known || extent < width {
                    extent % width
                } else {
                    (width - 1.0) / 2.0
                };
                if left > 0.004 * extent {
                    let mut alone = path.to_vec();
                    alone[at] = Dimension::Loop(depth, Lanes::Jammed(1));
                    let (levels, demand) =
                        (self.levels(group[0], &alone), self.demand(group, &alone));
                    let slow = self.compute(group, &alone, chain, (&levels, &demand));
                    cost.cycles += (slow - cost.cycles) * (left / extent).min(1.0);
                }
            }
        }
        if path.is_empty() {
            return cost;
        }
        // Code takes time to compile. Each loop with lanes has a second version, for what is left.
        let versions = loops(path).filter(|step| step.1.iterations() > 1).count() as f64;
        let code = (demand.instructions + demand.setup) * (1.0 + 0.4 * versions)
            + LOOP_CODE * versions * versions;
        if let Some(price) = self.code_price {
            cost.cycles = cost.cycles * (1.0 + RELATIVE_CODE_COST * code) + price * code;
        }

        let streams = self.streams_of(group);
        let reuse = self.reuse_of_panel(group[0], path);
        let near = Vec::from_iter(streams.iter().map(|stream| match reuse {
            Some(reuse) => stream.packed(reuse),
            None => (*stream).clone(),
        }));
        cost.cycles += traffic::misses(&Vec::from_iter(&near), &levels, &NEAR).sum::<f64>();
        for (stream, mut cycles) in streams.iter().zip(traffic::misses(&streams, &levels, &FAR)) {
            if self.is_supposing() && self.writes_rows(group, stream, path) {
                cycles *= WRITTEN_ROWS;
            }
            cost.cycles += cycles;
            cost.waits.push((stream.array, cycles));
        }
        if reuse.is_some() {
            cost.cycles *= PACKED;
        }
        cost
    }

    /// Whether `group` writes `stream` along its rows, and several of them at once.
    fn writes_rows(&self, group: &[usize], stream: &Stream, path: &[Dimension]) -> bool {
        let stride = |depth| Some(stream.strides.iter().find(|own| own.0 == depth)?.1);
        let writes = |&own: &usize| {
            let cell = self.model.statements[own].assign.place.as_cell();
            cell.is_some_and(|cell| cell.array == stream.array)
        };
        let spans_rows = |(depth, lanes): (usize, Lanes)| {
            lanes.iterations() > 2 && stride(depth) > Some(traffic::LINE)
        };
        let mut outer = loops(path);
        let inner = outer.next_back().and_then(|(depth, _)| stride(depth));
        inner.is_some_and(|bytes| bytes < traffic::LINE)
            && outer.any(spans_rows)
            && group.iter().any(writes)
    }

    fn compute(
        &self,
        group: &[usize],
        path: &[Dimension],
        (chain, spans_lanes): (f64, bool),
        (levels, demand): (&[Level], &Demand),
    ) -> f64 {
        let Some((_, innermost)) = loops(path).next_back() else {
            return group.len() as f64;
        };
        let jammed = loops(path)
            .find_map(|(_, lanes)| matches!(lanes, Lanes::Jammed(2..)).then(|| lanes.iterations()));
        let iterations = levels[path.len() - 1].iterations;
        // The processor overlaps the recurrence of a short loop with that of its next run.
        let is_float = |&own: &usize| self.model.statements[own].assign.value.ty.is_float();
        let quick = if group.iter().any(is_float) {
            QUICK_LATENCY
        } else {
            1.0
        };
        let overlap = match self.is_supposing() {
            true => quick * (iterations * demand.instructions / WINDOW).min(1.0),
            false => (0.4 + iterations / 40.0).min(1.0),
        };
        let links = jammed.filter(|_| spans_lanes).unwrap_or(1);
        let chain = chain * links as f64 * overlap;
        let mut iteration = demand.cycles(self.target, chain);
        let mut entry = self.entry(path) + demand.setup / 3.0;
        if innermost == Lanes::Deferred {
            let narrowest = self
                .streams_of(group)
                .iter()
                .map(|stream| stream.size)
                .fold(8.0, f64::min);
            let lanes = (f64::from(self.target.vector_bits / 8) / narrowest).min(6.0);
            entry += 30.0 + iteration * lanes / 2.0;
            iteration /= lanes;
        }
        let outer = (0..path.len() - 1).rev();
        outer.fold(entry + iterations * iteration, |inside, at| {
            self.entry(&path[..=at]) + levels[at].iterations * inside
        })
    }

    /// The cycles to start the last loop of `path`.
    fn entry(&self, path: &[Dimension]) -> f64 {
        let [plain, lanes, tile] = PREDICTED_ENTRY;
        let extra = |step: &Dimension| match step {
            Dimension::Loop(_, Lanes::One | Lanes::Deferred) => 0.0,
            Dimension::Loop(..) => lanes,
            Dimension::Tile(..) => tile,
        };
        match self.is_supposing() {
            true => plain + path.iter().map(extra).sum::<f64>(),
            false => ENTRY,
        }
    }
}
