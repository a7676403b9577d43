//! Finds the loops for which each scalar starts afresh in every iteration.

use super::guard::Guard;
use super::logic::Logic;
use super::tree::{self, Item, Kind, Nest};
use crate::analysis::sets::Poly;
use crate::loops::kernel::{Place, Scalar};

/// For each scalar, how many loops from the top hold all its uses and never hand it to their next
/// iteration. Such a scalar acts as an array with those loops' counters for subscripts.
pub(super) fn depths(nest: &Nest, logic: &Logic) -> Vec<usize> {
    let mut depths = vec![0; nest.scalars.len()];
    let size = tree::size(&nest.body);
    let written = tree::all_assigns(&nest.body).filter_map(|assign| assign.place.as_scalar());
    for scalar in written.filter(|&scalar| nest.outputs().all(|output| output != scalar)) {
        if depths[scalar.0] == 0 && logic.budget.spend(8 * size).is_ok() {
            depths[scalar.0] = depth(&nest.body, scalar, logic);
        }
    }
    depths
}

fn depth(mut body: &[Item], scalar: Scalar, logic: &Logic) -> usize {
    let (scalar, mut context, mut depth) = (Place::Scalar(scalar), Vec::new(), 0);
    loop {
        let mut users = body.iter().filter(|item| item.mentions(&scalar));
        let (
            Some(Item {
                guard,
                kind: Kind::Loop(lp),
            }),
            None,
        ) = (users.next(), users.next())
        else {
            return depth;
        };
        context = lp.inside(guard.within(&context));
        if is_exposed(&lp.body, &scalar, logic, &context) {
            return depth;
        }
        (body, depth) = (&lp.body, depth + 1);
    }
}

/// Whether `body` may read `scalar` before it sets it.
fn is_exposed(body: &[Item], scalar: &Place, logic: &Logic, context: &[Poly]) -> bool {
    let mut set = Guard::NEVER;
    body.iter()
        .filter(|item| item.mentions(scalar))
        .any(|item| {
            let reads = match &item.kind {
                _ if item.guard.implies(&set, logic, context) => false,
                Kind::Assign(assign) => assign.value.reads().any(|read| read == scalar),
                Kind::Loop(lp) => {
                    // A loop that does not run reads nothing.
                    let runs = [context, &[&lp.count - 1]].concat();
                    !item.guard.implies(&set, logic, &runs)
                        && is_exposed(
                            &lp.body,
                            scalar,
                            logic,
                            &lp.inside(item.guard.within(context)),
                        )
                }
            };
            if item
                .as_assign()
                .is_some_and(|assign| assign.place == *scalar)
            {
                set.0.extend(item.guard.0.iter().cloned());
            }
            reads
        })
}
