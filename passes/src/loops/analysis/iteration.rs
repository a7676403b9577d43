//! Sorts a loop's variables into first-order recurrences and reductions, and says what they end as.

use super::body::Body;
use super::memory::{Cell, Spaces};
use super::reduction::{self, Combine, Found, Reduction};
use super::{Count, Test, position};
use crate::analysis::expr::{Expr, Graph, Memo, Node, Range, Sign, int};
use crate::ir::flow::Edge;
use crate::loops::Refusal;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};

/// What the lanes of a vector stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Group {
    Iterations,
    /// Statements of one iteration that stand side by side. The iterations then run in their order.
    Statements,
}

/// A loop-carried variable that is not an induction variable.
#[derive(Clone, Debug)]
pub(crate) struct Recurrence {
    /// Its value when an iteration begins, which is a `Node::Carried`.
    pub current: Expr,
    pub init: Expr,
    /// Its value when an iteration ends. In a first-order recurrence, this does not depend on
    /// `current`, even through other variables.
    pub next: Expr,
    pub reduction: Option<Reduction>,
    /// A `Node::Later`: the last `next` of a recurrence, or all of a reduction's terms combined.
    pub result: Expr,
    refusal: Refusal,
}

/// The exit that ends an iteration, with the values that it has in the last iteration that ran.
#[derive(Clone, Debug)]
pub(crate) struct Closing {
    pub edge: Edge,
    pub stay: Expr,
    pub args: Vec<Expr>,
}

/// What each iteration must do, in a form whose iterations can run side by side.
#[derive(Clone, Debug)]
pub(crate) struct Iteration {
    /// How many of these iterations make one of the original loop's.
    pub copies: i64,
    pub stores: Vec<(Cell, Expr)>,
    /// Conditions under which an iteration must be left to the original loop.
    pub bails: Vec<Expr>,
    pub recurrences: Vec<Recurrence>,
    /// See [`Effects::branches`](super::Effects::branches).
    pub branches: Vec<Expr>,
    /// A `Node::Later`: how many of the original's iterations ran, which is at least one.
    pub done: Expr,
    /// Each of the body's variables after those iterations.
    pub finals: Vec<Expr>,
    pub closing: Option<Closing>,
    /// The first number of a `Node::Carried` that is not in use.
    next_variable: usize,
}

impl Iteration {
    /// An iteration that does nothing.
    pub fn empty(g: &mut Graph) -> Self {
        Self {
            copies: 1,
            stores: Vec::new(),
            bails: Vec::new(),
            recurrences: Vec::new(),
            branches: Vec::new(),
            done: g.leaf(Node::Later(0), types::I64),
            finals: Vec::new(),
            closing: None,
            next_variable: 0,
        }
    }

    /// The iteration of `body`, in which no recurrence is taken for a reduction yet.
    pub fn of(g: &mut Graph, spaces: &Spaces, body: &Body) -> Result<(Self, Count), Refusal> {
        let mut iteration = Self::empty(g);
        iteration.next_variable = body.variables.len();
        iteration.stores.clone_from(&body.effects.stores);
        iteration.branches.clone_from(&body.effects.branches);
        iteration.find_recurrences(g, body);
        // A way out of the loop from within it would keep Cranelift from hoisting the original's invariants.
        if !body.is_warm {
            iteration.closing = iteration.find_closing(g, body);
        }
        let count = Count::of(g, spaces, body, iteration.closing.is_some())?;
        iteration.bails.clone_from(&count.bails);

        for variable in &body.variables {
            g.budget.check()?;
            let value = iteration.at_end(g, variable.next, variable.refusal())?;
            iteration.finals.push(value);
        }
        Ok((iteration, count))
    }

    /// Makes sure that iterations can run side by side, if `tests` hold.
    pub fn find_reductions(&mut self, g: &mut Graph, tests: &mut Vec<Test>) -> Result<(), Refusal> {
        // These read an extreme, which is a reduction only once nothing does.
        for index in 0..self.recurrences.len() {
            if let Some((found, limit)) =
                position::find(g, &self.recurrences[index], &self.recurrences)
            {
                // Put first, it is not taken for the loop's own count.
                tests.insert(0, limit);
                self.reduce(g, index, found, tests)?;
            }
        }
        // Narrowing one recurrence may allow another that reads it to be narrowed.
        for _ in 0..self.recurrences.len() {
            let indexes = 0..self.recurrences.len();
            if indexes
                .filter(|&index| self.narrow(g, index, tests))
                .count()
                == 0
            {
                break;
            }
        }
        for index in 0..self.recurrences.len() {
            g.budget.check()?;
            self.classify(g, index, tests)?;
        }
        Ok(())
    }

    /// Takes the integer sums of at least so many `terms` for reductions.
    pub fn find_sums(&mut self, g: &mut Graph, terms: usize) {
        let is_long =
            |own: &Reduction| own.combine == Combine::Int(Opcode::Iadd) && own.terms.len() >= terms;
        for index in 0..self.recurrences.len() {
            let is_int = g.ty(self.recurrences[index].current).is_int();
            if is_int && g.budget.spend(self.recurrences.len().pow(2)).is_ok() {
                let (mut trial, mut tests) = (self.clone(), Vec::new());
                if trial.classify(g, index, &mut tests).is_ok()
                    && tests.is_empty()
                    && trial.recurrences[index]
                        .reduction
                        .as_ref()
                        .is_some_and(is_long)
                {
                    *self = trial;
                }
            }
        }
    }

    /// The expressions that each iteration computes.
    pub fn roots(&self) -> Vec<Expr> {
        let mut roots: Vec<_> = self.stores.iter().map(|&(_, value)| value).collect();
        roots.extend(&self.bails);
        for recurrence in &self.recurrences {
            match &recurrence.reduction {
                Some(reduction) => roots.extend(&reduction.terms),
                None => roots.push(recurrence.next),
            }
        }
        roots
    }

    /// Replaces each of the [`roots`](Self::roots), and each branch's condition.
    pub fn map_roots(&mut self, mut map: impl FnMut(Expr) -> Expr) {
        let stored = self.stores.iter_mut().map(|(_, value)| value);
        let carried = self
            .recurrences
            .iter_mut()
            .flat_map(|r| match &mut r.reduction {
                Some(reduction) => &mut reduction.terms[..],
                None => std::slice::from_mut(&mut r.next),
            });
        for root in stored
            .chain(&mut self.bails)
            .chain(carried)
            .chain(&mut self.branches)
        {
            *root = map(*root);
        }
    }

    /// Adds a recurrence for each variable whose current value is used. Of the others, only the
    /// final value is needed.
    fn find_recurrences(&mut self, g: &mut Graph, body: &Body) {
        let exits = body
            .effects
            .exits
            .iter()
            .flat_map(|exit| [exit.stay, exit.reached]);
        let nexts = body.variables.iter().map(|variable| variable.next);
        let used = variables_in(g, self.roots().into_iter().chain(exits).chain(nexts));
        for variable in &body.variables {
            if g.inputs(variable.current).carried & used != 0 {
                self.push(
                    g,
                    [variable.current, variable.init, variable.next],
                    variable.refusal(),
                );
            }
        }
    }

    fn push(&mut self, g: &mut Graph, [current, init, next]: [Expr; 3], refusal: Refusal) -> Expr {
        let result = g.leaf(Node::Later(1 + self.recurrences.len() as u32), g.ty(next));
        self.recurrences.push(Recurrence {
            current,
            init,
            next,
            reduction: None,
            result,
            refusal,
        });
        result
    }

    /// Finds the closing exit, by which the fast copy can leave without a last iteration of the
    /// original loop. None if the exit needs a variable's value from the start of the iteration.
    fn find_closing(&mut self, g: &mut Graph, body: &Body) -> Option<Closing> {
        let exit = Count::closing_exit(g, body)?;
        let (stay, (edge, args)) = (exit.stay, exit.branch.clone()?);
        let mut trial = self.clone();
        let mut at_end = |e| trial.at_end(g, e, Refusal::EarlyExit).ok();
        let stay = at_end(stay)?;
        let args = args.into_iter().map(at_end).collect::<Option<_>>()?;
        let added = &trial.recurrences[self.recurrences.len()..];
        (variables_in(g, added.iter().map(|recurrence| recurrence.next)) == 0).then(|| {
            *self = trial;
            Closing { edge, stay, args }
        })
    }

    /// `e` as the last iteration that ran computed it. Adds a recurrence for each piece of data in it.
    fn at_end(&mut self, g: &mut Graph, e: Expr, refusal: Refusal) -> Result<Expr, Refusal> {
        let last = g.binary_const(Opcode::Isub, self.done, 1);
        let mut fits = true;
        let value = g.rebuild(e, &mut Memo::default(), &mut |g, e| {
            if g.is_regular(e) {
                return Some(g.in_iteration(e, last));
            }
            if let Some(known) = self.recurrences.iter().find(|r| r.next == e) {
                return Some(known.result);
            }
            let is_data = g.inputs(e).stream && g.inputs(e).carried == 0;
            (is_data || matches!(g.node(e), Node::Carried(_))).then(|| {
                let number = self.next_variable;
                self.next_variable += 1;
                fits &= number < 64;
                let current = g.leaf(Node::Carried(number.min(63) as u32), g.ty(e));
                let unread = g.constant(g.ty(e), 0);
                self.push(g, [current, unread, e], refusal)
            })
        });
        fits.then_some(value).ok_or(Refusal::TooLarge("variables"))
    }

    /// Whether a recurrence's next value depends on its current one.
    fn is_cyclic(&self, g: &Graph, index: usize) -> bool {
        let mut reached = g.inputs(self.recurrences[index].next).carried;
        for _ in &self.recurrences {
            for other in &self.recurrences {
                if g.inputs(other.current).carried & reached != 0 {
                    reached |= g.inputs(other.next).carried;
                }
            }
        }
        reached & g.inputs(self.recurrences[index].current).carried != 0
    }

    /// Gives a variable a narrower type if all its values fit one, given that the first does.
    fn narrow(&mut self, g: &mut Graph, index: usize, tests: &mut Vec<Test>) -> bool {
        if g.budget.spend(self.recurrences.len().pow(2) / 4).is_err() {
            return false;
        }
        let old = self.recurrences[index].clone();
        let (Node::Carried(number), Node::Later(later), None) =
            (g.node(old.current), g.node(old.result), &old.reduction)
        else {
            return false;
        };
        let candidates = if !g.ty(old.current).is_int() {
            Vec::new()
        } else if self.is_cyclic(g, index) {
            declared_types(g, &old)
        } else {
            recurrence_types(g, &old)
        };
        for (bits, sign) in candidates {
            let (wide, narrow) = (g.ty(old.current), int(bits));
            let current = g.leaf(Node::Carried(number), narrow);
            let result = g.leaf(Node::Later(later), narrow);
            let mut memo = Memo::default();
            memo.insert(old.current, g.resize(current, wide, sign));
            memo.insert(old.result, g.resize(result, wide, sign));
            let next = g.substitute(old.next, &mut memo);
            let wrapped = g.wrap(old.init, bits, sign);
            let starts_narrow = g.compare(IntCC::Equal, wrapped, old.init);
            if !g.fits(next, bits, sign) || g.as_const(starts_narrow) == Some(0) {
                continue;
            }
            tests.push(Test::Holds(starts_narrow));
            self.map_roots(|e| g.substitute(e, &mut memo));
            self.map_finals(|e| g.substitute(e, &mut memo));
            self.recurrences[index] = Recurrence {
                current,
                init: g.resize(old.init, narrow, sign),
                next: g.resize(next, narrow, sign),
                result,
                ..old
            };
            return true;
        }
        false
    }

    fn map_finals(&mut self, mut map: impl FnMut(Expr) -> Expr) {
        let exit_args = self
            .closing
            .iter_mut()
            .flat_map(|closing| &mut closing.args);
        for e in self.finals.iter_mut().chain(exit_args) {
            *e = map(*e);
        }
    }

    /// Checks that a variable which depends on itself is a reduction that nothing else in the loop
    /// reads.
    fn classify(
        &mut self,
        g: &mut Graph,
        index: usize,
        tests: &mut Vec<Test>,
    ) -> Result<(), Refusal> {
        let own = &self.recurrences[index];
        if own.reduction.is_some() || !self.is_cyclic(g, index) {
            return Ok(());
        }
        let found = reduction::find(g, own, self.done).ok_or(own.refusal)?;
        self.reduce(g, index, found, tests)
    }

    fn reduce(
        &mut self,
        g: &mut Graph,
        index: usize,
        found: Found,
        tests: &mut Vec<Test>,
    ) -> Result<(), Refusal> {
        let old = self.recurrences[index].clone();
        tests.extend(found.tests.into_iter().map(Test::Holds));
        self.bails.extend(found.bails);
        self.recurrences[index].reduction = Some(found.reduction);
        self.recurrences[index].result = found.total;
        if variables_in(g, self.roots()) & g.inputs(old.current).carried != 0 {
            return Err(old.refusal);
        }
        let mut memo = Memo::from_iter([(old.result, found.last)]);
        self.map_finals(|e| g.substitute(e, &mut memo));
        Ok(())
    }
}

fn variables_in(g: &Graph, exprs: impl IntoIterator<Item = Expr>) -> u64 {
    exprs
        .into_iter()
        .fold(0, |all, e| all | g.inputs(e).carried)
}

/// The narrow types that hold a recurrence's later values, and its first if anything is known of it.
fn recurrence_types(g: &Graph, recurrence: &Recurrence) -> Vec<(u32, Sign)> {
    let wide = g.bits(recurrence.current);
    let unknown = g.range(recurrence.init).width() == Range::of_type(wide, Sign::Signed).width();
    let types = [8, 16, 32]
        .into_iter()
        .flat_map(|bits| Sign::BOTH.map(|sign| (bits, sign)));
    let holds = |&(bits, sign): &(u32, Sign)| {
        bits < wide
            && g.fits(recurrence.next, bits, sign)
            && (unknown || g.fits(recurrence.init, bits, sign))
    };
    types.filter(holds).collect()
}

/// The narrow types that the source program gave a variable, as its masks and extensions show.
fn declared_types(g: &Graph, variable: &Recurrence) -> Vec<(u32, Sign)> {
    let parts = g.reachable([variable.next]).into_iter();
    let extensions = parts.filter_map(|e| {
        let (narrow, sign) = g.as_extension(e)?;
        let wraps_it = g.node(narrow) == Node::Unary(Opcode::Ireduce, variable.current);
        (wraps_it || e == variable.next).then_some((g.bits(narrow), sign))
    });
    extensions.collect()
}
