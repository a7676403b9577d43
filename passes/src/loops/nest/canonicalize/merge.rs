//! Puts together what LLVM split by cases: an unrolled loop, its remainder, and their guards.

use super::reroll::{is_open, reroll, straight};
use crate::analysis::sets::Poly;
use crate::loops::kernel::{Assign, Cell, Place, Term};
use crate::loops::nest::guard::Guard;
use crate::loops::nest::logic::{Logic, counter};
use crate::loops::nest::tree::{Item, Kind, Loop};

pub(super) fn pieces(body: &mut Vec<Item>, logic: &Logic, context: &[Poly]) {
    for item in body.iter_mut() {
        if let Kind::Loop(lp) = &mut item.kind {
            let inside = lp.inside(item.guard.within(context));
            pieces(&mut lp.body, logic, &inside);
            reroll(lp, logic);
        }
    }
    let merger = Merger { logic, context };
    merger.split_first_steps(body);
    while merger
        .merge_twins(body)
        .or_else(|| merger.extend_a_loop(body))
        .is_some()
    {}
    for item in body.iter_mut() {
        item.guard = merger.needed_guard(item);
    }
    body.retain(|item| !item.guard.is_never());
}

struct Merger<'a> {
    logic: &'a Logic,
    context: &'a [Poly],
}

impl Merger<'_> {
    fn excludes(&self, a: &Item, b: &Item) -> bool {
        !a.guard.is_always()
            && !b.guard.is_always()
            && a.guard.excludes(&b.guard, self.logic, self.context)
    }

    fn are_same(&self, guard: &Guard, a: &Assign, b: &Assign) -> bool {
        guard
            .cases(self.context)
            .all(|case| a.is_same(b, self.logic, &case))
    }

    fn union(&self, a: &Guard, b: &Guard) -> Guard {
        let more = b.without(a, self.logic, self.context);
        a.clone().or(more, self.logic, self.context)
    }

    /// Before a loop of `s = s + a[k]`, writes `s = x + a[-1]` as `s = x` and an iteration of that
    /// loop.
    fn split_first_steps(&self, body: &mut Vec<Item>) {
        for at in (0..body.len()).rev() {
            let (guard, Some(step)) = (body[at].guard.clone(), body[at].as_assign()) else {
                continue;
            };
            let next = body[at..].iter().find_map(Item::as_loop);
            let model = next.and_then(|lp| {
                let own = straight(&lp.body)
                    .filter(|own| own.len() == 1 && is_open(own, self.logic, lp.depth))?;
                Some(own[0].map(&|poly| poly.replace(counter(lp.depth), &(-1).into())))
            });
            let Some(model) = model.filter(|model| model.place == step.place) else {
                continue;
            };
            let starts_from = |start: &Term| {
                let value = model
                    .value
                    .replace(&mut self.logic.graph(), &model.place, start);
                let first_step = value.map(|value| Assign {
                    value,
                    ..model.clone()
                });
                start.as_read() != Some(&model.place)
                    && first_step.is_some_and(|own| self.are_same(&guard, &own, step))
            };
            let invariants = step.value.invariants(&self.logic.graph());
            let starts = step.value.leaves().chain(invariants);
            let Some(value) = starts
                .filter(|start| start.ty == step.value.ty)
                .find(starts_from)
            else {
                continue;
            };
            let first = Assign::new(model.place.clone(), value);
            let to_item = |assign| Item {
                guard: guard.clone(),
                kind: Kind::Assign(assign),
            };
            // Setting the cell first might change what the step reads, unless the previous item
            // made the same assignment.
            let was_set = |cell: &Cell| {
                let previous = body[..at].last().filter(|item| item.guard.is_always());
                previous.and_then(Item::as_assign) == Some(&first)
                    && first
                        .value
                        .reads()
                        .filter_map(Place::as_cell)
                        .all(|read| read.array != cell.array)
            };
            match first.place.as_cell() {
                None => drop(body.splice(at..=at, [to_item(first), to_item(model)])),
                Some(cell) if was_set(cell) && !self.logic.may_race => body[at] = to_item(model),
                Some(_) => {}
            }
        }
    }

    /// Makes one item of two that never both run.
    fn merge_twins(&self, body: &mut Vec<Item>) -> Option<()> {
        self.logic.budget.spend(body.len().pow(2) / 2).ok()?;
        let pairs =
            (0..body.len()).flat_map(|late| (0..late).rev().map(move |early| (early, late)));
        let (early, late, at, item) = pairs.into_iter().find_map(|(early, late)| {
            let (first, second) = (&body[early], &body[late]);
            (are_alike(&first.kind, &second.kind) && self.excludes(first, second)).then_some(())?;
            let mut pairs = [(first, second), (second, first)].into_iter();
            let (general, _) = pairs.find(|(own, other)| self.stands_for(&own.kind, other))?;
            // An item may move past items that never run when it does.
            let at = (early + 1..late)
                .find(|&at| !self.excludes(first, &body[at]))
                .unwrap_or(late);
            body[at..late]
                .iter()
                .all(|item| self.excludes(second, item))
                .then_some(())?;
            let guard = self.union(&first.guard, &second.guard);
            Some((
                early,
                late,
                at,
                Item {
                    guard,
                    kind: general.kind.clone(),
                },
            ))
        })?;
        body.remove(late);
        body.insert(at, item);
        body.remove(early);
        Some(())
    }

    /// Whether `own` does what `other` does, where that runs.
    fn stands_for(&self, own: &Kind, other: &Item) -> bool {
        match (own, &other.kind) {
            (Kind::Assign(a), Kind::Assign(b)) => self.are_same(&other.guard, a, b),
            (Kind::Loop(a), Kind::Loop(b)) => {
                let bodies = straight(&a.body).zip(straight(&b.body));
                self.vanishes(&other.guard, &(&a.count - &b.count))
                    && bodies.is_some_and(|(a, b)| {
                        (a.iter().zip(b)).all(|(a, b)| self.are_same(&other.guard, a, b))
                    })
            }
            _ => false,
        }
    }

    /// Adds to some loop the iterations that run right after it or right before it.
    fn extend_a_loop(&self, body: &mut Vec<Item>) -> Option<()> {
        let (range, merged) = (0..body.len()).find_map(|at| {
            let (item, lp) = (&body[at], body[at].as_loop()?);
            self.logic.budget.spend(10 * lp.body.len()).ok()?;
            let length = straight(&lp.body)
                .filter(|own| is_open(own, self.logic, lp.depth))?
                .len();
            let next_loop = || Some((at..at + 2, self.join(item, body.get(at + 1)?)?));
            let step_after = || {
                let steps = self.as_loops(body.get(at + 1..at + 1 + length)?, lp, &lp.count);
                let merged = steps
                    .into_iter()
                    .find_map(|step| self.join(item, &shift(step, &lp.count)))?;
                Some((at..at + 1 + length, merged))
            };
            let step_before = || {
                let steps = self.as_loops(&body[at.checked_sub(length)?..at], lp, &(-1).into());
                let merged = steps.into_iter().find_map(|step| {
                    let back = -&step.as_loop()?.count;
                    self.join(&shift(step, &back), item)
                })?;
                Some((at - length..at + 1, merged))
            };
            next_loop().or_else(step_after).or_else(step_before)
        })?;
        body.splice(range, [merged]);
        Some(())
    }

    /// Copies of `lp` that run once when `step` does, if `step` is iteration `iteration` of `lp`.
    /// Their counts are the bits that its guard tests, in the hope that they are zero otherwise.
    fn as_loops(&self, step: &[Item], lp: &Loop, iteration: &Poly) -> Vec<Item> {
        let Some(guard) = step.first().map(|item| &item.guard) else {
            return Vec::new();
        };
        let is_iteration = step.iter().zip(&lp.body).all(|(actual, model)| {
            let model = model.map(&|poly| poly.replace(counter(lp.depth), iteration));
            let pair = actual.as_assign().zip(model.as_assign());
            actual.guard == *guard && pair.is_some_and(|(a, b)| self.are_same(guard, a, b))
        });
        let bits = guard
            .0
            .iter()
            .flatten()
            .map(|constraint| constraint + 1)
            .chain([1.into()]);
        let counts = bits.filter(|bit| is_iteration && self.vanishes(guard, &(bit - 1)));
        let as_loop = |count| Item {
            guard: guard.clone(),
            kind: Kind::Loop(Loop {
                count,
                ..lp.clone()
            }),
        };
        counts.map(as_loop).collect()
    }

    fn vanishes(&self, guard: &Guard, poly: &Poly) -> bool {
        guard
            .cases(self.context)
            .all(|case| self.logic.vanishes(&case, poly))
    }

    /// The loop that does the work of two, if the second starts where the first ends.
    fn join(&self, first: &Item, second: &Item) -> Option<Item> {
        let (a, b) = (first.as_loop()?, second.as_loop()?);
        let (early, late) = (straight(&a.body)?, straight(&b.body)?);
        let later = Poly::from(counter(a.depth)) + &a.count;
        let goes_on = |(early, late): (&&Assign, &&Assign)| {
            self.are_same(
                &second.guard,
                &early.map(&|poly| poly.replace(counter(a.depth), &later)),
                late,
            )
        };
        let idles = |own: &Guard, other: &Guard, count| {
            self.vanishes(&other.without(own, self.logic, self.context), count)
        };
        let is_natural = |guard: &Guard, count| {
            guard
                .cases(self.context)
                .all(|case| self.logic.implies(&case, count))
        };
        let joins = early.len() == late.len()
            && early.iter().zip(&late).all(goes_on)
            && is_natural(&first.guard, &a.count)
            && is_natural(&second.guard, &b.count)
            && idles(&first.guard, &second.guard, &a.count)
            && idles(&second.guard, &first.guard, &b.count);
        joins.then(|| Item {
            guard: self.union(&first.guard, &second.guard),
            kind: Kind::Loop(Loop {
                count: &a.count + &b.count,
                ..a.clone()
            }),
        })
    }

    /// The guard that `item` needs. A loop needs none against a count that is not positive.
    fn needed_guard(&self, item: &Item) -> Guard {
        let mut context = self.context.to_vec();
        context.extend(item.as_loop().map(|lp| &lp.count - 1));
        if Guard::always().implies(&item.guard, self.logic, &context) {
            return Guard::always();
        }
        // Cases stay disjoint only within the context that they are trimmed in.
        item.guard.trimmed(self.logic, &context)
    }
}

/// A quick look at whether two items may do the same.
fn are_alike(a: &Kind, b: &Kind) -> bool {
    match (a, b) {
        (Kind::Assign(a), Kind::Assign(b)) => a.value.size == b.value.size,
        (Kind::Loop(a), Kind::Loop(b)) => a.body.len() == b.body.len(),
        _ => false,
    }
}

/// The loop `item`, with each iteration doing what the iteration `by` later did.
fn shift(mut item: Item, by: &Poly) -> Item {
    if let Kind::Loop(lp) = &mut item.kind {
        let (iteration, later) = (counter(lp.depth), Poly::from(counter(lp.depth)) + by);
        lp.body = lp
            .body
            .iter()
            .map(|item| item.map(&|poly| poly.replace(iteration, &later)))
            .collect();
    }
    item
}
