//! Rolls up the iteration of an innermost loop, with its recurrences and reductions.

use crate::analysis::expr::{Expr, Graph, Memo, Node};
use crate::loops::analysis::{Cell, Iteration, Spaces, reroll};

impl Iteration {
    /// The shortest iteration of which this one is several copies.
    pub fn rerolled(self, g: &mut Graph, spaces: &Spaces) -> Self {
        let mut roots = self.roots();
        roots.extend(self.stores.iter().map(|&(cell, _)| cell.contents(g)));

        let mut strides = Vec::new();
        for e in g.reachable(roots) {
            if let Node::Load(_, address) = g.node(e)
                && let Some((_, stride)) = g.as_strided(address).filter(|at| at.1 != 0)
            {
                strides.push((stride, i64::from(g.ty(e).bytes())));
            }
        }
        let mut candidates = reroll::factors(&strides).filter(|_| !strides.is_empty());
        let rolled = candidates.find_map(|copies| {
            let rolled = self.roll(g, copies)?;
            // Where copies share one load, each would get its own, and under a race those can differ.
            let [before, after] =
                [&self, &rolled].map(|iteration| iteration.racing_loads(g, spaces));
            (before == after * copies).then_some(rolled)
        });
        rolled.unwrap_or(self)
    }

    fn racing_loads(&self, g: &Graph, spaces: &Spaces) -> i64 {
        let races = |&e: &Expr| {
            matches!(g.node(e), Node::Load(space, _) if spaces.is_concurrent(space))
                && !g.is_invariant(e)
        };
        g.reachable(self.roots()).into_iter().filter(races).count() as i64
    }

    fn roll(&self, g: &mut Graph, copies: i64) -> Option<Self> {
        g.budget.check().ok()?;
        let mut iteration = self.slowed(g, copies)?;
        let mut unroller = Unroller {
            memo: iteration.guess_recurrences(g)?,
            g,
            copies,
        };
        for recurrence in &mut iteration.recurrences {
            if let Some(reduction) = &mut recurrence.reduction {
                reduction.terms = unroller.first_exprs(&reduction.terms)?;
                continue;
            }
            let unrolled = (0..copies).fold(recurrence.current, |e, _| unroller.next(e));
            if unrolled != recurrence.next {
                return None;
            }
            recurrence.next = unroller.next(recurrence.current);
        }
        iteration.bails = unroller.first_exprs(&iteration.bails)?;
        iteration.stores = unroller.firsts(&iteration.stores, |unroller, (cell, value)| {
            let address = unroller.next(cell.address);
            (Cell { address, ..cell }, unroller.next(value))
        })?;
        Some(iteration)
    }

    /// The same work, described by a counter that takes `copies` steps in each original iteration.
    fn slowed(&self, g: &mut Graph, copies: i64) -> Option<Self> {
        let (mut memo, mut divisible) = (Memo::default(), true);
        let mut slow = |e| {
            g.rebuild(e, &mut memo, &mut |g, e| match g.node(e) {
                Node::Affine { start, step } => {
                    let step = g.divide_exactly(step, copies);
                    divisible &= step.is_some();
                    Some(step.map_or(e, |step| g.affine(start, step)))
                }
                _ => g.is_invariant(e).then_some(e),
            })
        };
        let mut iteration = self.clone();
        iteration.copies = copies;
        iteration.map_roots(&mut slow);
        for (cell, _) in &mut iteration.stores {
            cell.address = slow(cell.address);
        }
        divisible.then_some(iteration)
    }

    /// Maps each recurrence to what it probably becomes after one copy.
    fn guess_recurrences(&self, g: &mut Graph) -> Option<Memo> {
        let recurrences = || self.recurrences.iter().filter(|r| r.reduction.is_none());
        // This finds what each recurrence would hold if the loop had always been running, in terms
        // of memory alone.
        let (mut steady, mut solved) = (Vec::new(), 0);
        while let Some(recurrence) = recurrences().find(|recurrence| {
            g.inputs(recurrence.current).carried & solved == 0
                && g.inputs(recurrence.next).carried & !solved == 0
        }) {
            let next = g.substitute(recurrence.next, &mut steady.iter().copied().collect());
            steady.push((
                recurrence.current,
                g.advance(next, -self.copies, &mut Memo::default()),
            ));
            solved |= g.inputs(recurrence.current).carried;
        }
        let moving = steady.iter().filter(|&&(_, value)| !g.is_invariant(value));
        let mut as_recurrence: Memo = moving.map(|&(current, value)| (value, current)).collect();
        let guesses = steady.iter().map(|&(current, value)| {
            let later = g.advance(value, 1, &mut Memo::default());
            (current, g.substitute(later, &mut as_recurrence))
        });
        (steady.len() == recurrences().count()).then(|| guesses.collect())
    }
}

struct Unroller<'a> {
    g: &'a mut Graph,
    copies: i64,
    /// What expressions are one copy later.
    memo: Memo,
}

impl Unroller<'_> {
    fn next(&mut self, e: Expr) -> Expr {
        self.g.advance(e, 1, &mut self.memo)
    }

    fn first_exprs(&mut self, exprs: &[Expr]) -> Option<Vec<Expr>> {
        self.firsts(exprs, Self::next)
    }

    /// The items of the first copy, if all `items` are those and their successors.
    fn firsts<T: Copy + PartialEq>(
        &mut self,
        items: &[T],
        next: impl Fn(&mut Self, T) -> T,
    ) -> Option<Vec<T>> {
        let (copies, budget) = (self.copies, self.g.budget.clone());
        let found = reroll::copies_of(items, (copies, &budget), |&item| next(self, item), T::eq)?;
        Some(found.iter().map(|positions| items[positions[0]]).collect())
    }
}
