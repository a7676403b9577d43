//! Works out how many rounds certainly run.
//!
//! Each exit gives a *lower bound*: a number of rounds in which it is not taken. Whether it is
//! taken right after them is never assumed, so a counter that skips its bound or wraps needs no
//! special care. The original loop, or the exit's own condition, decides what happens next.

use super::affine::{Limit, Linearizer};
use super::body::{Body, Exit};
use super::{Obstacle, Test};
use crate::expr::{Expr, Graph, Node, Order, Sign};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;

pub(crate) struct Count {
    /// In program order, so each may rely on the loads that earlier ones show to happen.
    pub tests: Vec<Test>,
    /// Conditions on the data under which a round must be left to the original loop.
    pub bails: Vec<Expr>,
    /// A bound on the rounds that holds unless a counter wraps. Only the cost model may use it.
    pub likely_most: u64,
}

impl Count {
    /// The exit that ends a round: every round reaches it, and only pure work follows it.
    pub fn closing_exit(body: &Body) -> Option<&Exit> {
        let exit = body.effects.exits.last()?;
        let inputs = body.graph.inputs(exit.stay);
        let closes = exit.branch.is_some()
            && exit.position == body.effects.accesses.len()
            && body.graph.as_const(exit.reached) == Some(1)
            && !inputs.stream
            && inputs.carried == 0;
        closes.then_some(exit)
    }

    /// With `closes`, the last counted round may take the closing exit.
    pub fn of(body: &mut Body, closes: bool) -> Result<Self, Obstacle> {
        let mut counter = Counter {
            g: &mut body.graph,
            linearizer: Linearizer::default(),
            likely_most: None,
        };
        let (exits, mut bails) = (&body.effects.exits, Vec::new());
        let mut leaves_on_data = false;
        for (index, exit) in exits.iter().enumerate() {
            let extra = u64::from(closes && index + 1 == exits.len());
            for stay in counter.g.conjuncts(exit.stay) {
                if counter.bound(stay, extra).is_none() {
                    let leave = counter.g.not(stay);
                    bails.push(counter.g.and(exit.reached, leave));
                    leaves_on_data |= !exit.is_rare;
                }
            }
        }
        let likely_most = counter.likely_most.ok_or(Obstacle::Uncounted)?;
        let mut accesses = body.effects.accesses.iter();
        let native = accesses.any(|access| body.spaces.is_native(access.cell.space));
        if leaves_on_data || native && !bails.is_empty() {
            return Err(Obstacle::EarlyExit);
        }
        let mut tests = counter.linearizer.tests;
        tests.extend(&body.effects.address_tests);
        Ok(Self {
            tests,
            bails,
            likely_most,
        })
    }
}

struct Counter<'a> {
    g: &'a mut Graph,
    linearizer: Linearizer,
    likely_most: Option<u64>,
}

impl Counter<'_> {
    /// Adds tests under which `stay` holds in all counted rounds but the last `extra`.
    fn bound(&mut self, stay: Expr, extra: u64) -> Option<()> {
        if self.g.is_invariant(stay) {
            self.linearizer.tests.push(Test::Holds(stay));
            return Some(());
        }
        if let Some(order) = self.g.as_order(stay) {
            return self.bound_order(order, extra);
        }
        let Node::Compare(IntCC::Equal, a, b) = self.g.node(self.g.as_negation(stay)?) else {
            return None;
        };
        let (a, b) = (self.strided(a)?, self.strided(b)?);
        let step = i128::from(a.1) - i128::from(b.1);
        let gap = if step > 0 {
            self.g.sub(b.0, a.0)
        } else {
            self.g.sub(a.0, b.0)
        };
        if step == 0 {
            self.linearizer.tests.push(Test::Holds(self.g.truth(gap)));
            return Some(());
        }
        self.limit(gap, step, extra)
    }

    fn bound_order(&mut self, order: Order, extra: u64) -> Option<()> {
        let (small, small_step) = self.strided(order.small)?;
        let (large, large_step) = self.strided(order.large)?;
        self.linearizer
            .tests
            .push(Test::Holds(self.g.compare(order.code(), small, large)));
        // While they are in order, a side that moves towards the other cannot wrap.
        if small_step < 0 {
            self.linearizer
                .forbid_wrap(self.g, small, small_step, order.sign);
        }
        if large_step > 0 {
            self.linearizer
                .forbid_wrap(self.g, large, large_step, order.sign);
        }
        let closing = i128::from(small_step) - i128::from(large_step);
        if closing <= 0 {
            self.likely_most.get_or_insert(u64::MAX);
            return Some(());
        }
        let gap = self.g.sub(large, small);
        let room = self.g.binary_const(Opcode::Isub, gap, order.strict);
        self.limit(room, closing, 1 + extra)
    }

    /// Limits the rounds to `room / step + extra`.
    fn limit(&mut self, room: Expr, step: i128, extra: u64) -> Option<()> {
        let step = u64::try_from(step.unsigned_abs()).ok();
        let step = step.filter(|&step| step <= crate::expr::mask(self.g.bits(room)))?;
        self.linearizer
            .tests
            .push(Test::Limit(Limit { room, step, extra }));
        let most = self.g.bounds(room, Sign::Unsigned).hi;
        let signed = self.g.bounds(room, Sign::Signed);
        let most = if signed.width() < most / 2 {
            signed.hi.max(0)
        } else {
            most
        };
        let most = (most as u64 / step).saturating_add(extra);
        self.likely_most = Some(self.likely_most.map_or(most, |known| known.min(most)));
        Some(())
    }

    fn strided(&mut self, e: Expr) -> Option<(Expr, i64)> {
        let regular = self.linearizer.linearize(self.g, e)?;
        self.g.as_strided(regular)
    }
}
