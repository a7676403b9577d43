//! Proves two terms equal at a point, by substituting the assignments before it, backwards.

use crate::analysis::sets::Poly;
use crate::loops::kernel::{Place, Term};
use crate::loops::nest::guard::{Case, Guard};
use crate::loops::nest::logic::{Logic, counter};
use crate::loops::nest::tree::{self, Item, Kind};

/// How often one proof may split on a guard. Each split recurses.
const MAX_SPLITS: u32 = 10;

/// The statements and loops that lead to one point of the nest.
pub(super) struct Substitution<'a> {
    pub logic: &'a Logic,
    /// The top of the nest, and then each loop around the point.
    pub frames: Vec<Frame>,
}

pub(super) struct Frame {
    /// The items of this body that come before the point.
    pub before: Vec<Item>,
    pub context: Case,
    /// All that the loop's body writes, with constraints that hold when it does.
    pub writes: Vec<(Place, Case)>,
}

impl Frame {
    pub fn of(body: &[Item], context: Case) -> Self {
        Self {
            before: Vec::new(),
            writes: writes(body, &context),
            context,
        }
    }
}

fn writes(body: &[Item], context: &[Poly]) -> Vec<(Place, Case)> {
    let scalars = tree::all_assigns(body).filter(|assign| assign.place.as_scalar().is_some());
    let mut writes: Vec<_> = scalars
        .map(|assign| (assign.place.clone(), Case::new()))
        .collect();
    tree::visit(body, context, &mut |assign, case| {
        writes.extend(
            assign
                .place
                .as_cell()
                .map(|_| (assign.place.clone(), case.to_vec())),
        );
    });
    writes
}

impl Substitution<'_> {
    pub fn top(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the top of the nest")
    }

    /// Whether `a` equals `b` at the point, whenever `guard` holds.
    pub fn are_equal(&self, guard: &Guard, a: &Term, b: &Term) -> bool {
        let level = self.frames.len() - 1;
        let frame = &self.frames[level];
        self.logic.budget.charge(20 + 2 * frame.context.len());
        let mut cases = guard.cases(&frame.context);
        cases.all(|case| {
            self.prove(
                [a.clone(), b.clone()],
                case,
                (level, frame.before.len()),
                MAX_SPLITS,
            )
        })
    }

    /// Proves the goal at the point before item `index` of frame `level`.
    fn prove(
        &self,
        mut goal: [Term; 2],
        mut case: Case,
        (mut level, mut index): (usize, usize),
        splits: u32,
    ) -> bool {
        let logic = self.logic;
        loop {
            if logic
                .budget
                .spend(10 + goal[0].size + goal[1].size)
                .is_err()
            {
                return false;
            } else if goal[0].is_same(&goal[1], logic, &case) {
                return true;
            }
            let reads: Vec<&Place> = goal.iter().flat_map(Term::reads).collect();
            let disturbs = |(place, case): (&Place, &[Poly])| {
                reads
                    .iter()
                    .any(|read| read.may_overlap(place, logic, case))
            };
            let item = loop {
                let frame = &self.frames[level];
                let Some(previous) = index.checked_sub(1) else {
                    // Any iteration of the loop may have come before.
                    let moves = |poly: &Poly| logic.depends_on(poly, counter(level - 1));
                    if level == 0
                        || goal.iter().flat_map(Term::polys).any(moves)
                        || frame
                            .writes
                            .iter()
                            .any(|(place, case)| disturbs((place, case)))
                    {
                        return false;
                    }
                    case.retain(|poly| !moves(poly));
                    (level, index) = (level - 1, self.frames[level - 1].before.len());
                    continue;
                };
                index = previous;
                let item = &frame.before[index];
                if self.may_write(item, &reads, &case) {
                    break item;
                }
            };

            let spelled_out = item
                .guard
                .0
                .iter()
                .any(|own| own.iter().all(|poly| case.contains(poly)));
            if spelled_out {
                match self.before(item, &goal, &case) {
                    Some(earlier) => goal = earlier,
                    None => return false,
                }
                continue;
            }
            let holds =
                |goal, case| splits > 0 && self.prove(goal, case, (level, index), splits - 1);
            let runs = Guard::always().and(&item.guard, logic, &case);
            if !runs.is_never() {
                let skipped = Guard::always().without(&runs, logic, &case);
                return runs.cases(&case).all(|case| {
                    self.before(item, &goal, &case)
                        .is_some_and(|goal| holds(goal, case))
                }) && skipped.cases(&case).all(|case| holds(goal.clone(), case));
            }
        }
    }

    fn may_write(&self, item: &Item, reads: &[&Place], case: &[Poly]) -> bool {
        let overlaps = |place: &Place, case: &[Poly]| {
            reads
                .iter()
                .any(|read| read.may_overlap(place, self.logic, case))
        };
        match &item.kind {
            Kind::Assign(assign) => overlaps(&assign.place, case),
            Kind::Loop(lp) => {
                self.logic.budget.charge(10 + 4 * lp.body.len());
                let mut found = false;
                if tree::all_assigns(&lp.body).any(|assign| overlaps(&assign.place, &[])) {
                    let inside = lp.inside(item.guard.within(case));
                    tree::visit(&lp.body, &inside, &mut |assign, case| {
                        found = found || overlaps(&assign.place, case)
                    });
                }
                found
            }
        }
    }

    /// What must be equal before `item` runs, for `goal` to be equal after it.
    fn before(&self, item: &Item, goal: &[Term; 2], case: &[Poly]) -> Option<[Term; 2]> {
        let (logic, assign) = (self.logic, item.as_assign()?);
        if logic.may_race && assign.cells().next().is_some() {
            return None;
        }
        logic.budget.spend(2 * (goal[0].size + goal[1].size)).ok()?;
        let earlier = |term: &Term| {
            let written = term
                .reads()
                .filter(|read| read.may_overlap(&assign.place, logic, case));
            let written: Vec<_> = written.collect();
            written
                .iter()
                .all(|read| read.is_same(&assign.place, logic, case))
                .then_some(())?;
            term.substitute(&mut logic.graph(), |read| {
                written.contains(&read).then(|| assign.value.clone())
            })
        };
        Some([earlier(&goal[0])?, earlier(&goal[1])?])
    }
}
