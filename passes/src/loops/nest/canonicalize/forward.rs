//! Forward substitution: replaces reads of scalars by what they are known to equal, preferably a
//! memory cell.

use super::substitution::{Frame, Substitution};
use crate::analysis::sets::Poly;
use crate::loops::kernel::{Assign, Place, Term};
use crate::loops::nest::guard::Guard;
use crate::loops::nest::logic::{Logic, MAX_DEPTH, counter};
use crate::loops::nest::tree::{self, Item, Kind, Loop, Nest};

/// How many earlier assignments to one scalar are tried.
const MAX_SOURCES: usize = 3;
/// How many copies in a row are seen through at once.
const MAX_COPIES: usize = 8;

/// What may stand for a scalar.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// A cell, another scalar or a constant.
    Leaves,
    /// As `Leaves`, and also from a loop's previous iteration.
    Iterations,
    Terms,
}

/// Substitutes once through the nest, and says whether that changed anything.
pub(super) fn sweep(nest: &mut Nest, logic: &Logic, reach: Reach) -> bool {
    let mut sweep = Sweep {
        substitution: Substitution {
            logic,
            frames: vec![Frame::of(&[], Vec::new())],
        },
        reach,
        changes: 0,
    };
    sweep.body(std::mem::take(&mut nest.body));
    nest.body = std::mem::take(&mut sweep.substitution.top().before);
    sweep.changes > 0
}

struct Sweep<'a> {
    substitution: Substitution<'a>,
    reach: Reach,
    changes: usize,
}

impl Sweep<'_> {
    fn body(&mut self, body: Vec<Item>) {
        let mut items = body.into_iter();
        while let Some(Item { guard, kind }) = items.next() {
            match kind {
                _ if self.substitution.logic.budget.spend(20).is_err() => {
                    self.substitution.top().before.push(Item { guard, kind });
                }
                Kind::Assign(assign) => self.assign(guard, assign),
                Kind::Loop(lp) => self.enter(guard, lp, items.as_slice()),
            }
        }
    }

    fn assign(
        &mut self,
        guard: Guard,
        Assign {
            place,
            mut value,
            is_conditional,
        }: Assign,
    ) {
        let mut settled: Vec<Place> = Vec::new();
        let mut steps = MAX_COPIES * value.size;
        loop {
            if place.as_scalar().is_some() && value.as_read() == Some(&place) {
                return;
            }
            let is_open = |leaf: &Term| {
                leaf.as_read()
                    .is_some_and(|read| read.as_scalar().is_some() && !settled.contains(read))
            };
            let Some(leaf) = value.leaves().find(is_open).filter(|_| steps > 0) else {
                break;
            };
            steps -= 1;
            let earlier = self
                .substitution
                .frames
                .iter()
                .map(|frame| frame.before.len());
            let work = 30 + 2 * value.size + earlier.sum::<usize>();
            if self.substitution.logic.budget.spend(work).is_err() {
                break;
            }
            let scalar = leaf.as_read().expect("a scalar");
            let mut candidates = self.candidates(&leaf, &guard).into_iter();
            let equal =
                candidates.find(|candidate| self.substitution.are_equal(&guard, &leaf, candidate));
            let graph = || self.substitution.logic.graph();
            match equal.and_then(|equal| value.replace(&mut graph(), scalar, &equal)) {
                Some(better) => {
                    value = better;
                    self.changes += 1;
                }
                _ => settled.push(scalar.clone()),
            }
        }
        let kind = Kind::Assign(Assign {
            place,
            value,
            is_conditional,
        });
        self.substitution.top().before.push(Item { guard, kind });
    }

    /// What the scalar `leaf` was last assigned, and the cells that it was stored to since.
    fn candidates(&self, leaf: &Term, guard: &Guard) -> Vec<Term> {
        let scalar = leaf.as_read().expect("a scalar");
        let (mut sources, mut mirrors) = (Vec::new(), Vec::new());
        'frames: for frame in self.substitution.frames.iter().rev() {
            for item in frame.before.iter().rev() {
                match item.as_assign() {
                    Some(assign) if assign.place == *scalar => {
                        sources.push(assign.value.clone());
                        if item.guard.is_always()
                            || item.guard == *guard
                            || sources.len() == MAX_SOURCES
                        {
                            break 'frames;
                        }
                    }
                    Some(assign) if assign.value == *leaf && assign.place.as_cell().is_some() => {
                        mirrors.push(Term::read(assign.place.clone(), leaf.ty));
                    }
                    _ => {}
                }
            }
            if frame.writes.iter().any(|write| write.0 == *scalar) {
                break;
            }
        }
        sources.retain(|source| source.reads().all(|read| read != scalar));
        let (leaves, terms): (Vec<_>, Vec<_>) =
            sources.into_iter().partition(|term| term.size == 1);
        let terms = terms.into_iter().filter(|_| self.reach == Reach::Terms);
        mirrors.truncate(MAX_SOURCES);
        leaves.into_iter().chain(mirrors).chain(terms).collect()
    }

    /// Substitutes within `lp`, guessing that some scalars equal cells when an iteration ends. A
    /// guess is used in the next iteration, and stands if that iteration confirms it. It is used
    /// after the loop too.
    fn enter(&mut self, guard: Guard, mut lp: Loop, later: &[Item]) {
        let iteration = counter(lp.depth);
        let in_iteration =
            |cell: &Term, when: &Poly| cell.map(&|poly| poly.replace(iteration, when));
        let fetch = |guard: &Guard, (scalar, cell): &(Term, Term), when: &Poly| {
            Item::assign(
                guard.clone(),
                scalar.as_read().expect("a scalar").clone(),
                in_iteration(cell, when),
            )
        };
        let (mut guesses, mut lasts) = (Vec::<(Term, Term)>::new(), Vec::new());
        let (budget, size) = (
            &self.substitution.logic.budget,
            tree::size(&lp.body) + later.len(),
        );
        for (scalar, cell) in self.guesses(&lp) {
            if budget.spend(2 * size).is_err() {
                break;
            }
            let place = scalar.as_read().expect("a scalar");
            if is_read_first(&lp.body, place) {
                let is_new = guesses.iter().all(|guess| guess.0 != scalar);
                if is_new
                    && self.substitution.are_equal(
                        &guard,
                        &scalar,
                        &in_iteration(&cell, &(-1).into()),
                    )
                {
                    guesses.push((scalar, cell));
                }
            } else if is_read_first(later, place) {
                lasts.push((scalar, cell));
            }
        }
        let (logic, outside) = (self.substitution.logic, &self.substitution.top().context);
        lasts.retain(|_| {
            guard
                .cases(outside)
                .all(|case| logic.implies(&case, &(&lp.count - 1)))
        });

        let context = lp.inside(guard.within(&self.substitution.top().context));
        let (changes, previous) = (self.changes, Poly::from(iteration) - 1);
        lp.body = loop {
            let fetches = guesses
                .iter()
                .map(|guess| fetch(&Guard::always(), guess, &previous));
            let body: Vec<_> = fetches.chain(lp.body.iter().cloned()).collect();
            logic.budget.charge(50 + 12 * tree::size(&body));
            self.substitution
                .frames
                .push(Frame::of(&body, context.clone()));
            self.body(body);
            let tried = guesses.len();
            guesses.retain(|(scalar, cell)| {
                self.substitution.are_equal(&Guard::always(), scalar, cell)
            });
            lasts.retain(|(scalar, cell)| {
                self.substitution.are_equal(&Guard::always(), scalar, cell)
            });
            let frame = self.substitution.frames.pop().expect("the loop's frame");
            if guesses.len() == tried {
                break frame.before;
            }
            self.changes = changes;
        };
        self.changes += guesses.len();
        let last = &lp.count - 1;
        let before = &mut self.substitution.top().before;
        before.push(Item {
            guard: guard.clone(),
            kind: Kind::Loop(lp),
        });
        before.extend(
            guesses
                .iter()
                .chain(&lasts)
                .map(|guess| fetch(&guard, guess, &last)),
        );
    }

    /// The scalars that `lp` writes, with the cells that it copies them to or from.
    fn guesses(&self, lp: &Loop) -> Vec<(Term, Term)> {
        // A guess names the first or the last iteration, and a chunk has neither.
        if self.reach != Reach::Iterations || lp.depth == 0 && self.substitution.logic.is_chunked {
            return Vec::new();
        }
        let logic = self.substitution.logic;
        let assigns: Vec<_> = tree::all_assigns(&lp.body).collect();
        let copies = assigns.iter().rev().filter_map(|assign| {
            let target = Term::read(assign.place.clone(), assign.value.ty);
            match (&assign.place, assign.value.as_read()?) {
                (Place::Cell(_), Place::Scalar(_)) => Some((assign.value.clone(), target)),
                (Place::Scalar(_), Place::Cell(_)) => Some((target, assign.value.clone())),
                _ => None,
            }
        });
        let is_plain = |poly: &Poly| {
            !logic.hides(poly, counter(lp.depth))
                && (lp.depth + 1..MAX_DEPTH).all(|depth| !logic.depends_on(poly, counter(depth)))
        };
        let guesses = copies.filter(|(scalar, cell)| {
            assigns
                .iter()
                .any(|assign| Some(&assign.place) == scalar.as_read())
                && cell.polys().all(is_plain)
        });
        guesses.collect()
    }
}

/// Whether the first of `items` that has to do with `scalar` may read it.
fn is_read_first(items: &[Item], scalar: &Place) -> bool {
    let first = items.iter().find(|item| item.mentions(scalar));
    first.is_some_and(|item| {
        item.as_assign()
            .is_none_or(|assign| assign.value.reads().any(|read| read == scalar))
    })
}
