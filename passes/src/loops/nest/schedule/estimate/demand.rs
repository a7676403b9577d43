//! Counts what one iteration of an innermost loop asks of the processor, in all its lanes.

use super::Estimator;
use crate::loops::cost::{DIVISION, Demand, LOOP_CONTROL, Unit};
use crate::loops::kernel::{Lanes, Place};
use crate::loops::nest::logic::Logic;
use crate::loops::nest::model::{Model, Statement};
use crate::loops::nest::packing::LEAST_SCATTERED;
use crate::loops::nest::schedule::work::{self, Kind, Operation};
use crate::loops::nest::schedule::{Dimension, loops};
use crate::loops::vectorize::Formulas;
use smallvec::SmallVec;

/// The vector code of a statement along one counter.
#[derive(Clone, Copy)]
pub(super) struct VectorForm {
    pub width: i64,
    /// The instructions that it takes beyond one for each operation.
    excess: f64,
}

impl Estimator<'_> {
    pub(super) fn demand(&self, group: &[usize], path: &[Dimension]) -> Demand {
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
        let reuse = self
            .reuse_of_panel(group[0], path)
            .map(|depth| 1u8 << depth);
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
                        // Each version of the loop divides again.
                        let divides = operation.kind == Kind::Compute(Unit::Divide);
                        let versions = if vector.0 == inner { 2.0 } else { 1.0 };
                        demand.setup +=
                            f64::from(u32::from(divides) * DIVISION) * copies * versions;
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

    /// The depth of the loop that reuses packed operands, if `path` ends as packing needs it to: in
    /// vector lanes, that loop, and the loop of a tile.
    pub(super) fn reuse_of_panel(&self, statement: usize, path: &[Dimension]) -> Option<usize> {
        let [
            ..,
            Dimension::Loop(across, Lanes::Vectors { .. }),
            Dimension::Loop(reuse, _),
            Dimension::Loop(inner, _),
        ] = *path
        else {
            return None;
        };
        let tiles =
            |step: &Dimension| matches!(step, Dimension::Tile(axis, _) if axis.depth == inner);
        let mut lengths = [reuse, across].into_iter().zip(LEAST_SCATTERED);
        let is_large = lengths.all(|(depth, least)| self.extent(statement, depth) >= least as f64);
        (self.packs && is_large && path.iter().any(tiles)).then_some(reuse)
    }
}

/// The vector form of a statement along the counter at `depth`. None unless all that the counter
/// moves is read or written at one width, of 32 bits or more. Narrower data is better left to the
/// search for the lanes of a whole loop.
pub(super) fn vector_form(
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
