//! Estimates the cycles that the statements of one loop body take, under the loops around them.
//!
//! Sizes that are known only at run time are taken to be large, unless others are supposed.

use super::traffic::{self, Extents, FAR, Level, NEAR, Stream};
use super::work::{self, Kind, Operation};
use super::{Dimension, loops};
use crate::analysis::machine::Machine;
use crate::analysis::sets::{Poly, Var};
use crate::loops::cost::{DIVISION, Demand, LOOP_CONTROL, Unit};
use crate::loops::kernel::{Lanes, Place};
use crate::loops::nest::logic::{Logic, MAX_DEPTH, counter, depth_of};
use crate::loops::nest::model::{Model, Statement};
use crate::loops::vectorize::Formulas;
use smallvec::SmallVec;

/// Cycles to start a loop, which covers its share of mispredicted exits.
const ENTRY: f64 = 8.0;
/// The same when exits are predicted, as those of small nests are: for any loop, for each loop with
/// lanes around it or in it, and for each tile.
const PREDICTED_ENTRY: [f64; 3] = [2.0, 3.0, 2.0];
/// The length assumed for a loop that slides a filter over an array. No other estimate has this
/// fraction, so it also marks such loops.
const FILTER_LENGTH: f64 = 9.1;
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
    /// Whether operands are [packed](crate::loops::nest::packing).
    packs: bool,
    /// Cycles that an instruction must save to be worth compiling. None once the code is chosen.
    code_price: Option<f64>,
    operations: Vec<Vec<Operation>>,
    /// The vector form of each statement along the counter at each depth.
    forms: Vec<[Option<VectorForm>; MAX_DEPTH]>,
    extents: Vec<Extents>,
    streams: Vec<Vec<Stream>>,
}

/// The vector code of a statement along one counter.
#[derive(Clone, Copy)]
struct VectorForm {
    width: i64,
    /// The instructions that it takes beyond one for each operation.
    excess: f64,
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

    /// From now on, estimates what chosen code takes when some sizes have the `given` values. Small
    /// panels are not packed, so none is taken to be.
    pub fn suppose(&mut self, given: &[(Var, f64)]) {
        (self.code_price, self.packs) = (None, false);
        self.measure(given);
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
        cost.cycles += traffic::misses(&streams, &levels, &NEAR).sum::<f64>();
        for (stream, cycles) in streams.iter().zip(traffic::misses(&streams, &levels, &FAR)) {
            cost.cycles += cycles;
            cost.waits.push((stream.array, cycles));
        }
        cost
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
        let chain = chain
            * if spans_lanes {
                jammed.unwrap_or(1) as f64
            } else {
                1.0
            }
            * (0.4 + iterations / 40.0).min(1.0);
        let mut iteration = demand.cycles(self.target, chain);
        let mut entry = self.entry(path) + demand.setup / 3.0;
        if innermost == Lanes::Deferred {
            let narrowest = self
                .streams_of(group)
                .iter()
                .map(|stream| stream.size)
                .fold(8.0, f64::min);
            iteration /= (f64::from(self.target.vector_bits / 8) / narrowest).min(6.0);
            entry += 30.0;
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
        match self.code_price {
            Some(_) => ENTRY,
            None => plain + path.iter().map(extra).sum::<f64>(),
        }
    }

    fn demand(&self, group: &[usize], path: &[Dimension]) -> Demand {
        let inner = loops(path).next_back().map_or(0, |(depth, _)| 1 << depth);
        let (mut jam, mut vector, mut width) = ((0, 1.0), (0, 1.0), 1.0);
        for (depth, lanes) in loops(path) {
            match lanes {
                Lanes::Jammed(count @ 2..) => jam = (1 << depth, count as f64),
                Lanes::Vectors { count, width: own } => {
                    (vector, width) = ((1 << depth, count as f64), own as f64)
                }
                Lanes::One | Lanes::Jammed(_) | Lanes::Deferred => {}
            }
        }
        let reuse = reuse_of_panels(path).filter(|_| self.packs);
        let times =
            |counters: u8, (bit, count): (u8, f64)| if counters & bit != 0 { count } else { 1.0 };
        let mut demand = Demand {
            instructions: LOOP_CONTROL.into(),
            ..Demand::default()
        };
        let (mut seen, mut loaded) = (SmallVec::<[usize; 32]>::new(), 0.0f64);
        for &statement in group {
            let list = &self.operations[statement];
            let across = self.forms[statement].get(u8::trailing_zeros(vector.0) as usize);
            let excess = across.copied().flatten().map_or(0.0, |form| form.excess);
            demand.instructions += excess * jam.1 * vector.1;
            let mut live = 0.0;
            // Cranelift computes a value where it is first used, so loads wait in registers for a store.
            let stores = list.last().is_some_and(|store| store.counters & inner != 0);
            for operation in list {
                if operation.is_repeated && seen.contains(&operation.id) {
                    continue;
                }
                seen.push(operation.id);
                let copies = times(operation.counters, jam) * times(operation.counters, vector);
                let is_wide = operation.counters & vector.0 != 0;
                if let Kind::Load(Place::Cell(_)) | Kind::Store(Place::Cell(_)) = operation.kind {
                    let is_load = matches!(operation.kind, Kind::Load(_));
                    let is_packed = is_load
                        && reuse.is_some_and(|own| operation.counters & (own | inner) == inner);
                    let is_scattered =
                        is_wide && operation.contiguous & vector.0 == 0 && !is_packed;
                    let accesses = copies * if is_scattered { width } else { 1.0 };
                    let addresses = if is_scattered {
                        accesses
                    } else {
                        times(operation.counters & !inner, jam)
                    };
                    let shuffles = accesses - copies;
                    let lanes = if is_wide && !is_scattered {
                        width as u32
                    } else {
                        1
                    };
                    let test = self.target.change_test_cost(lanes, !self.logic.may_race);
                    let tests = accesses * f64::from(u32::from(operation.is_conditional) * test);
                    if operation.counters & inner == 0 {
                        demand.setup += accesses + addresses + shuffles + tests;
                        demand.registers += if is_load { copies } else { 0.0 };
                        continue;
                    }
                    demand.instructions +=
                        accesses + shuffles + tests + addresses * if is_load { 1.0 } else { 0.5 };
                    demand.shuffles += shuffles;
                    demand.addresses += if is_load { addresses } else { addresses / 2.0 };
                    *(if is_load {
                        &mut demand.loads
                    } else {
                        &mut demand.stores
                    }) += accesses;
                    live += if is_load && !stores { copies } else { 0.0 };
                    continue;
                }
                let count = match operation.kind {
                    Kind::Store(_) if operation.counters & inner == 0 => &mut demand.registers,
                    Kind::Held => &mut demand.registers,
                    Kind::Load(_) | Kind::Store(_) => continue,
                    _ if operation.counters & inner == 0
                        && operation.id != list[list.len() - 2].id =>
                    {
                        continue;
                    }
                    Kind::Compute(Unit::Add) => &mut demand.adds,
                    Kind::Compute(Unit::Multiply) => &mut demand.multiplies,
                    Kind::Compute(Unit::Divide) => &mut demand.divides,
                    Kind::Compute(Unit::Other) => &mut demand.instructions,
                };
                *count += copies;
                // An operand that is the same in all lanes is broadcast.
                let uniform = operation
                    .operands
                    .iter()
                    .filter(|&&own| is_wide && own & vector.0 == 0 && own & inner != 0);
                let broadcasts: f64 = uniform.map(|&own| times(own, jam)).sum();
                demand.shuffles += broadcasts;
                demand.instructions += broadcasts;
            }
            loaded += live;
        }
        demand.registers += loaded;
        demand.instructions += demand.adds + demand.multiplies + demand.divides;
        demand
    }
}

/// The bit of the loop that reuses packed operands, if `path` ends as packing needs it to: in vector
/// lanes, that loop, and the loop of a tile.
fn reuse_of_panels(path: &[Dimension]) -> Option<u8> {
    let [
        ..,
        Dimension::Loop(_, Lanes::Vectors { .. }),
        Dimension::Loop(reuse, _),
        Dimension::Loop(inner, _),
    ] = *path
    else {
        return None;
    };
    let tiles = |step: &Dimension| matches!(step, Dimension::Tile(axis, _) if axis.depth == inner);
    path.iter().any(tiles).then_some(1 << reuse)
}

/// The vector form of a statement along the counter at `depth`. None unless all that the counter
/// moves is read or written at one width, of 32 bits or more. Narrower data is better left to the
/// search for the lanes of a whole loop.
fn vector_form(
    (statement, list): (&Statement, &[Operation]),
    depth: usize,
    (model, logic): (&Model, &Logic),
    formulas: &mut Formulas,
) -> Option<VectorForm> {
    let (value, moves) = (&statement.assign.value, |counters: u8| {
        counters >> depth & 1 == 1
    });
    (moves(list.last()?.counters) && value.ty.bits() >= 32).then_some(())?;
    let operands = value.operands.iter();
    let varies = operands.map(|own| moves(work::counters_in_operand(&own.0, model)));
    let formula = formulas
        .of(&mut logic.graph(), value, varies.collect())
        .ok()?;
    let counted = list
        .iter()
        .filter(|own| moves(own.counters))
        .map(|own| match own.kind {
            // The divider limits a loop by itself.
            Kind::Compute(Unit::Divide) => DIVISION,
            Kind::Compute(_) => 1,
            _ => 0,
        });
    let cost = formula.map_or(0, |own| own.code.cost_of(&own.vectors));
    Some(VectorForm {
        width: formulas.target.lanes(value.ty.bits()).into(),
        excess: cost.saturating_sub(counted.sum()).into(),
    })
}

/// The usual value of a size, and the sizes that have others.
type Sizes<'a> = (f64, &'a [(Var, f64)]);

/// The length of each loop around `statement`, in the middle of the loops around that.
fn extents(model: &Model, statement: &Statement, logic: &Logic, sizes: Sizes) -> Extents {
    let (mut extents, mut middles) = ([1.0; MAX_DEPTH], Vec::new());
    for (depth, &lp) in statement.loops.iter().enumerate() {
        let lp = &model.loops[lp];
        let example = |poly| logic.example_given(poly, sizes, &middles);
        let slides = |address: &Poly| {
            let stride = address.per(counter(depth));
            let is_alike = |other: Poly| other == stride || other == -&stride;
            !stride.is_zero()
                && (0..statement.depth())
                    .any(|other| other != depth && is_alike(address.per(counter(other))))
        };
        let is_summed = statement
            .assign
            .place
            .as_cell()
            .is_none_or(|cell| !cell.address.has(counter(depth)))
            && statement
                .assign
                .place
                .as_scalar()
                .is_none_or(|scalar| model.scalars[scalar.0].1 <= depth);
        let is_filter = lp.count.degree() > 0
            && logic.is_fixed(&lp.count)
            && !sizes.1.iter().any(|own| logic.depends_on(&lp.count, own.0))
            && is_summed
            && statement.assign.value.polys().any(slides);
        extents[depth] = if is_filter {
            FILTER_LENGTH
        } else {
            example(&lp.count).clamp(1.0, 1e9)
        };
        middles.push(example(&lp.first) + extents[depth] / 2.0);
    }
    extents
}

fn streams(statement: &Statement, logic: &Logic, sizes: Sizes) -> Vec<Stream> {
    // A stride that bounds no loop is taken to be as large as those that do.
    let value = |poly: &Poly| {
        poly.estimate(|var| logic.example_given(&var.into(), sizes, &[]).min(sizes.0))
            .abs()
    };
    let mut streams: Vec<(Stream, &Poly)> = Vec::new();
    for cell in statement.assign.cells() {
        let strides =
            (0..statement.depth()).map(|depth| (depth, value(&cell.address.per(counter(depth)))));
        let mut strides: SmallVec<[_; 4]> = strides.filter(|entry| entry.1 > 0.0).collect();
        strides.sort_by(|a, b| a.1.total_cmp(&b.1));
        let Some((stream, origin)) = streams
            .iter_mut()
            .find(|(known, _)| (known.array, &known.strides) == (cell.array, &strides))
        else {
            let stream = Stream {
                array: cell.array,
                size: cell.size() as f64,
                strides,
                halo: [0.0; MAX_DEPTH],
            };
            streams.push((stream, &cell.address));
            continue;
        };
        let gap = value(&(&cell.address - *origin));
        if let Some(&(depth, stride)) = strides.iter().rfind(|entry| entry.1 <= 1.5 * gap) {
            stream.halo[depth] = stream.halo[depth].max((gap / stride).round().clamp(2.0, 8.0));
        }
    }
    streams.into_iter().map(|entry| entry.0).collect()
}
