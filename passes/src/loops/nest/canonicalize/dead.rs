//! Removes assignments to scalars that nothing reads.

use crate::analysis::sets::Poly;
use crate::budget::Budget;
use crate::loops::kernel::{Cell, Place};
use crate::loops::nest::guard::{Case, Guard};
use crate::loops::nest::tree::{self, Item, Kind, Nest};

/// The most sweeps. Each looks through one more iteration of a loop, and dead code that is left is
/// harmless.
const MAX_SWEEPS: usize = 4;

/// When a scalar is read later.
#[derive(Clone, PartialEq)]
enum Need {
    Never,
    /// Only under this guard, in the current body.
    Under(Guard),
    Always,
}

pub(super) fn remove(nest: &mut Nest, budget: &Budget) {
    for _ in 0..MAX_SWEEPS {
        if budget.check().is_err() {
            break;
        }
        let mut needs = vec![Need::Never; nest.scalars.len()];
        for scalar in nest.outputs() {
            needs[scalar.0] = Need::Always;
        }
        let before = tree::all_items(&nest.body).count();
        sweep(&mut nest.body, &[], &mut needs, &mut nest.probes, budget);
        if tree::all_items(&nest.body).count() == before {
            break;
        }
    }
}

/// Takes `needs` from the end of `body` to its start, and says which items have a use.
fn propagate(body: &[Item], needs: &mut [Need], mut on_item: impl FnMut(usize, &[Need], bool)) {
    for (index, item) in body.iter().enumerate().rev() {
        let target = item.as_assign().and_then(|assign| assign.place.as_scalar());
        let is_used = target.is_none_or(|scalar| needs[scalar.0] != Need::Never);
        on_item(index, needs, is_used);
        if let Some(need) = target.map(|scalar| &mut needs[scalar.0])
            && (item.guard.is_always()
                || matches!(need, Need::Under(guard) if *guard == item.guard))
        {
            *need = Need::Never;
        }
        if !is_used {
            continue;
        }
        for scalar in reads(item, needs.len()) {
            needs[scalar] = match &needs[scalar] {
                Need::Never => Need::Under(item.guard.clone()),
                Need::Under(guard) if *guard == item.guard => continue,
                _ => Need::Always,
            };
        }
    }
}

/// The scalars that `item` may read before it sets them.
fn reads(item: &Item, scalars: usize) -> Vec<usize> {
    match &item.kind {
        Kind::Assign(assign) => {
            let read = assign.value.reads().filter_map(Place::as_scalar);
            read.map(|scalar| scalar.0).collect()
        }
        Kind::Loop(lp) => exposed(&lp.body, scalars),
    }
}

/// The scalars that `body` may read before it sets them, whatever is needed after it.
fn exposed(body: &[Item], scalars: usize) -> Vec<usize> {
    let mut set: Vec<Option<&Guard>> = vec![None; scalars];
    let mut found = Vec::new();
    for item in body {
        let is_set = |scalar: usize| {
            set[scalar].is_some_and(|guard| guard.is_always() || *guard == item.guard)
        };
        let reads = reads(item, scalars).into_iter();
        found.extend(reads.filter(|&scalar| !is_set(scalar)));
        if let Some(scalar) = item.as_assign().and_then(|assign| assign.place.as_scalar())
            && !set[scalar.0].is_some_and(Guard::is_always)
        {
            set[scalar.0] = Some(&item.guard);
        }
    }
    found.sort_unstable();
    found.dedup();
    found
}

fn sweep(
    body: &mut Vec<Item>,
    context: &[Poly],
    needs: &mut [Need],
    probes: &mut Vec<(Cell, Case)>,
    budget: &Budget,
) {
    let size = tree::size(body);
    budget.charge(30 + 8 * size + needs.len());
    let (mut used, mut after_loops) = (vec![true; body.len()], Vec::new());
    propagate(body, needs, |index, needs, is_used| {
        used[index] = is_used;
        if let Some(lp) = body[index].as_loop() {
            let after = |need: &Need| {
                if *need == Need::Never {
                    Need::Never
                } else {
                    Need::Always
                }
            };
            let mut needs: Vec<_> = needs.iter().map(after).collect();
            for scalar in exposed(&lp.body, needs.len()) {
                needs[scalar] = Need::Always;
            }
            after_loops.push(needs);
        }
    });
    for item in body.iter_mut() {
        if let Kind::Loop(lp) = &mut item.kind {
            let (inside, mut needs) = (
                lp.inside(item.guard.within(context)),
                after_loops.pop().expect("one for each loop"),
            );
            sweep(&mut lp.body, &inside, &mut needs, probes, budget);
        }
    }

    let mut used = used.into_iter();
    let is_dead = |item: &mut Item| {
        used.next() == Some(false) || item.as_loop().is_some_and(|lp| lp.body.is_empty())
    };
    for item in body.extract_if(.., is_dead).collect::<Vec<_>>() {
        // A load that is removed could have trapped, unless another access of the cell stays.
        for cell in item
            .as_assign()
            .into_iter()
            .flat_map(|assign| assign.cells())
        {
            budget.charge(size / 2);
            let alike = body
                .iter()
                .filter(|other| other.guard.is_always() || other.guard == item.guard);
            if !alike
                .filter_map(Item::as_assign)
                .any(|other| other.cells().any(|own| own == cell))
            {
                probes.extend(item.guard.cases(context).map(|case| (cell.clone(), case)));
            }
        }
    }
}
