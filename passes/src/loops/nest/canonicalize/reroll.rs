//! Rolls up a loop whose body is several copies of a shorter one.

use crate::analysis::sets::Poly;
use crate::loops::nest::guard::Guard;
use crate::loops::nest::logic::{Logic, counter};
use crate::loops::nest::term::Place;
use crate::loops::nest::tree::{Assign, Item, Kind, Loop};

const MAX_COPIES: usize = 32;

/// The assignments of a body that holds no loop and no guard.
pub(super) fn straight(body: &[Item]) -> Option<Vec<&Assign>> {
    let assigns = body
        .iter()
        .map(|item| item.as_assign().filter(|_| item.guard.is_always()));
    assigns.collect()
}

/// Whether a loop's counter appears in `assigns` only where it can be replaced.
pub(super) fn is_open(assigns: &[&Assign], logic: &Logic, depth: usize) -> bool {
    let mut polys = assigns.iter().flat_map(|assign| assign.polys());
    !polys.any(|poly| logic.hides(poly, counter(depth)))
}

pub(super) fn reroll(lp: &mut Loop, logic: &Logic, inside: &[Poly]) {
    let iteration = counter(lp.depth);
    sort_stores(lp);
    let assigns: Option<Vec<_>> = lp.body.iter().map(Item::as_assign).collect();
    let Some(assigns) = assigns.filter(|assigns| is_open(assigns, logic, lp.depth)) else {
        return;
    };
    // With an odd count, the last iteration leaves halfway.
    let not_last = Guard(vec![vec![&lp.count - &iteration.into() - 2]]);
    let whole = lp
        .body
        .iter()
        .take_while(|item| item.guard.is_always())
        .count();
    if lp.body[whole..].iter().any(|item| item.guard != not_last) {
        return;
    }
    let roll = |copies: usize| {
        let length = assigns.len() / copies;
        if length * copies != assigns.len() || whole % length != 0 || whole == 0 {
            return None;
        }
        let size: usize = assigns[..length].iter().map(|own| own.value.size).sum();
        logic.budget.spend(40 * size).ok()?;
        let copies = copies as i64;
        let slow = |poly: &Poly| {
            let stride = poly.per(iteration).divided_by(copies).unwrap_or_default();
            poly.replace(iteration, &0.into()) + &(&stride * &iteration.into())
        };
        let first: Vec<_> = assigns[..length]
            .iter()
            .map(|assign| assign.map(&slow))
            .collect();
        let is_copy = |(copy, actual): (i64, &[&Assign])| {
            let fast = Poly::from(iteration) * copies + copy;
            let mut pairs = first.iter().zip(actual);
            pairs.all(|(model, actual)| {
                model
                    .map(&|poly| poly.replace(iteration, &fast))
                    .is_same(actual, logic, inside)
            })
        };
        let skipped = ((assigns.len() - whole) / length) as i64;
        (0..)
            .zip(assigns.chunks(length))
            .all(is_copy)
            .then(|| (first, &lp.count * copies - skipped))
    };
    if let Some((body, count)) = (2..=MAX_COPIES.min(assigns.len())).rev().find_map(roll) {
        let to_item = |assign| Item {
            guard: Guard::always(),
            kind: Kind::Assign(assign),
        };
        (lp.body, lp.count) = (body.into_iter().map(to_item).collect(), count);
    }
}

/// LLVM shuffles stores that cannot meet. This puts them in the order in which the loop moves.
fn sort_stores(lp: &mut Loop) {
    let offsets = || {
        let assigns = straight(&lp.body)?;
        let first = assigns.first()?.place.as_cell()?;
        let sign = first
            .address
            .per(counter(lp.depth))
            .terms()
            .last()?
            .1
            .signum();
        let offset = |assign: &&Assign| {
            let cell = assign
                .place
                .as_cell()
                .filter(|cell| (cell.array, cell.ty) == (first.array, first.ty))?;
            let is_alone = assign
                .value
                .reads()
                .filter_map(Place::as_cell)
                .all(|read| read.array != cell.array || read == cell);
            let offset = cell.address.distance_from(&first.address)?;
            (is_alone && offset % cell.size() == 0).then(|| offset * sign)
        };
        assigns.iter().map(offset).collect::<Option<Vec<_>>>()
    };
    if let Some(offsets) = offsets() {
        // The sort is stable, so stores to one cell keep their order.
        let mut items: Vec<_> = offsets.into_iter().zip(lp.body.drain(..)).collect();
        items.sort_by_key(|entry| entry.0);
        lp.body.extend(items.into_iter().map(|entry| entry.1));
    }
}
