//! The operations of each statement, in the form that the cost model reads.

use super::first;
use crate::analysis::sets::Poly;
use crate::loops::nest::logic::{MAX_DEPTH, counter, depth_of};
use crate::loops::nest::model::{Model, Statement};
use crate::loops::nest::term::{Op, Place, Term};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use rustc_hash::FxHashMap;

#[derive(Clone, PartialEq)]
pub(super) enum Unit {
    Load(Place),
    Store(Place),
    Add,
    Multiply,
    Divide,
    Other,
    /// A constant, or a value from before the nest.
    Held,
}

pub(super) struct Operation {
    /// Equal for equal operations of different statements.
    pub id: usize,
    pub unit: Unit,
    /// The counters that it depends on.
    pub counters: u8,
    /// For an access, those that move it by one element.
    pub contiguous: u8,
    /// Whether an earlier statement has it too.
    pub is_repeated: bool,
    /// Those of each operand.
    pub operands: Vec<u8>,
    /// The width of its lanes, if it has a vector form.
    pub lane_bits: Option<u32>,
    /// Whether it is a store that must test for a change first.
    pub is_conditional: bool,
}

/// The distinct operations of each statement, its store last.
pub(super) fn operations(model: &Model) -> Vec<Vec<Operation>> {
    let mut known = FxHashMap::default();
    let mut of_statement = |(index, statement): (usize, &Statement)| {
        let (mut list, earlier) = (Vec::new(), known.len());
        let value = add(statement.assign.result(), model, &mut known, &mut list);
        let (place, ty) = (&statement.assign.place, statement.assign.value.ty);
        for operation in &mut list {
            operation.is_repeated = operation.id < earlier;
        }
        list.push(Operation {
            id: usize::MAX - index,
            unit: Unit::Store(place.clone()),
            counters: counters_of(place, model),
            contiguous: contiguous(place),
            is_repeated: false,
            operands: vec![value],
            lane_bits: Some(ty.bits()).filter(|&bits| bits >= 32),
            is_conditional: statement.assign.is_conditional(),
        });
        list
    };
    model
        .statements
        .iter()
        .enumerate()
        .map(&mut of_statement)
        .collect()
}

fn counters_in(poly: &Poly) -> u8 {
    poly.vars()
        .filter_map(depth_of)
        .fold(0, |all, depth| all | 1 << depth)
}

fn contiguous(place: &Place) -> u8 {
    let is_unit = |&depth: &usize| {
        let cell = place.as_cell();
        cell.is_some_and(|cell| cell.address.per(counter(depth)).as_constant() == Some(cell.size()))
    };
    (0..MAX_DEPTH).filter(is_unit).map(|depth| 1 << depth).sum()
}

pub(super) fn counters_of(place: &Place, model: &Model) -> u8 {
    match place {
        Place::Cell(cell) => counters_in(&cell.address),
        Place::Scalar(scalar) => first(model.scalars[scalar.0].1),
    }
}

fn add(
    term: &Term,
    model: &Model,
    known: &mut FxHashMap<Term, usize>,
    list: &mut Vec<Operation>,
) -> u8 {
    use Opcode::*;
    let operands: Vec<u8> = term
        .args
        .iter()
        .map(|arg| add(arg, model, known, list))
        .collect();
    let (unit, own) = match &term.op {
        Op::Const(_) | Op::Outer(_) => (Unit::Held, 0),
        Op::Index(poly) => (Unit::Other, counters_in(poly)),
        Op::Read(place) => (Unit::Load(place.clone()), counters_of(place, model)),
        Op::Apply(Fadd | Fsub) => (Unit::Add, 0),
        Op::Apply(Fmul | Fma | Imul) => (Unit::Multiply, 0),
        Op::Apply(Fdiv | Sqrt) => (Unit::Divide, 0),
        _ => (Unit::Other, 0),
    };
    let (counters, next) = (
        operands.iter().fold(own, |all, more| all | more),
        known.len(),
    );
    let id = *known.entry(term.clone()).or_insert(next);
    if list.iter().all(|operation| operation.id != id) {
        list.push(Operation {
            id,
            unit,
            counters,
            contiguous: term.as_read().map_or(0, contiguous),
            is_repeated: false,
            operands,
            lane_bits: lane_bits(term),
            is_conditional: false,
        });
    }
    counters
}

/// Only operations that keep their lanes' width, and that Wasm's own vectors have.
fn lane_bits(term: &Term) -> Option<u32> {
    use Opcode::*;
    let bits = if is_comparison(term) {
        term.args[0].ty.bits()
    } else {
        term.ty.bits()
    };
    let is_supported = match term.op {
        Op::Read(_) => true,
        Op::Apply(Fadd | Fsub | Fmul | Fdiv | Sqrt | Fneg | Fabs | Fmin | Fmax) => true,
        Op::Apply(Iadd | Isub | Ineg | Band | Bor | Bxor | Bnot) => term.ty.is_int(),
        Op::Apply(Imul | Iabs | Smin | Smax | Umin | Umax) => bits == 32,
        Op::Apply(Ishl | Ushr | Sshr) => bits == 32 && matches!(term.args[1].op, Op::Const(_)),
        Op::Apply(Select) => is_comparison(&term.args[0]) && term.args[0].args[0].ty.bits() == bits,
        Op::Compare(cc) => bits == 32 || cc.unsigned() != cc || cc == IntCC::Equal,
        Op::FloatCompare(cc) => {
            use FloatCC::*;
            matches!(
                cc,
                Equal | NotEqual | LessThan | LessThanOrEqual | GreaterThan | GreaterThanOrEqual
            )
        }
        _ => false,
    };
    (is_supported && bits >= 32).then_some(bits)
}

/// The cycles from reading `place` to the value of `term`.
pub(super) fn latency(term: &Term, place: &Place) -> Option<f64> {
    use Opcode::*;
    if term.as_read() == Some(place) {
        return Some(0.0);
    }
    let own = match term.op {
        Op::Apply(Fdiv | Sqrt) => 14.0,
        Op::Apply(Fadd | Fsub | Fmul | Fma | Imul) => 3.5,
        _ => 1.0,
    };
    let operands = term.args.iter().filter_map(|arg| latency(arg, place));
    Some(operands.reduce(f64::max)? + own)
}

/// Whether each comparison in `term` is the condition of a selection.
pub(super) fn selects_by_comparisons(term: &Term) -> bool {
    let count = |wanted: fn(&Term) -> bool| term.parts().filter(|part| wanted(part)).count();
    count(is_comparison)
        == count(|part| part.op == Op::Apply(Opcode::Select) && is_comparison(&part.args[0]))
}

fn is_comparison(term: &Term) -> bool {
    matches!(term.op, Op::Compare(_) | Op::FloatCompare(_))
}
