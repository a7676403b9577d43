//! A nest as a tree of counted loops and guarded assignments.

use super::guard::{Case, Guard};
use super::logic::counter;
use crate::analysis::sets::Poly;
use crate::loops::kernel::{Assign, Cell, Place, Scalar, Term};
use cranelift_codegen::ir::{Block, Type, Value};
use std::collections::BTreeSet;

/// The counter of nests with a loop that was unrolled, because its variables repeat.
pub(super) const WITH_PERIOD: &str = "with a period";

#[derive(Default)]
pub(super) struct Nest {
    pub body: Vec<Item>,
    pub scalars: Vec<Type>,
    /// The values that code after the nest uses, and the scalars that end up holding them.
    pub results: Vec<(Value, Scalar)>,
    /// The scalars that hold what the next iteration of the outermost loop would be given.
    pub handed_back: Vec<Scalar>,
    /// Bytes that the original reads though the tree no longer does, and where it does so.
    pub probes: Vec<(Cell, Case)>,
    /// What was undone to lift it, by the names of counters.
    pub undone: BTreeSet<&'static str>,
}

impl Nest {
    /// Whether some vector loop is not rolled up.
    pub fn has_lanes(&self) -> bool {
        all_items(&self.body)
            .filter_map(Item::as_loop)
            .any(|lp| lp.has_lanes)
    }

    /// The scalars whose last values are needed.
    pub fn outputs(&self) -> impl Iterator<Item = Scalar> {
        let results = self.results.iter().map(|result| result.1);
        results.chain(self.handed_back.iter().copied())
    }
}

#[derive(Clone)]
pub(super) struct Item {
    /// When it runs, given that the enclosing body does.
    pub guard: Guard,
    pub kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Assign(Assign),
    Loop(Loop),
}

/// Its counter runs from 0 to `count - 1`, and not at all if `count` is not positive.
#[derive(Clone)]
pub(super) struct Loop {
    /// The header of the original loop. None for the loop within a fill or a copy.
    pub header: Option<Block>,
    pub depth: usize,
    pub count: Poly,
    /// Whether the body holds the lanes of vectors, one after another.
    pub has_lanes: bool,
    pub body: Vec<Item>,
}

impl Loop {
    /// What holds in the body, if `outside` holds around the loop.
    pub fn inside(&self, mut outside: Case) -> Case {
        let counter = Poly::from(counter(self.depth));
        outside.push(&self.count - &counter - 1);
        outside.push(counter);
        outside
    }
}

impl Item {
    pub fn assign(guard: Guard, place: Place, value: Term) -> Self {
        Self {
            guard,
            kind: Kind::Assign(Assign::new(place, value)),
        }
    }

    pub fn as_assign(&self) -> Option<&Assign> {
        match &self.kind {
            Kind::Assign(assign) => Some(assign),
            Kind::Loop(_) => None,
        }
    }

    pub fn as_loop(&self) -> Option<&Loop> {
        match &self.kind {
            Kind::Loop(lp) => Some(lp),
            Kind::Assign(_) => None,
        }
    }

    pub fn mentions(&self, place: &Place) -> bool {
        let mut assigns = all_assigns(std::slice::from_ref(self));
        assigns.any(|assign| assign.places().any(|own| own == place))
    }

    pub fn map(&self, map: &impl Fn(&Poly) -> Poly) -> Self {
        let kind = match &self.kind {
            Kind::Assign(assign) => Kind::Assign(assign.map(map)),
            Kind::Loop(lp) => Kind::Loop(Loop {
                count: map(&lp.count),
                body: lp.body.iter().map(|item| item.map(map)).collect(),
                ..*lp
            }),
        };
        Self {
            guard: self.guard.map(map),
            kind,
        }
    }
}

/// The items of `body` and of the loops in it, in program order.
pub(super) fn all_items(body: &[Item]) -> impl Iterator<Item = &Item> {
    let mut stack: Vec<&Item> = body.iter().rev().collect();
    std::iter::from_fn(move || {
        let item = stack.pop()?;
        stack.extend(
            item.as_loop()
                .into_iter()
                .flat_map(|lp| lp.body.iter().rev()),
        );
        Some(item)
    })
}

pub(super) fn all_assigns(body: &[Item]) -> impl Iterator<Item = &Assign> {
    all_items(body).filter_map(Item::as_assign)
}

/// How many nodes a walk over `body` and its terms visits.
pub(super) fn size(body: &[Item]) -> usize {
    let size = |item: &Item| 1 + item.as_assign().map_or(0, |assign| assign.value.size);
    all_items(body).map(size).sum()
}

/// Calls `visit` on each assignment, with constraints that hold whenever it runs.
pub(super) fn visit<'a>(
    body: &'a [Item],
    context: &[Poly],
    visit: &mut impl FnMut(&'a Assign, &[Poly]),
) {
    for item in body {
        let case = item.guard.within(context);
        match &item.kind {
            Kind::Assign(assign) => visit(assign, &case),
            Kind::Loop(lp) => self::visit(&lp.body, &lp.inside(case), visit),
        }
    }
}

pub(super) fn edit(body: &mut [Item], edit: &mut impl FnMut(&mut Assign)) {
    for item in body {
        match &mut item.kind {
            Kind::Assign(assign) => edit(assign),
            Kind::Loop(lp) => self::edit(&mut lp.body, edit),
        }
    }
}
