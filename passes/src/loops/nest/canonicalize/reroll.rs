//! Rolls up a loop whose body is several copies of a shorter one.

use crate::analysis::sets::Poly;
use crate::loops::analysis::reroll::{copies_of, factors};
use crate::loops::kernel::{Assign, Place};
use crate::loops::nest::guard::Guard;
use crate::loops::nest::logic::{Logic, counter};
use crate::loops::nest::tree::{Item, Kind, Loop};
use std::collections::BTreeSet;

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

pub(super) fn reroll(lp: &mut Loop, logic: &Logic) {
    let assigns: Option<Vec<_>> = lp.body.iter().map(Item::as_assign).collect();
    let Some(assigns) = assigns.filter(|assigns| is_open(assigns, logic, lp.depth)) else {
        return;
    };
    // With an odd count, the last iteration leaves halfway.
    let iteration = counter(lp.depth);
    let not_last = Guard(vec![vec![&lp.count - &iteration.into() - 2]]);
    let whole = lp
        .body
        .iter()
        .take_while(|item| item.guard.is_always())
        .count();
    if whole == 0 || lp.body[whole..].iter().any(|item| item.guard != not_last) {
        return;
    }
    let polys = assigns.iter().flat_map(|assign| assign.polys());
    let strides = polys.map(|poly| poly.per(iteration));
    let strides: Vec<_> = strides
        .flat_map(|own| Vec::from_iter(own.terms().iter().map(|term| (term.1, 1))))
        .collect();
    let is_shuffled = whole == assigns.len() && are_independent(&assigns);

    let roll = |copies: i64| {
        let length = assigns.len() / copies as usize;
        (length * copies as usize == assigns.len() && whole % length == 0).then_some(())?;
        let operands: usize = assigns.iter().map(|own| own.places().count()).sum();
        logic.budget.spend(40 * operands).ok()?;
        let slow = |poly: &Poly| {
            let stride = poly.per(iteration).divided_by(copies).unwrap_or_default();
            poly.replace(iteration, &0.into()) + &(&stride * &iteration.into())
        };
        let slowed: Vec<_> = assigns.iter().map(|assign| assign.map(&slow)).collect();
        let later = Poly::from(iteration) + 1;
        let next = |assign: &Assign| assign.map(&|poly| poly.replace(iteration, &later));
        let is_same = |a: &Assign, b: &Assign| a.is_same(b, logic, &[]);
        let mut found = copies_of(&slowed, (copies, &logic.budget), next, is_same)?;
        found.sort_unstable();
        let is_in_order = found.iter().enumerate().all(|(first, positions)| {
            positions
                .iter()
                .copied()
                .eq((first..assigns.len()).step_by(length))
        });
        let body = found.iter().map(|positions| Item {
            guard: Guard::always(),
            kind: Kind::Assign(slowed[positions[0]].clone()),
        });
        let skipped = ((assigns.len() - whole) / length) as i64;
        (is_in_order || is_shuffled).then(|| (body.collect(), &lp.count * copies - skipped))
    };
    if let Some(rolled) = factors(&strides).find_map(roll) {
        ((lp.body, lp.count), lp.has_lanes) = (rolled, false);
    }
}

/// Whether `assigns` store to different elements of one array, and read no other element of it.
/// LLVM shuffles such stores.
fn are_independent(assigns: &[&Assign]) -> bool {
    let offset = |assign: &&Assign| {
        let (first, cell) = (assigns[0].place.as_cell()?, assign.place.as_cell()?);
        let mut reads = assign.value.reads().filter_map(Place::as_cell);
        let is_alone = (cell.array, cell.ty) == (first.array, first.ty)
            && reads.all(|read| read.array != cell.array || read == cell);
        let offset = cell.address.distance_from(&first.address);
        offset.filter(|offset| is_alone && offset % cell.size() == 0)
    };
    let offsets: Option<BTreeSet<_>> = assigns.iter().map(offset).collect();
    offsets.is_some_and(|offsets| offsets.len() == assigns.len())
}
