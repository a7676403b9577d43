//! Estimates the cycles that the statements of one loop body take, under the loops around them.
//!
//! Sizes that are known only at run time are taken to be large.

use super::traffic::{self, Extents, FAR, Level, NEAR, Stream};
use super::work::{self, Operation, Unit};
use super::{Dimension, Lanes, loops};
use crate::analysis::sets::Poly;
use crate::loops::nest::logic::{Logic, MAX_DEPTH, counter, depth_of};
use crate::loops::nest::model::{Model, Statement};
use crate::loops::nest::term::Place;
use smallvec::SmallVec;

/// Cycles to start a loop, which covers its share of mispredicted exits.
const ENTRY: f64 = 8.0;
/// The length of a loop that slides a filter over an array. No other estimate has this fraction.
const FILTER_LENGTH: f64 = 9.1;
/// An instruction must save this part of its own loop's time, and this of the original nest's.
const RELATIVE_CODE_COST: f64 = 5e-4;
const ABSOLUTE_CODE_COST: f64 = 2e-5;
/// Instructions around a loop.
const LOOP_CODE: f64 = 15.0;
/// Instructions to test whether a conditional store may be made, and to store one lane of it alone.
const STORE_TEST: f64 = 4.0;
const LANE_STORE: f64 = 3.0;

#[derive(Clone, Default)]
pub(in crate::loops::nest) struct Cost {
    pub cycles: f64,
    /// The part of that which each array spends waiting for far memory.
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
    registers: f64,
    may_race: bool,
    /// Cycles that an instruction must save to be worth compiling.
    code_price: f64,
    operations: Vec<Vec<Operation>>,
    /// For each statement and depth, its [`vector_width`](Self::vector_width).
    widths: Vec<[Option<i64>; MAX_DEPTH]>,
    extents: Vec<Extents>,
    streams: Vec<Vec<Stream>>,
}

/// What one iteration of an innermost loop asks of the processor.
#[derive(Default)]
struct Demand {
    instructions: f64,
    loads: f64,
    stores: f64,
    adds: f64,
    multiplies: f64,
    divides: f64,
    shuffles: f64,
    addresses: f64,
    registers: f64,
    /// Instructions before and after the loop.
    setup: f64,
}

impl<'a> Estimator<'a> {
    pub fn new(model: &'a Model, logic: &Logic, registers: u32) -> Self {
        let cells = model
            .statements
            .iter()
            .flat_map(|statement| statement.assign.cells());
        let rank = cells.map(|cell| cell.address.degree()).max().unwrap_or(0);
        // Arrays of some millions of elements.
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
        let operations = work::operations(model);
        let widths = model.statements.iter().zip(&operations);
        let widths = widths.map(|(statement, list)| vector_widths(statement, list));
        Self {
            model,
            registers: registers.into(),
            may_race: logic.may_race,
            code_price: 0.0,
            widths: widths.collect(),
            operations,
            extents: model
                .statements
                .iter()
                .map(|statement| extents(model, statement, logic, size))
                .collect(),
            streams: model
                .statements
                .iter()
                .map(|statement| streams(statement, logic, size))
                .collect(),
        }
    }

    /// Makes code cost something from now on, given the cycles that the original takes.
    pub fn charge_for_code(&mut self, cycles: f64) {
        self.code_price = ABSOLUTE_CODE_COST * cycles;
    }

    /// The steps of the budget that pricing `group` takes.
    pub(super) fn steps(&self, group: &[usize]) -> usize {
        let operations: usize = group.iter().map(|&own| self.operations[own].len()).sum();
        80 + operations * (3 + operations / 16)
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
        let mut widths = group.iter().map(|&statement| self.widths[statement][depth]);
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

    /// `chain` is the latency of the longest recurrence through the innermost loop, and whether all
    /// jammed lanes are links of it.
    pub(super) fn body(&self, group: &[usize], path: &[Dimension], chain: (f64, bool)) -> Cost {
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
                    alone[at] = Dimension::Loop(depth, Lanes::One);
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
        cost.cycles = cost.cycles * (1.0 + RELATIVE_CODE_COST * code) + self.code_price * code;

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
        let spills = (demand.registers + 1.0 - self.registers).max(0.0);
        let reloads = (demand.addresses - (self.registers - 7.0)).max(0.0);
        let jammed = loops(path)
            .find_map(|(_, lanes)| matches!(lanes, Lanes::Jammed(_)).then(|| lanes.iterations()));
        let iterations = levels[path.len() - 1].iterations;
        // Short chains overlap with the next.
        let chain = chain
            * if spans_lanes {
                jammed.unwrap_or(1) as f64
            } else {
                1.0
            }
            * (0.4 + iterations / 40.0).min(1.0);
        let vector_ops = demand.adds + demand.multiplies + demand.shuffles;
        let limits = [
            (demand.instructions + 3.0 * spills + reloads) / 4.5,
            (demand.loads + spills + reloads) / 2.0,
            demand.stores + spills / 2.0,
            demand.adds.max(demand.multiplies) / 2.0,
            vector_ops / 3.5,
            demand.divides * 4.5,
            chain,
        ];
        let most = limits.into_iter().fold(1.0, f64::max);
        let mut iteration = most + 0.1 * limits[0];
        let mut entry = ENTRY + demand.setup / 3.0;
        if innermost == Lanes::Handed {
            let narrowest = self
                .streams_of(group)
                .iter()
                .map(|stream| stream.size)
                .fold(8.0, f64::min);
            iteration /= (16.0 / narrowest).min(6.0);
            entry += 30.0;
        }
        let entries: f64 = levels[..path.len() - 1]
            .iter()
            .map(|level| level.iterations)
            .product();
        entries * (entry + iterations * iteration)
    }

    fn demand(&self, group: &[usize], path: &[Dimension]) -> Demand {
        let inner = loops(path).next_back().map_or(0, |(depth, _)| 1 << depth);
        let (mut jam, mut vector, mut width) = ((0, 1.0), (0, 1.0), 1.0);
        for (depth, lanes) in loops(path) {
            match lanes {
                Lanes::Jammed(count) => jam = (1 << depth, count as f64),
                Lanes::Vectors { count, width: own } => {
                    (vector, width) = ((1 << depth, count as f64), own as f64)
                }
                Lanes::One | Lanes::Handed => {}
            }
        }
        let times =
            |counters: u8, (bit, count): (u8, f64)| if counters & bit != 0 { count } else { 1.0 };
        let mut demand = Demand {
            instructions: 3.0,
            ..Demand::default()
        };
        let (mut seen, mut loaded) = (SmallVec::<[usize; 32]>::new(), 0.0f64);
        for list in group.iter().map(|&statement| &self.operations[statement]) {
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
                if let Unit::Load(Place::Cell(_)) | Unit::Store(Place::Cell(_)) = operation.unit {
                    let is_scattered = is_wide && operation.contiguous & vector.0 == 0;
                    let accesses = copies * if is_scattered { width } else { 1.0 };
                    let addresses = if is_scattered {
                        accesses
                    } else {
                        times(operation.counters & !inner, jam)
                    };
                    let shuffles = accesses - copies;
                    let is_load = matches!(operation.unit, Unit::Load(_));
                    let tests = match operation.is_conditional {
                        true if self.may_race && is_wide => {
                            accesses * STORE_TEST + copies * width * LANE_STORE
                        }
                        true => accesses * STORE_TEST,
                        false => 0.0,
                    };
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
                let count = match operation.unit {
                    Unit::Store(_) if operation.counters & inner == 0 => &mut demand.registers,
                    Unit::Held => &mut demand.registers,
                    Unit::Load(_) | Unit::Store(_) => continue,
                    _ if operation.counters & inner == 0
                        && operation.id != list[list.len() - 2].id =>
                    {
                        continue;
                    }
                    Unit::Add => &mut demand.adds,
                    Unit::Multiply => &mut demand.multiplies,
                    Unit::Divide => &mut demand.divides,
                    Unit::Other => &mut demand.instructions,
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

/// For each depth, the lanes in a vector, if `statement` has vector code along that counter.
fn vector_widths(statement: &Statement, list: &[Operation]) -> [Option<i64>; MAX_DEPTH] {
    // A comparison has a vector form only as the mask of a selection.
    let masks_only = work::selects_by_comparisons(&statement.assign.value);
    std::array::from_fn(|depth| {
        let is_varying = |operation: &&Operation| operation.counters >> depth & 1 == 1;
        let bits = list.last().filter(is_varying)?.lane_bits?;
        let mut varying = list.iter().filter(is_varying);
        (masks_only && varying.all(|own| own.lane_bits == Some(bits)))
            .then_some(128 / i64::from(bits))
    })
}

/// The length of each loop around `statement`, in the middle of the loops around that.
fn extents(model: &Model, statement: &Statement, logic: &Logic, size: f64) -> Extents {
    let (mut extents, mut middles) = ([1.0; MAX_DEPTH], Vec::new());
    for (depth, &lp) in statement.loops.iter().enumerate() {
        let lp = &model.loops[lp];
        let example = |poly| logic.example(poly, size, &middles);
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

fn streams(statement: &Statement, logic: &Logic, size: f64) -> Vec<Stream> {
    // A stride that bounds no loop is as long as those that do.
    let value = |poly: &Poly| {
        poly.estimate(|var| logic.example(&var.into(), size, &[]).min(size))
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
