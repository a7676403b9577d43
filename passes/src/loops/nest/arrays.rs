//! Sorts accesses into arrays, and finds the bytes that each array spans.
//!
//! The sorting is a guess from example values of the parameters. It is made true by the test that
//! different arrays do not overlap, so a wrong guess only sends the nest to its original.

use super::guard::Case;
use super::logic::{Definition, Logic};
use super::tree::{self, Item, Kind, Nest};
use crate::analysis::expr::Space;
use crate::analysis::sets::Poly;
use crate::loops::Refusal;
use crate::loops::kernel::{Cell, Place};
use rustc_hash::FxHashMap;

const MAX_ARRAYS: usize = 32;
const MAX_ENDS: usize = 12;
/// The least stride, in bytes, that is assumed when judging whether two accesses are near each
/// other.
const NEAR: f64 = 32.0;

/// Accesses from one pointer, and the offsets from it that they reach in the example.
struct Cluster {
    space: Space,
    pointer: Poly,
    reach: (f64, f64),
    /// The offset at which each access starts in the example, and how far one iteration moves it at
    /// most.
    origins: Vec<(f64, f64)>,
    addresses: Vec<Poly>,
}

pub(super) fn identify(nest: &mut Nest, logic: &Logic) -> Result<(), Refusal> {
    let mut clusters = Vec::new();
    gather(&nest.body, logic, &[Vec::new()], &mut clusters)?;
    if clusters.len() > MAX_ARRAYS {
        return Err(Refusal::TooLarge("arrays"));
    }
    let mut arrays = FxHashMap::default();
    for (array, cluster) in clusters.into_iter().enumerate() {
        arrays.extend(
            cluster
                .addresses
                .into_iter()
                .map(|address| ((cluster.space, address), array)),
        );
    }
    tree::edit(&mut nest.body, &mut |assign| {
        assign.map_places(&mut |place| {
            let cell = place.as_cell()?;
            Some(
                Cell {
                    array: arrays[&(cell.space, cell.address.clone())],
                    ..cell.clone()
                }
                .into(),
            )
        });
    });
    Ok(())
}

/// `corners` are the counters in the first, second and last iterations of the loops around `body`.
fn gather(
    body: &[Item],
    logic: &Logic,
    corners: &[Vec<f64>],
    clusters: &mut Vec<Cluster>,
) -> Result<(), Refusal> {
    for item in body.iter().filter(|item| {
        item.as_assign()
            .is_none_or(|assign| assign.cells().next().is_some())
    }) {
        logic.budget.spend(2 * corners.len())?;
        let holds = |corner: &&Vec<f64>| {
            item.guard
                .0
                .iter()
                .any(|case| case.iter().all(|poly| logic.sample(poly, corner) >= 0.0))
        };
        let mut reached: Vec<_> = corners.iter().filter(holds).collect();
        if reached.is_empty() {
            reached.extend(corners);
        }
        match &item.kind {
            Kind::Assign(assign) => {
                for cell in assign.cells() {
                    logic.budget.spend(150 + 2 * clusters.len())?;
                    add(cell, logic, &reached, clusters);
                }
            }
            Kind::Loop(lp) => {
                logic.budget.spend(15 * reached.len())?;
                let iterations = reached.into_iter().flat_map(|corner| {
                    let last = (logic.sample(&lp.count, corner) - 1.0).max(0.0);
                    [0.0, last.min(1.0), last].map(|iteration| [&corner[..], &[iteration]].concat())
                });
                gather(&lp.body, logic, &iterations.collect::<Vec<_>>(), clusters)?;
            }
        }
    }
    Ok(())
}

fn add(cell: &Cell, logic: &Logic, corners: &[&Vec<f64>], clusters: &mut Vec<Cluster>) {
    let pointer = cell
        .address
        .filter(|monomial, _| !monomial.vars().all(|var| logic.is_size(var)));
    let offset = &cell.address - &pointer;
    let offsets = corners.iter().map(|corner| logic.sample(&offset, corner));
    let (low, high) = offsets.fold((f64::MAX, f64::MIN), |(low, high), at| {
        (low.min(at), high.max(at))
    });
    let is_index = |var| logic.moves(var) || !logic.is_param(var);
    let origin = logic.sample(
        &offset.filter(|monomial, _| !monomial.vars().any(is_index)),
        &[],
    );
    let strides = offset
        .vars()
        .filter(|&var| is_index(var))
        .map(|var| logic.sample(&offset.per(var), &[]).abs());
    let stride = strides.fold(NEAR, f64::max);
    // The parts of an unrolled loop divide its count between them, so their ranges touch without
    // overlapping.
    let slack = if offset
        .vars()
        .any(|var| matches!(logic.definition(var), Some(Definition::Floor(..))))
    {
        stride
    } else {
        0.0
    };
    let mut own = Cluster {
        space: cell.space,
        pointer,
        reach: (low - slack, high + cell.size() as f64 + slack),
        origins: vec![(origin, stride)],
        addresses: vec![cell.address.clone()],
    };
    // The ranges of an array's border and its inside also only touch, but they start close
    // together.
    let is_near = |&(start, step): &(f64, f64)| (start - origin).abs() <= 1.5 * step.max(stride);
    while let Some(at) = clusters.iter().position(|other| {
        (other.space, &other.pointer) == (own.space, &own.pointer)
            && (other.reach.0 < own.reach.1 && own.reach.0 < other.reach.1
                || other.origins.iter().any(is_near))
    }) {
        let other = clusters.remove(at);
        own.reach = (
            own.reach.0.min(other.reach.0),
            own.reach.1.max(other.reach.1),
        );
        own.origins.extend(other.origins);
        own.addresses.extend(other.addresses);
    }
    clusters.push(own);
}

/// The bytes that an array spans: from the least of `starts` to the greatest of `ends`, which are
/// polynomials of parameters.
#[derive(Clone, Default)]
pub(super) struct Span {
    pub starts: Vec<Bound>,
    /// The bounds just past the last byte.
    pub ends: Vec<Bound>,
}

/// A bound that counts only where a condition on the parameters holds.
#[derive(Clone)]
pub(super) struct Bound {
    pub value: Poly,
    pub condition: Case,
}

impl Span {
    /// Takes in the `size` bytes from `address`, wherever `case` holds.
    pub fn cover(
        &mut self,
        logic: &Logic,
        case: &[Poly],
        address: &Poly,
        size: i64,
    ) -> Result<(), Refusal> {
        logic.budget.spend(50)?;
        let (Some(start), Some(last)) = (logic.lowest(case, address), logic.highest(case, address))
        else {
            return if logic.is_empty(case) {
                Ok(())
            } else {
                Err(Refusal::Unbounded)
            };
        };
        for (known, value, sign) in [
            (&mut self.starts, start, -1),
            (&mut self.ends, last + size, 1),
        ] {
            // The remainder of an unrolled loop lies past the end of its array when it does not run.
            let is_quotient = |var| matches!(logic.definition(var), Some(Definition::Floor(..)));
            let decides = |poly: &&Poly| {
                logic.is_fixed(poly) && poly.vars().any(|var| is_quotient(var) && value.has(var))
            };
            let new = Bound {
                condition: case.iter().filter(decides).cloned().collect(),
                value,
            };
            let is_beyond = |a: &Bound, b: &Bound| {
                a.condition.iter().all(|poly| b.condition.contains(poly))
                    && logic.follows(&[], &((&a.value - &b.value) * sign))
            };
            if !known.iter().any(|old| is_beyond(old, &new)) {
                known.retain(|old| !is_beyond(&new, old));
                known.push(new);
            }
            if known.len() > MAX_ENDS {
                return Err(Refusal::TooLarge("the spread of accesses"));
            }
        }
        Ok(())
    }
}

pub(super) struct Array {
    pub space: Space,
    pub span: Span,
    pub is_written: bool,
}

/// The arrays that the tree touches.
pub(super) fn measure(nest: &Nest, logic: &Logic) -> Result<Vec<Array>, Refusal> {
    let (mut arrays, mut outcome) = (std::collections::BTreeMap::new(), Ok(()));
    tree::visit(&nest.body, &[], &mut |assign, case| {
        for cell in assign.cells() {
            let new = || Array {
                space: cell.space,
                span: Span::default(),
                is_written: false,
            };
            let array = arrays.entry(cell.array).or_insert_with(new);
            array.is_written |=
                matches!(&assign.place, Place::Cell(own) if own.array == cell.array);
            outcome =
                outcome.and_then(|()| array.span.cover(logic, case, &cell.address, cell.size()));
        }
    });
    outcome.map(|()| arrays.into_values().collect())
}
