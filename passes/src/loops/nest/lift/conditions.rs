//! Reads branches as conditions on counters and parameters.

use super::Lifter;
use super::integers::{Integer, REACH, is_less};
use crate::analysis::expr::Sign;
use crate::analysis::sets::Poly;
use crate::ir::flow::{Edge, LoopId};
use crate::ir::insts::{constant, definition};
use crate::loops::Refusal;
use crate::loops::nest::guard::{Case, Guard};
use crate::loops::nest::logic::Logic;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};

/// How deep `and` and `or` may nest.
const MAX_LOGIC: u32 = 3;
/// A size is assumed to be at least this where the original treats smaller ones apart.
const USUAL_SIZE: i64 = 3;
/// A bound that is at most this far below zero is meant as negative, even where it has no sign.
const MAX_SHORTFALL: i64 = 64;

/// A condition and its opposite, each as cases that share no point.
pub(super) type Sides = [Vec<Case>; 2];

impl Lifter<'_> {
    pub(super) fn require_all(&mut self, conditions: &[Poly]) -> Result<(), Refusal> {
        // A trial cannot bound its unknowns, but needs to know what is assumed of the sizes.
        let is_checked = |poly: &&Poly| !self.trial.is_running || self.logic.is_fixed(poly);
        let conditions: Vec<_> = conditions.iter().filter(is_checked).collect();
        for case in self.guard.cases(&self.context) {
            for condition in &conditions {
                self.logic.budget.spend(10)?;
                self.logic.require(&case, &self.extents, condition)?;
            }
        }
        Ok(())
    }

    pub(super) fn lift_control(
        &mut self,
        lp: LoopId,
        block: Block,
        inst: Inst,
    ) -> Result<(), Refusal> {
        let edges: Vec<_> = Edge::leaving(self.func, block).collect();
        let opcode = self.func.dfg.insts[inst].opcode();
        let value = match (opcode, self.func.dfg.inst_args(inst)) {
            (Opcode::Nop, _) => return Ok(()),
            (Opcode::Jump, _) => return self.follow(lp, edges[0], self.guard.clone()),
            (Opcode::Brif | Opcode::Trapz | Opcode::Trapnz, &[value]) => value,
            _ => return Err(Refusal::Instruction(opcode)),
        };
        let forced = match opcode {
            Opcode::Brif => (0..2).find(|&side| self.is_barred(lp, edges[1 - side])),
            _ => Some(usize::from(opcode == Opcode::Trapnz)),
        };
        if let Some(side) = forced {
            self.force(block, value, side)?;
            return match opcode {
                Opcode::Brif => self.follow(lp, edges[side], self.guard.clone()),
                _ => Ok(()),
            };
        }
        let mut conditions = Vec::new();
        let sides = (self.settle_overlap_check((lp, block), value, &edges))
            .or_else(|| self.sides(block, value, &mut conditions, MAX_LOGIC));
        let Some(sides) = sides.filter(|_| self.predicate.is_empty()) else {
            return self.fork(block, value, &edges);
        };
        self.require_all(&conditions)?;
        if let Some((side, case)) = self.usual_case(&sides) {
            self.require_all(case)?;
            return self.follow(lp, edges[side], self.guard.clone());
        }
        if !(sides.iter().flatten().flatten()).all(|poly| is_tame(self.logic, poly)) {
            return Err(Refusal::Condition(value));
        }
        for (edge, cases) in edges.into_iter().zip(sides) {
            let guard = self.guard.and(&Guard(cases), self.logic, &self.context);
            self.follow(lp, edge, guard)?;
        }
        Ok(())
    }

    /// Requires that `value` is not zero if `side` is 0, and else that it is zero.
    pub(super) fn force(&mut self, block: Block, value: Value, side: usize) -> Result<(), Refusal> {
        let mut conditions = Vec::new();
        let sides = self.sides(block, value, &mut conditions, MAX_LOGIC);
        let sides = sides.ok_or(Refusal::Condition(value))?;
        self.require_all(&conditions)?;
        self.require_all(self.likeliest(&sides[side]).ok_or(Refusal::NeverSafe)?)
    }

    /// The case that holds in an example's first iteration, or else any.
    fn likeliest<'c>(&self, cases: &'c [Case]) -> Option<&'c Case> {
        let holds = |case: &&Case| case.iter().all(|poly| self.logic.sample(poly, &[]) >= 0.0);
        cases.iter().find(holds).or(cases.first())
    }

    /// The side and the case of a branch that all but the smallest sizes take, as LLVM guards each loop
    /// by, or that all whole chunks of a slice take.
    fn usual_case<'s>(&self, sides: &'s Sides) -> Option<(usize, &'s Case)> {
        let is_usual = |poly: &Poly| {
            let size = poly.without_constant();
            matches!(size.terms(), [(_, 1..)])
                && size.vars().all(|var| self.logic.is_param(var))
                && poly.estimate(|_| USUAL_SIZE as f64) >= 0.0
        };
        let mut cases = (0..2).flat_map(|side| sides[side].iter().map(move |case| (side, case)));
        cases.find(|(_, case)| {
            case.iter()
                .all(|poly| is_usual(poly) || self.is_ample(poly))
        })
    }

    /// Where `value` is not zero, and where it is, if none of `conditions` is negative.
    fn sides(
        &mut self,
        block: Block,
        value: Value,
        conditions: &mut Vec<Poly>,
        depth: u32,
    ) -> Option<Sides> {
        self.logic.budget.spend(100).ok()?;
        let (value, negated) = peel(self.func, value);
        let mut sides = match definition(self.func, value) {
            Some((opcode @ (Opcode::Band | Opcode::Bor), &[a, b]))
                if depth > 0 && is_boolean(self.func, value, MAX_LOGIC) =>
            {
                let mut a = self.sides(block, a, conditions, depth - 1)?;
                let mut b = self.sides(block, b, conditions, depth - 1)?;
                // An `or` is an `and` of the opposites, seen from the other side.
                let flip = usize::from(opcode == Opcode::Bor);
                a.rotate_left(flip);
                b.rotate_left(flip);
                let mut sides = conjunction(&a, &b)?;
                sides.rotate_left(flip);
                sides
            }
            _ => self.compared_sides(block, value, conditions, false)?,
        };
        sides.rotate_left(usize::from(negated));
        Some(sides)
    }

    /// As [`sides`](Self::sides), for one comparison. With `is_distance`, its left side may be negative
    /// even if it is not affine.
    pub(super) fn compared_sides(
        &mut self,
        block: Block,
        value: Value,
        conditions: &mut Vec<Poly>,
        is_distance: bool,
    ) -> Option<Sides> {
        let (cc, [a, b]) = self.comparison(block, value, REACH)?;
        let (mut sides, flip) = match cc {
            IntCC::Equal | IntCC::NotEqual => {
                let gap = &a.poly - &b.poly;
                let apart = vec![vec![&gap - 1], vec![gap.complement()]];
                ([vec![vec![-&gap, gap]], apart], cc == IntCC::NotEqual)
            }
            _ => {
                let less = if is_less(cc) { cc } else { cc.complement() };
                let below = &b.poly - &a.poly - i64::from(less.without_equal() == less);
                (
                    [vec![vec![below.clone()]], vec![vec![below.complement()]]],
                    less != cc,
                )
            }
        };
        conditions.extend(b.conditions);
        let mut own = a.conditions;
        // One unsigned comparison tests both ends of a range, where the index may be negative.
        let is_range = cc.unsigned() == cc
            && !matches!(cc, IntCC::Equal | IntCC::NotEqual)
            && self.logic.is_fixed(&b.poly)
            && (is_distance || self.logic.is_affine(&a.poly))
            && !self
                .logic
                .implies(&self.guard.within(&self.context), &a.poly);
        if is_range && self.compared_bits(value) >= 32 {
            let sign = own.len() - 2;
            own[sign] = &a.poly + (1 << 31);
            conditions.push(-&b.poly + i64::from(i32::MAX));
            sides
                .iter_mut()
                .flatten()
                .for_each(|case| case.push(a.poly.clone()));
            sides[1].push(vec![a.poly.complement()]);
        }
        conditions.extend(own);
        sides.rotate_left(usize::from(flip));
        Some(sides)
    }

    fn compared_bits(&self, value: Value) -> u32 {
        let operand = definition(self.func, value).map_or(value, |(_, args)| args[0]);
        self.func.dfg.value_type(operand).bits()
    }

    /// A comparison of exact integers that holds just where `value` is not zero.
    pub(super) fn comparison(
        &mut self,
        user: Block,
        value: Value,
        reach: u32,
    ) -> Option<(IntCC, [Integer; 2])> {
        let dfg = &self.func.dfg;
        let (value, negated) = peel(self.func, value);
        let (mut cc, a, mut b) = match dfg.value_def(value).inst().map(|inst| dfg.insts[inst]) {
            Some(InstructionData::IntCompare {
                cond, args: [a, b], ..
            }) => (cond, a, self.integer_at(user, b, reach)?),
            _ => (IntCC::NotEqual, value, Integer::default()),
        };
        let (bits, mut a) = (dfg.value_type(a).bits(), self.integer_at(user, a, reach)?);
        let pair = if matches!(cc, IntCC::Equal | IntCC::NotEqual) {
            // Only the difference must be exact, so pointers may be compared.
            a.poly = (&a.poly - &b.poly).modulo(bits);
            let most = (1 << bits.min(60)) - 1;
            a.conditions.extend([&a.poly + most, -&a.poly + most]);
            [
                a,
                Integer {
                    poly: 0.into(),
                    ..b
                },
            ]
        } else {
            let sign = Sign::of_order(cc);
            // LLVM tests for `-4 < a < 0` as `a > -4` without a sign. That is `a + 3 < 3`.
            if let (Sign::Unsigned, Some(bound @ ..0)) = (sign, b.poly.as_constant())
                && bound >= -MAX_SHORTFALL
            {
                let less = if is_less(cc) { cc } else { cc.complement() };
                let width = -bound - i64::from(less.without_equal() != less);
                (a.poly, b.poly) = (&a.poly + width, width.into());
                cc = if is_less(cc) {
                    IntCC::UnsignedGreaterThanOrEqual
                } else {
                    IntCC::UnsignedLessThan
                };
            }
            [a.exact(bits, sign), b.exact(bits, sign)]
        };
        Some((if negated { cc.complement() } else { cc }, pair))
    }
}

/// Whether a guard may hold `poly`.
pub(super) fn is_tame(logic: &Logic, poly: &Poly) -> bool {
    logic.is_affine(poly) && poly.largest_factor() < 1 << 16
}

/// Where two conditions both hold, and where they do not. None if that takes too many cases.
pub(super) fn conjunction(a: &Sides, b: &Sides) -> Option<Sides> {
    let both = |x: &[Case], y: &[Case]| -> Vec<Case> {
        x.iter()
            .flat_map(|x| y.iter().map(move |y| [&x[..], y].concat()))
            .collect()
    };
    let sides = [
        both(&a[0], &b[0]),
        [a[1].clone(), both(&a[0], &b[1])].concat(),
    ];
    Some(sides).filter(|sides| sides.iter().all(|cases| cases.len() <= 32))
}

/// What `value` tests, under extensions and negations, and whether it tests the opposite.
pub(super) fn peel(func: &Function, mut value: Value) -> (Value, bool) {
    let mut negated = false;
    for _ in 0..8 {
        let cc = func
            .dfg
            .value_def(value)
            .inst()
            .and_then(|inst| func.dfg.insts[inst].cond_code());
        let is = |operand, bits| constant::bits(func, operand) == Some(bits);
        (value, negated) = match (definition(func, value), cc) {
            (Some((Opcode::Uextend, &[a])), _) => (a, negated),
            (Some((Opcode::Bxor, &[a, b])), _) if is(b, 1) && is_boolean(func, a, MAX_LOGIC) => {
                (a, !negated)
            }
            (Some((_, &[a, b])), Some(IntCC::Equal)) if is(b, 0) => (a, !negated),
            (Some((_, &[a, b])), Some(IntCC::NotEqual)) if is(b, 0) => (a, negated),
            _ => break,
        };
    }
    (func.dfg.resolve_aliases(value), negated)
}

/// Whether `value` is 0 or 1.
pub(super) fn is_boolean(func: &Function, value: Value, depth: u32) -> bool {
    match definition(func, value) {
        Some((Opcode::Icmp, _)) => true,
        Some((Opcode::Uextend | Opcode::Band | Opcode::Bor, args)) if depth > 0 => {
            args.iter().all(|&arg| is_boolean(func, arg, depth - 1))
        }
        _ => false,
    }
}
