//! Limits how many iterations of an innermost loop run between two polls.

use crate::analysis::expr::{Expr, Graph, Memo, Range, Sign};
use crate::host::Poll;
use crate::loops::Refusal;
use crate::loops::analysis::{Combine, Home, Limit, Polls, Variable};
use crate::loops::cost::Price;
use crate::loops::kernel::vector::Op;
use crate::loops::kernel::{Innermost, VectorBody};
use cranelift_codegen::ir::Opcode;

/// Vector code may take this many instructions for each unit of fuel that its cheapest path pays.
const MAX_UNPAID: u64 = 8;

impl Innermost {
    /// Sets the limits of its count. `work` bounds the scalar instructions and the bytes of a chunk.
    pub(super) fn limit_by(
        &mut self,
        g: &mut Graph,
        polls: &Polls,
        work: u64,
    ) -> Result<(), Refusal> {
        if polls.of_kind(Poll::Epoch).is_some() {
            let bytes: u64 = self
                .streams
                .0
                .iter()
                .map(|own| own.stride.unsigned_abs())
                .sum();
            self.count.chunk = Some(work / (1 + self.body.effects.weight.at(0.5) as u64 + bytes));
        }
        if let Some(fuel) = self.fuel(polls) {
            let cost = self.fuel_cost(g, fuel)?;
            self.count.least_paid = Some(cost.lo as u64);
            self.count.fuel = Some(Limit {
                room: Polls::room(g, fuel.init),
                step: cost.hi.max(1) as u64,
                extra: 0,
            });
        }
        Ok(())
    }

    /// How many iterations must run for fuel to pay for `body` and for `tests`. Lanes compute every
    /// arm, and its invariants ahead, while fuel pays only for the arms that are taken.
    pub(super) fn paying_iterations(
        &self,
        g: &Graph,
        (body, group): (&VectorBody, i64),
        tests: &[Expr],
    ) -> Result<u64, Refusal> {
        let Some(paid) = self.count.least_paid else {
            return Ok(0);
        };
        if paid == 0 || u64::from(body.cost) > MAX_UNPAID * paid * group as u64 {
            return Err(Refusal::UnpaidWork);
        }
        let scalars = body
            .vectors
            .iter()
            .filter_map(|&vector| match body.code[vector].op {
                Op::Splat(e) | Op::Shift(_, e) => Some(e),
                _ => None,
            });
        let roots = scalars.chain(tests.iter().chain(&self.iteration.finals).copied());
        let price = |e| {
            (g.operator(e)).map_or(1, |own| {
                Price::of(g, own.opcode(), &g.operands(e)).instructions
            })
        };
        let ahead: u32 = g.reachable(roots).into_iter().map(price).sum();
        Ok(u64::from(ahead + body.setup).div_ceil(paid))
    }

    fn fuel(&self, polls: &Polls) -> Option<Variable> {
        let home = Home::Param(polls.of_kind(Poll::Fuel)?.param);
        self.body
            .variables
            .iter()
            .copied()
            .find(|own| own.home == home)
    }

    /// What one iteration may cost. The fuel is a counter, or with conditional arms a sum.
    fn fuel_cost(&self, g: &mut Graph, fuel: Variable) -> Result<Range, Refusal> {
        let is_sum = self.iteration.recurrences.iter().any(|own| {
            let combine = own.reduction.as_ref().map(|reduction| reduction.combine);
            own.current == fuel.current && combine == Some(Combine::Int(Opcode::Iadd))
        });
        let cost = match g.as_affine(fuel.current) {
            Some((_, step)) => step,
            None if is_sum => {
                let zero = g.constant(g.ty(fuel.current), 0);
                g.substitute(fuel.next, &mut Memo::from_iter([(fuel.current, zero)]))
            }
            None => return Err(Refusal::FuelByData),
        };
        let range = g.bounds(cost, Sign::Signed);
        (range
            .within(Range::of_type(32, Sign::Unsigned))
            .then_some(range))
        .ok_or(Refusal::FuelByData)
    }
}
