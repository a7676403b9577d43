//! Moves the value of a scalar into the one place that reads it.
//!
//! ```text
//! t = a[i]
//! c[i] = t + 1      =>      c[i] = a[i] + 1
//! ```
//!
//! [`forward`](super::forward) does more, but may read a cell twice where the original read it once.
//! Under a race two reads can disagree. This keeps one read for each of the original's loads.

use crate::analysis::sets::Poly;
use crate::loops::kernel::{Place, Term};
use crate::loops::nest::logic::Logic;
use crate::loops::nest::tree::{self, Item, Kind, Nest};

/// Moves the value of each scalar that is read once to that read. The scalar's own assignment is
/// left dead.
pub(super) fn single_uses(nest: &mut Nest, logic: &Logic) {
    let mut mentions = vec![0; nest.scalars.len()];
    let places = tree::all_assigns(&nest.body).flat_map(|assign| assign.places());

    for scalar in places.filter_map(Place::as_scalar).chain(nest.outputs()) {
        mentions[scalar.0] += 1;
    }
    sink(&mut nest.body, logic, &[], &mentions);
}

/// Makes one statement of updates of a scalar that follow each other. They were kept apart in case
/// they are the copies of an unrolled loop.
pub(super) fn repeated_updates(body: &mut Vec<Item>, logic: &Logic) {
    for item in body.iter_mut() {
        if let Kind::Loop(lp) = &mut item.kind {
            repeated_updates(&mut lp.body, logic);
        }
    }
    body.dedup_by(|later, earlier| {
        let (Kind::Assign(first), Kind::Assign(second)) = (&mut earlier.kind, &later.kind) else {
            return false;
        };
        let is_repeated = first.place.as_scalar().is_some()
            && (&first.place, &earlier.guard) == (&second.place, &later.guard)
            && [&*first, second]
                .iter()
                .all(|own| own.value.reads().any(|read| *read == own.place))
            && logic.budget.spend(10 * first.value.size).is_ok();
        let both = is_repeated.then(|| {
            second
                .value
                .replace(&mut logic.graph(), &first.place, &first.value)
        });
        both.flatten().map(|both| first.value = both).is_some()
    });
}

fn sink(body: &mut [Item], logic: &Logic, context: &[Poly], mentions: &[usize]) {
    let size = tree::size(body);
    for at in 0..body.len() {
        if logic.budget.spend(10 + size / 8).is_err() {
            return;
        }
        let (item, later) = body[at..].split_first_mut().expect("an item");
        match &mut item.kind {
            Kind::Loop(lp) => {
                let inside = lp.inside(item.guard.within(context));
                sink(&mut lp.body, logic, &inside, mentions);
            }
            Kind::Assign(own) => {
                if own.place.as_scalar().is_some_and(|it| mentions[it.0] == 2)
                    && let Some(user) = later.iter().position(|item| item.mentions(&own.place))
                    && later[user].guard.implies(&item.guard, logic, context)
                    && !disturbs(&later[..user], &own.value, logic, context)
                    && let Kind::Assign(user) = &mut later[user].kind
                    && let Some(value) =
                        user.value
                            .replace(&mut logic.graph(), &own.place, &own.value)
                {
                    user.value = value;
                }
            }
        }
    }
}

/// Whether `items` may write something that `term` reads.
fn disturbs(items: &[Item], term: &Term, logic: &Logic, context: &[Poly]) -> bool {
    let mut found = false;
    tree::visit(items, context, &mut |assign, case| {
        found = found || (term.reads()).any(|read| read.may_overlap(&assign.place, logic, case));
    });
    found
}
