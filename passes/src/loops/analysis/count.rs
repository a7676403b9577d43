//! Works out how many iterations certainly run.
//!
//! Each exit gives a *lower bound*: a number of iterations in which it is not taken. Whether it is
//! taken right after them is never assumed, so a counter that skips its bound or wraps needs no
//! special care. The original loop, or the exit's own condition, decides what happens next.

use super::Spaces;
use super::Test;
use super::affine::{Limit, Linearizer};
use super::body::{Body, Exit};
use crate::analysis::expr::{Expr, Graph, Memo, Node, Order, Sign};
use crate::loops::Refusal;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};

#[derive(Clone)]
pub(crate) struct Count {
    /// The tests that bound the count. They are in program order, so each may rely on the loads
    /// that earlier ones show to happen.
    pub tests: Vec<Test>,
    /// Conditions on the data under which an iteration must be left to the original loop.
    pub bails: Vec<Expr>,
    /// Whether one of them is how the loop usually ends.
    pub is_search: bool,
    /// A bound on the iterations that holds unless a counter wraps. Only the cost model may use it.
    pub likely_most: u64,
    /// How many iterations the fuel pays for.
    pub fuel: Option<Limit>,
    /// The fuel that an iteration uses on its cheapest path.
    pub least_paid: Option<u64>,
    /// How many may run between two polls for an epoch.
    pub chunk: Option<u64>,
}

impl Count {
    /// The exit that ends an iteration: every iteration reaches it, and only pure work follows it.
    /// It is none to a trap, which only the original's own check may lead to.
    pub fn closing_exit<'a>(g: &Graph, body: &'a Body) -> Option<&'a Exit> {
        let exit = body.effects.exits.last()?;
        let inputs = g.inputs(exit.stay);
        let closes = exit.branch.is_some()
            && !exit.is_rare
            && exit.position == body.effects.accesses.len()
            && g.as_const(exit.reached) == Some(1)
            && !inputs.stream
            && inputs.carried == 0;
        closes.then_some(exit)
    }

    /// The least of the limits that are constants. No more iterations than that can be counted on.
    pub fn constant_bound(&self, g: &mut Graph) -> Option<u64> {
        let limits = self.tests.iter().filter_map(|test| match test {
            Test::Limit(limit) => {
                let iterations = limit.iterations(g);
                g.as_const(iterations)
            }
            Test::Holds(_) => None,
        });
        limits.min()
    }

    /// Counts the iterations of `body`. With `closes`, the last counted one may take the closing
    /// exit.
    pub fn of(g: &mut Graph, spaces: &Spaces, body: &Body, closes: bool) -> Result<Self, Refusal> {
        let mut linearizer = Linearizer::default();
        linearizer.done = body.done;
        let (exits, mut open) = (&body.effects.exits, Vec::new());
        for (index, exit) in exits.iter().enumerate() {
            let extra = u64::from(closes && index + 1 == exits.len());
            for stay in g.conjuncts(exit.stay) {
                if linearizer.bound(g, stay, extra).is_none() {
                    open.push((exit, stay, extra));
                }
            }
        }
        // A division is too slow for exits that are hardly ever taken.
        open.retain(|&(exit, stay, extra)| {
            exit.is_rare || linearizer.bound_by_division(g, stay, extra).is_none()
        });
        let leaves_on_data = open.iter().any(|own| !own.0.is_rare);
        let is_search = (open.iter()).any(|own| !own.0.is_rare && g.inputs(own.1).stream);
        let bail = |(exit, stay, _): (&Exit, Expr, u64)| {
            let leave = g.not(stay);
            g.and(exit.reached, leave)
        };
        let bails = Vec::from_iter(open.into_iter().map(bail));
        let likely_most = match linearizer.likely_most {
            Some(most) => most,
            None if is_search && body.is_warm => u64::MAX,
            None if is_search => return Err(Refusal::EarlyExit),
            None => return Err(Refusal::Uncounted),
        };
        let mut accesses = body.effects.accesses.iter();
        if accesses.any(|access| spaces.is_native(access.cell.space)) && !bails.is_empty() {
            return Err(Refusal::EarlyExit);
        }
        let mut tests = linearizer.tests;
        tests.extend(&body.effects.tests);
        Ok(Self {
            tests,
            bails,
            is_search: leaves_on_data,
            likely_most,
            fuel: None,
            least_paid: None,
            chunk: None,
        })
    }
}

impl Linearizer {
    /// Adds tests under which `stay` holds in all counted iterations but the last `extra`.
    pub(super) fn bound(&mut self, g: &mut Graph, stay: Expr, extra: u64) -> Option<()> {
        if g.is_invariant(stay) {
            self.tests.push(Test::Holds(stay));
            return Some(());
        }
        if let Some(order) = g.as_order(stay) {
            return self.bound_order(g, order, extra);
        }
        let Node::Compare(IntCC::Equal, a, b) = g.node(g.as_negation(stay)?) else {
            return None;
        };
        let (a, b) = (self.strided(g, a)?, self.strided(g, b)?);
        let step = i128::from(a.1) - i128::from(b.1);
        let gap = if step > 0 {
            g.sub(b.0, a.0)
        } else {
            g.sub(a.0, b.0)
        };
        if step == 0 {
            self.tests.push(Test::Holds(g.truth(gap)));
            return Some(());
        }
        self.limit(g, gap, step, extra)
    }

    fn bound_order(&mut self, g: &mut Graph, order: Order, extra: u64) -> Option<()> {
        let (small, small_step) = self.strided(g, order.small)?;
        let (large, large_step) = self.strided(g, order.large)?;
        self.tests
            .push(Test::Holds(g.compare(order.code(), small, large)));
        // While the comparison holds, a side that moves towards the other cannot wrap.
        if small_step < 0 {
            self.forbid_wrap(g, small, small_step, order.sign);
        }
        if large_step > 0 {
            self.forbid_wrap(g, large, large_step, order.sign);
        }
        let closing = i128::from(small_step) - i128::from(large_step);
        if closing <= 0 {
            self.likely_most.get_or_insert(u64::MAX);
            return Some(());
        }
        let gap = g.sub(large, small);
        let room = g.binary_const(Opcode::Isub, gap, order.strict);
        self.limit(g, room, closing, 1 + extra)
    }

    /// As [`bound`](Self::bound), for a counter that rises to its bound by a step that is known only
    /// at run time.
    fn bound_by_division(&mut self, g: &mut Graph, stay: Expr, extra: u64) -> Option<()> {
        let (counter, end, order) = match (g.as_order(stay), g.as_negation(stay)) {
            (Some(order), _) => (order.small, order.large, Some(order)),
            (_, Some(equal)) => match g.node(equal) {
                Node::Compare(IntCC::Equal, a, b) => (a, b, None),
                _ => return None,
            },
            _ => return None,
        };
        let Node::Affine { start, step } = g.node(counter) else {
            return None;
        };
        (g.is_invariant(end) && g.as_const(step).is_none()).then_some(())?;
        let (rises, gap) = (
            g.compare_const(IntCC::SignedGreaterThan, step, 0),
            g.sub(end, start),
        );
        self.tests.push(Test::Holds(rises));
        let (room, extra) = match order {
            None => (gap, extra),
            Some(order) => {
                self.tests
                    .push(Test::Holds(g.compare(order.code(), start, end)));
                (g.binary_const(Opcode::Isub, gap, order.strict), 1 + extra)
            }
        };
        let steps = g.binary(Opcode::Udiv, room, step);
        self.limit(g, steps, 1, extra)
    }

    /// Limits the iterations to `room / step + extra`.
    fn limit(&mut self, g: &mut Graph, room: Expr, step: i128, extra: u64) -> Option<()> {
        let step = u64::try_from(step.unsigned_abs()).ok();
        let step = step.filter(|&step| step <= crate::analysis::expr::mask(g.bits(room)))?;
        self.tests.push(Test::Limit(Limit { room, step, extra }));
        let mut at_first = Memo::from_iter(self.done.map(|done| (done, g.constant(types::I64, 0))));
        let room = if at_first.is_empty() {
            room
        } else {
            g.substitute(room, &mut at_first)
        };
        let most = g.bounds(room, Sign::Unsigned).hi;
        let signed = g.bounds(room, Sign::Signed);
        let most = if signed.width() < most / 2 {
            signed.hi.max(0)
        } else {
            most
        };
        let most = (most as u64 / step).saturating_add(extra);
        self.likely_most = Some(self.likely_most.map_or(most, |known| known.min(most)));
        Some(())
    }

    fn strided(&mut self, g: &mut Graph, e: Expr) -> Option<(Expr, i64)> {
        let regular = self.linearize(g, e)?;
        g.as_strided(regular)
    }
}
