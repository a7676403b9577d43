//! Says what became of a loop that was vectorized.

use crate::loops::analysis::Group;
use crate::loops::kernel::vector::{Goal, Manner, Op};
use crate::loops::kernel::{Extract, Innermost};
use std::fmt;

impl Innermost {
    pub(super) fn summary(&self) -> impl fmt::Display + use<> {
        let chosen = self.in_lanes();
        let (lanes, copies, body) = (
            chosen.shape.period,
            self.iteration.copies,
            &chosen.bodies[0],
        );
        let (unroll, cost, needed) = (body.unroll, body.cost, chosen.min_iterations);
        let (guesses, skips) = (body.condition.is_some(), !body.arms.is_empty());
        let strides = Vec::from_iter(self.guessed.iter().map(i64::to_string)).join(" and ");
        let (gathers, is_search) = (self.gathers_lanes(), self.is_search());
        let (group, is_loop) = (chosen.group, self.count.likely_most > 1 && needed > 1);
        fmt::from_fn(move |f| {
            let plural = if cost == 1 { "" } else { "s" };
            match group {
                Group::Iterations => write!(f, "vectorized with {lanes} lanes")?,
                Group::Statements => write!(f, "vectorized with statements side by side,")?,
            }
            write!(f, " in about {cost} instruction{plural}")?;
            if copies > 1 && group == Group::Iterations {
                write!(f, ", rerolled from {copies} copies")?;
            }
            if unroll > 1 {
                write!(f, ", unrolled {unroll} times")?;
            }
            if skips {
                write!(f, ", skipping arms that no lane needs")?;
            }
            if guesses {
                write!(f, ", specialized for small invariants")?;
            }
            if gathers {
                write!(f, ", loading some lanes one by one")?;
            }
            if !strides.is_empty() {
                write!(f, ", for a stride of {strides}")?;
            }
            match is_search {
                true => write!(f, ", once the search has run for a while"),
                false if is_loop => write!(f, ", from {needed} iterations on"),
                false => Ok(()),
            }
        })
    }

    fn gathers_lanes(&self) -> bool {
        let body = &self.in_lanes().bodies[0];
        let moving = body
            .vectors
            .iter()
            .filter(|&&own| !body.code.is_invariant(own));
        moving
            .clone()
            .any(|&own| matches!(body.code[own].op, Op::Scalars(..)))
    }

    pub(super) fn stats(&self) -> [(&'static str, usize); 19] {
        let recurrences = &self.iteration.recurrences;
        let reductions = recurrences.iter().filter(|r| r.reduction.is_some()).count();
        let chosen = self.in_lanes();
        let body = &chosen.bodies[0];
        let is_superword = chosen.group == Group::Statements;
        let finds_position =
            (body.outcomes.iter()).any(|own| matches!(own.extract, Extract::Position(..)));
        let mut ops = body.vectors.iter().map(|&vector| body.code[vector].op);
        let shuffles = ops.any(|op| matches!(op, Op::Shuffle(_) | Op::Table(_)));
        let is_conditional = body.stores.iter().any(|it| it.manner != Manner::Always);
        [
            (
                "loops with guessed strides",
                usize::from(!self.guessed.is_empty()),
            ),
            ("loops with gathers", usize::from(!self.gathers.is_empty())),
            ("loops with a pitch", usize::from(self.streams.have_pitch())),
            (
                "loops with short groups",
                usize::from(chosen.shape.period < chosen.shape.lanes),
            ),
            ("loops that find a position", usize::from(finds_position)),
            ("loops with a warm-up", usize::from(self.body.is_warm)),
            ("searches", usize::from(self.is_search())),
            ("loops with statements in lanes", usize::from(is_superword)),
            (
                "loops rerolled",
                usize::from(self.iteration.copies > 1 && !is_superword),
            ),
            ("loops run backward", usize::from(chosen.shape.backward)),
            ("loops with shuffles", usize::from(shuffles)),
            (
                "loops with tests on data",
                usize::from(!body.bails.is_empty()),
            ),
            (
                "loops specialized for small invariants",
                chosen.bodies.len() - 1,
            ),
            ("loops with conditional stores", usize::from(is_conditional)),
            ("loops that skip arms", usize::from(!body.arms.is_empty())),
            (
                "loops that skip stores",
                usize::from(body.arm_for(Goal::Stores).is_some()),
            ),
            ("loops kept from near stores", usize::from(chosen.may_stall)),
            ("reductions", reductions),
            (
                "recurrences and last values",
                recurrences.len() - reductions,
            ),
        ]
    }
}
