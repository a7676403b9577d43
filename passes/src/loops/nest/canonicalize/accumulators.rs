//! Keeps a sum in the cell that its result ends up in.
//!
//! ```text
//! s = 0                          c[i] = 0
//! for k < n: s = s + a[k]   =>   for k < n: c[i] = c[i] + a[k]
//! c[i] = s / n                   c[i] = c[i] / n
//! ```
//!
//! A scalar ties its statements to one iteration of the loops around them; a cell does not. This is
//! sound if the cell is overwritten anyway, and nothing looks at it meanwhile.

use crate::analysis::sets::Poly;
use crate::loops::kernel::{Place, Scalar};
use crate::loops::nest::logic::Logic;
use crate::loops::nest::privatization;
use crate::loops::nest::tree::{self, Item, Kind, Nest};

pub(super) fn into_cells(nest: &mut Nest, logic: &Logic) {
    let depths = privatization::depths(nest, logic);
    convert(&mut nest.body, logic, &[], (&depths, 0));
}

fn convert(
    body: &mut Vec<Item>,
    logic: &Logic,
    context: &[Poly],
    (depths, depth): (&[usize], usize),
) {
    for item in body.iter_mut() {
        if let Kind::Loop(lp) = &mut item.kind {
            let inside = lp.inside(item.guard.within(context));
            convert(&mut lp.body, logic, &inside, (depths, depth + 1));
        }
    }
    let own = (0..depths.len()).filter(|&scalar| depth > 0 && depths[scalar] == depth);
    let size = tree::size(body);
    for scalar in own.map(|scalar| Place::Scalar(Scalar(scalar))) {
        if logic.budget.spend(4 * size).is_err() {
            return;
        }
        if let Some(cell) = home(body, &scalar, logic, context) {
            tree::edit(body, &mut |assign| {
                assign.map_places(&mut |place| (*place == scalar).then(|| cell.clone()))
            });
            body.retain(|item| {
                item.as_assign()
                    .is_none_or(|own| own.place != cell || own.value.as_read() != Some(&cell))
            });
        }
    }
}

/// The cell that the last user of `scalar` writes, if that can stand for the scalar.
fn home(body: &[Item], scalar: &Place, logic: &Logic, context: &[Poly]) -> Option<Place> {
    let first = body.iter().position(|item| item.mentions(scalar))?;
    let last = body.iter().rposition(|item| item.mentions(scalar))?;
    let (start, end) = (body[first].as_assign()?, body[last].as_assign()?);
    let cell = end
        .place
        .as_cell()
        .filter(|cell| cell.ty == start.value.ty && !end.is_conditional)?;
    let mut users = body[first..last]
        .iter()
        .filter(|item| item.mentions(scalar));
    let is_overwritten = users
        .clone()
        .all(|item| item.guard.implies(&body[last].guard, logic, context));

    let mut is_hidden = true;
    tree::visit(&body[first + 1..=last], context, &mut |assign, case| {
        let own = usize::from(std::ptr::eq(assign, end));
        let others = assign.cells().take(assign.cells().count() - own);
        is_hidden = is_hidden
            && others
                .into_iter()
                .all(|other| !other.may_overlap(cell, logic, case));
    });
    // If the last item only copies, it is removed, so the others must have written the cell.
    let is_written = body[last].guard.implies(&body[first].guard, logic, context);
    let is_sum = start.place == *scalar && users.any(|item| item.as_loop().is_some());
    (is_sum && is_overwritten && is_hidden && is_written).then(|| end.place.clone())
}
