//! Settles the checks by which LLVM chooses between a vector loop and its scalar version.
//!
//! ```text
//! if n - i < 6 || a < c + 8n && c < a + 8n:    =>    require c + 8n <= a || a + 8n <= c
//!     goto scalar                                    if n - i < 6: goto scalar
//! ```
//!
//! Such a check compares addresses, so it is no condition on counters. But it nearly always has one
//! outcome throughout the nest: that for the vector loop if the pointers differ, and else whatever an
//! example gives. That outcome is guessed, and the test before the nest shows it to be right.

use super::Lifter;
use super::conditions::{Sides, conjunction, is_boolean, is_tame, peel};
use super::integers::REACH;
use crate::analysis::expr::Node;
use crate::analysis::sets::Poly;
use crate::ir::flow::{Edge, LoopId, defining_block};
use crate::ir::insts::{constant, definition};
use crate::loops::nest::guard::{Case, Guard};
use crate::loops::nest::logic::Definition;
use cranelift_codegen::ir::{Block, Opcode, Value};

/// How deep `and` and `or` may nest.
const MAX_NESTING: u32 = 16;
const MAX_ALTERNATIVES: usize = 8;
/// The sizes and the counters of the example.
const SIZE: f64 = 1000.0;
const COUNTERS: [f64; 6] = [3.0, 7.0, 11.0, 17.0, 23.0, 29.0];

/// The claim that some bits of `value` are set, or that none is.
#[derive(Clone, Copy)]
struct Claim {
    value: Value,
    /// Whether only the lowest bit counts. LLVM leaves anything in the others of a boolean.
    is_lowest_bit: bool,
    is_set: bool,
}

/// Where a part of a check is evaluated.
#[derive(Clone)]
struct Site {
    block: Block,
    /// Constraints that hold wherever that part matters.
    context: Case,
    /// How many more levels of `and` and `or` may follow.
    nesting: u32,
    /// Whether it is part of a value from before the nest.
    is_outer: bool,
}

/// Where a claim holds and where it does not, if the parameters pass all of `tests`.
struct Outcome {
    sides: Sides,
    /// The cases of each may overlap.
    tests: Vec<Guard>,
}

impl Outcome {
    fn settled(holds: bool, tests: Vec<Guard>) -> Self {
        let mut sides = [vec![Case::new()], Vec::new()];
        sides.rotate_left(usize::from(!holds));
        Self { sides, tests }
    }

    fn never_holds(&self) -> bool {
        self.sides[0].is_empty()
    }

    fn opposite(mut self) -> Self {
        self.sides.reverse();
        self
    }

    /// The outcome of both claims together. One that is unknown matters only if the other may hold.
    fn both(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        match (a, b) {
            // Two ranges are apart if either lies before the other.
            (Some(a), Some(b)) if a.never_holds() && b.never_holds() => {
                Some(match (&a.tests[..], &b.tests[..]) {
                    ([x], [y]) if x.0.len() + y.0.len() <= MAX_ALTERNATIVES => {
                        Self::settled(false, vec![Guard([&x.0[..], &y.0].concat())])
                    }
                    _ => a,
                })
            }
            // `b` was judged only where `a` holds, which rests on the tests of `a`.
            (Some(a), Some(b)) if b.never_holds() => Some(Self {
                tests: [a.tests, b.tests].concat(),
                ..b
            }),
            (Some(own), _) | (_, Some(own)) if own.never_holds() => Some(own),
            (Some(a), Some(b)) => Some(Self {
                sides: conjunction(&a.sides, &b.sides)?,
                tests: [a.tests, b.tests].concat(),
            }),
            _ => None,
        }
    }
}

impl Lifter<'_> {
    /// The sides of the branch on `value` by `edges`, if it decides whether a vector loop in `lp` runs
    /// and is more than a condition on counters.
    pub(super) fn settle_overlap_check(
        &mut self,
        (lp, block): (LoopId, Block),
        value: Value,
        edges: &[Edge],
    ) -> Option<Sides> {
        let leads_to_vectors = |side: usize| {
            let target = edges[side].target(self.func);
            self.region.control.flow.incoming(target).len() == 1
                && self
                    .vector_loops_in(lp)
                    .any(|header| self.region.control.flow.dominates(target, header))
        };
        let is_set = Some(leads_to_vectors(0)).filter(|&own| own != leads_to_vectors(1))?;
        let (tested, _) = peel(self.func, value);
        let is_compound = matches!(
            definition(self.func, tested),
            Some((Opcode::Band | Opcode::Bor, _))
        );
        let is_plain = |this: &mut Self| {
            let comparison = this.comparison(block, value, REACH);
            comparison.is_some_and(|(_, [a, b])| this.is_about_counters(&(a.poly - &b.poly)))
        };
        if !is_compound && is_plain(self) {
            return None;
        }
        let claim = Claim {
            value,
            is_lowest_bit: false,
            is_set,
        };
        let site = Site {
            block,
            context: self.guard.within(&self.context),
            nesting: MAX_NESTING,
            is_outer: false,
        };
        let Outcome { mut sides, tests } = self.outcome(&site, claim)?;
        for test in tests.into_iter().filter(|_| !self.trial.is_running) {
            self.logic.test(test);
        }
        self.nest.undone.insert("with overlap checks");
        sides.rotate_left(usize::from(!is_set));
        Some(sides)
    }

    /// Guesses that `claim` holds at `site`, unless the example shows otherwise.
    fn outcome(&mut self, site: &Site, claim: Claim) -> Option<Outcome> {
        self.logic.budget.spend(100).ok()?;
        let claim = self.simplified(claim);
        let is_outer = !(self.region.blocks).contains(defining_block(self.func, claim.value)?);
        let inner = Site {
            nesting: site.nesting.checked_sub(1)?,
            is_outer,
            ..site.clone()
        };
        let outcome = match definition(self.func, claim.value) {
            Some((Opcode::Band, &[a, b])) if claim.is_lowest_bit => {
                self.combined(inner, claim, [a, b], claim.is_set)
            }
            Some((Opcode::Bor, &[a, b])) => self.combined(inner, claim, [a, b], !claim.is_set),
            Some((Opcode::Icmp, _)) => self.compared(site, claim),
            _ if is_outer || claim.is_lowest_bit => None,
            _ => self.compared(site, claim),
        };
        if !is_outer {
            return outcome;
        }
        // What was computed before the nest is tested as it is, and its parts only serve the guess.
        let holds = outcome.is_none_or(|own| !own.never_holds());
        match site.is_outer {
            true => Some(Outcome::settled(holds, Vec::new())),
            false => self.as_parameter(claim, holds),
        }
    }

    /// The outcome of `claim`, which is that of both `operands` if it `needs_both`, and else that of
    /// either.
    fn combined(
        &mut self,
        mut site: Site,
        claim: Claim,
        operands: [Value; 2],
        needs_both: bool,
    ) -> Option<Outcome> {
        let as_both = |outcome: Outcome| {
            if needs_both {
                outcome
            } else {
                outcome.opposite()
            }
        };
        let [first, second] = operands.map(|value| Claim { value, ..claim });
        let a = self.outcome(&site, first).map(as_both);
        // A check may be wrong about a row that is too short for vectors anyway.
        if let Some(a) = &a {
            site.context = Guard(a.sides[0].clone()).within(&site.context);
        }
        let b = self.outcome(&site, second).map(as_both);
        Outcome::both(a, b).map(as_both)
    }

    /// `claim`, about the value under any extensions, negations and masks.
    fn simplified(&self, mut claim: Claim) -> Claim {
        for _ in 0..4 {
            claim.is_lowest_bit &= !is_boolean(self.func, claim.value, 1);
            if !claim.is_lowest_bit {
                let (value, is_negated) = peel(self.func, claim.value);
                (claim.value, claim.is_set) = (value, claim.is_set != is_negated);
            }
            let Some((opcode, &[a, b])) = definition(self.func, claim.value) else {
                break;
            };
            match (opcode, constant::bits(self.func, b)) {
                (Opcode::Band, Some(1)) => claim.is_lowest_bit = true,
                (Opcode::Bxor, Some(bits)) if claim.is_lowest_bit => claim.is_set ^= bits & 1 == 1,
                (Opcode::Band, _) => {
                    claim.is_lowest_bit |= [a, b].iter().any(|&own| is_boolean(self.func, own, 4));
                    break;
                }
                _ => break,
            }
            claim.value = self.func.dfg.resolve_aliases(a);
        }
        claim
    }

    fn as_parameter(&mut self, claim: Claim, holds: bool) -> Option<Outcome> {
        let is_set = {
            let g = &mut self.logic.graph();
            let mut bits = g.leaf(
                Node::Value(claim.value),
                self.func.dfg.value_type(claim.value),
            );
            if claim.is_lowest_bit {
                bits = g.binary_const(Opcode::Band, bits, 1);
            }
            g.truth(bits)
        };
        let is_set = self.logic.define(Definition::Param(is_set, 1))?;
        let test = if holds == claim.is_set {
            is_set - 1
        } else {
            -is_set
        };
        Some(Outcome::settled(holds, vec![Guard(vec![vec![test]])]))
    }

    fn compared(&mut self, site: &Site, claim: Claim) -> Option<Outcome> {
        let (block, context) = (site.block, &site.context);
        let (_, [a, b]) = self.comparison(block, claim.value, REACH)?;
        let gap = a.poly - &b.poly;
        let is_open = self.is_about_counters(&gap) && !self.logic.is_fixed(&gap);
        let mut conditions = Vec::new();
        let is_distance = b.poly.degree() == 0 && !is_open;
        let mut sides = self.compared_sides(block, claim.value, &mut conditions, is_distance)?;
        sides.rotate_left(usize::from(!claim.is_set));
        let mut tests = Vec::new();
        let holds = if is_open {
            let tests = vec![Guard(vec![self.throughout(context, &conditions)?])];
            return Some(Outcome { sides, tests });
        } else if self.has_two_pointers(&gap) {
            for case in &sides[0] {
                tests.push(self.throughout(context, case)?);
            }
            true
        } else {
            let mut cases = (sides.iter().zip([true, false]))
                .flat_map(|(cases, holds)| cases.iter().map(move |case| (case, holds)));
            let (test, holds) = cases.find_map(|(case, holds)| {
                let test = self.throughout(context, case)?;
                let passes = |poly| self.logic.example(poly, SIZE, &COUNTERS) >= 0.0;
                test.iter().all(passes).then_some((test, holds))
            })?;
            tests.push(test);
            holds
        };
        let conditions = self.throughout(context, &conditions)?;
        tests
            .iter_mut()
            .for_each(|case| case.extend_from_slice(&conditions));
        Some(Outcome::settled(holds, vec![Guard(tests)]))
    }

    /// Constraints on parameters under which `case` holds wherever `context` does.
    fn throughout(&mut self, context: &[Poly], case: &[Poly]) -> Option<Case> {
        let mut tests = Case::new();
        for poly in case {
            poly.vars().for_each(|var| self.logic.mark_bounded(var));
            let lowest = self.logic.lowest(context, poly)?;
            self.logic.mark_products(&lowest);
            if self.logic.interval(&lowest, &[], false).0 < 0 {
                tests.push(lowest);
            }
        }
        Some(tests)
    }

    fn is_about_counters(&self, gap: &Poly) -> bool {
        is_tame(self.logic, gap) && gap.degree() <= 1 && !self.has_two_pointers(gap)
    }

    /// Whether `gap` is the distance between two parameters that are not known to be sizes.
    fn has_two_pointers(&self, gap: &Poly) -> bool {
        let has = |sign: i64| {
            let vars = gap.terms().iter().filter(|term| term.1 == sign);
            let mut vars = vars.filter_map(|term| term.0.as_var());
            vars.any(|var| self.logic.is_param(var) && !self.logic.is_size(var))
        };
        // A static array's address is a constant.
        has(1) && has(-1) || (has(1) || has(-1)) && gap.constant().abs() >= 1024
    }
}
