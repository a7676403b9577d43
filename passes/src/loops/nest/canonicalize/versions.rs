//! Picks one of the two versions that LLVM makes of a loop whose arrays may overlap.
//!
//! It is the one for pointers that lie far apart, and its condition joins the test before the nest.

use crate::analysis::sets::{Poly, Var};
use crate::loops::nest::guard::{Case, Guard};
use crate::loops::nest::logic::Logic;
use crate::loops::nest::tree::{Item, Kind};

pub(super) fn choose(body: &mut Vec<Item>, logic: &mut Logic) {
    body.retain_mut(|item| {
        if let Kind::Loop(lp) = &mut item.kind {
            choose(&mut lp.body, logic);
        }
        let Some(runs) = holds_when_apart(&item.guard, logic) else {
            return true;
        };
        let guard = std::mem::replace(&mut item.guard, Guard::always());
        let test = if runs {
            guard
        } else {
            Guard::always().without(&guard, logic, &[])
        };
        logic.test(test);
        runs
    });
}

/// Whether `guard` holds when the pointers lie far apart. None unless it only compares pointers,
/// and does not care which is the greater.
fn holds_when_apart(guard: &Guard, logic: &Logic) -> Option<bool> {
    let compares_pointers = |poly: &Poly| {
        let pointers = poly.filter(|monomial, _| !monomial.vars().all(|var| logic.is_size(var)));
        logic.is_fixed(poly) && matches!(pointers.terms(), [(_, 1), (_, -1)] | [(_, -1), (_, 1)])
    };
    let holds = |order: f64| {
        let value = |var: Var| {
            if logic.is_size(var) {
                1.0
            } else {
                order * f64::from(var.0) * 1e12
            }
        };
        guard
            .0
            .iter()
            .any(|case: &Case| case.iter().all(|poly| poly.estimate(value) >= 0.0))
    };
    let is_about_pointers = !guard.is_always() && guard.0.iter().flatten().all(compares_pointers);
    (is_about_pointers && holds(1.0) == holds(-1.0)).then(|| holds(1.0))
}
