//! Limits how many iterations of an innermost loop run between two polls.

use crate::analysis::expr::{Graph, Memo, Range, Sign};
use crate::host::Poll;
use crate::loops::Refusal;
use crate::loops::analysis::{Combine, Home, Limit, Polls, Variable};
use crate::loops::kernel::Innermost;
use cranelift_codegen::ir::Opcode;

/// Vector code may take this many instructions for each unit of fuel that its cheapest path pays.
const MAX_UNPAID: i128 = 8;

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
            self.count.chunk = Some(work / (1 + u64::from(self.body.effects.weight) + bytes));
        }
        if let Some(fuel) = self.fuel(polls) {
            // The count stays negative, so none of the polls that are left out would have called.
            let left = g.binary_const(Opcode::Bxor, fuel.init, -1);
            self.count.fuel = Some(Limit {
                room: g.binary_const(Opcode::Smax, left, 0),
                step: self.fuel_cost(g, fuel)?.hi.max(1) as u64,
                extra: 0,
            });
        }
        Ok(())
    }

    /// Lanes compute every arm, and fuel pays only for those that are taken.
    pub(super) fn check_paid(&self, g: &mut Graph, polls: &Polls) -> Result<(), Refusal> {
        let Some(cost) = self
            .fuel(polls)
            .map(|fuel| self.fuel_cost(g, fuel))
            .transpose()?
        else {
            return Ok(());
        };
        let paid = cost.lo * i128::from(self.group());
        let mut bodies = self.in_lanes().bodies.iter();
        let is_paid =
            cost.lo == cost.hi || bodies.all(|body| i128::from(body.cost) <= MAX_UNPAID * paid);
        is_paid.then_some(()).ok_or(Refusal::UnpaidWork)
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
