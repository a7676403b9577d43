//! The operations of each statement, in the form that the estimates read.

use super::first;
use crate::analysis::expr::{Expr, Graph, Node, Operator};
use crate::analysis::sets::Poly;
use crate::loops::cost::{Price, Unit};
use crate::loops::kernel::{Operand, Place, Term};
use crate::loops::nest::logic::{MAX_DEPTH, counter, depth_of};
use crate::loops::nest::model::Model;
use cranelift_codegen::ir::Type;
use rustc_hash::FxHashMap;

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    Load(Place),
    Store(Place),
    Compute(Unit),
    /// A constant, or a value from before the nest.
    Held,
}

pub(super) struct Operation {
    /// A number that equal operations of different statements share.
    pub id: usize,
    pub kind: Kind,
    /// The counters that it depends on.
    pub counters: u8,
    /// For an access, the counters that move it by one element.
    pub contiguous: u8,
    /// Whether an earlier statement has it too.
    pub is_repeated: bool,
    /// The counters that each operand depends on.
    pub operands: Vec<u8>,
    /// Whether it is a store that must test for a change first.
    pub is_conditional: bool,
}

/// What makes two operations equal.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Operand(Operand, Type),
    Invariant(Expr),
    /// An operator, with its type and the ids of its operands.
    Operator(Operator, Type, Vec<usize>),
}

/// The distinct operations of each statement, its store last.
pub(super) fn operations(model: &Model, g: &Graph) -> Vec<Vec<Operation>> {
    let (mut ids, mut all) = (FxHashMap::default(), Vec::new());
    for (index, statement) in model.statements.iter().enumerate() {
        let (assign, earlier) = (&statement.assign, ids.len());
        let mut list = of_term(&assign.value, model, g, &mut ids);
        for operation in &mut list {
            operation.is_repeated = operation.id < earlier;
        }
        list.push(Operation {
            id: usize::MAX - index,
            kind: Kind::Store(assign.place.clone()),
            counters: counters_of(&assign.place, model),
            contiguous: contiguous(&assign.place),
            is_repeated: false,
            operands: Vec::from_iter(list.last().map(|value| value.counters)),
            is_conditional: assign.is_conditional,
        });
        all.push(list);
    }
    all
}

fn of_term(
    term: &Term,
    model: &Model,
    g: &Graph,
    ids: &mut FxHashMap<Key, usize>,
) -> Vec<Operation> {
    let mut operation = |key, kind, counters| {
        let next = ids.len();
        Operation {
            id: *ids.entry(key).or_insert(next),
            contiguous: if let Kind::Load(place) = &kind {
                contiguous(place)
            } else {
                0
            },
            kind,
            counters,
            is_repeated: false,
            operands: Vec::new(),
            is_conditional: false,
        }
    };
    let mut list = Vec::new();
    for (operand, ty) in &term.operands {
        let kind =
            (operand.as_read()).map_or(Kind::Compute(Unit::Other), |read| Kind::Load(read.clone()));
        list.push(operation(
            Key::Operand(operand.clone(), *ty),
            kind,
            counters_in_operand(operand, model),
        ));
    }
    let mut positions = FxHashMap::default();
    for e in term.nodes(g) {
        if let Node::Operand(number) = g.node(e) {
            positions.insert(e, number as usize);
            continue;
        }
        let own = match g.operator(e).zip(Price::of_node(g, e)) {
            None => operation(Key::Invariant(e), Kind::Held, 0),
            Some((operator, price)) => {
                let parts: Vec<&Operation> = g
                    .operands(e)
                    .iter()
                    .map(|own| &list[positions[own]])
                    .collect();
                let key =
                    Key::Operator(operator, g.ty(e), parts.iter().map(|own| own.id).collect());
                let operands: Vec<_> = parts.iter().map(|own| own.counters).collect();
                let counters = operands.iter().fold(0, |all, own| all | own);
                Operation {
                    operands,
                    ..operation(key, Kind::Compute(price.unit), counters)
                }
            }
        };
        positions.insert(e, list.len());
        list.push(own);
    }
    list
}

pub(super) fn counters_in_operand(operand: &Operand, model: &Model) -> u8 {
    match operand {
        Operand::Read(place) => counters_of(place, model),
        Operand::Index(poly) => counters_in(poly),
    }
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

/// The cycles from reading `place` to the value of `term`.
pub(super) fn latency(g: &Graph, term: &Term, place: &Place) -> f64 {
    let mut latencies = FxHashMap::<Expr, f64>::default();
    for e in term.nodes(g) {
        let own = match (g.node(e), Price::of_node(g, e)) {
            (Node::Operand(number), _) => {
                (term.operands[number as usize].0.as_read() == Some(place)).then_some(0.0)
            }
            (_, None) => None,
            (_, Some(price)) => {
                let operands = g
                    .operands(e)
                    .into_iter()
                    .filter_map(|own| latencies.get(&own).copied());
                operands
                    .reduce(f64::max)
                    .map(|before| before + price.latency)
            }
        };
        latencies.extend(own.map(|own| (e, own)));
    }
    (term
        .formula()
        .and_then(|formula| latencies.get(&formula).copied()))
    .unwrap_or(0.0)
}
