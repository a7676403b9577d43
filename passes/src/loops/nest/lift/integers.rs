//! Reads integer values as polynomials in counters and parameters.
//!
//! A polynomial is *congruent* to its value: equal in the bits that the value has. Sums and
//! products keep that for free. Other operations need it exact, and say so in its conditions. A
//! value whose coefficients would overflow has no polynomial.

use super::Lifter;
use super::extrema::{Extremum, Rivals};
use crate::analysis::expr::{Node, Sign};
use crate::analysis::sets::{Poly, exactly};
use crate::ir::flow::{Edge, defining_block};
use crate::ir::insts::constant;
use crate::loops::analysis::is_plain;
use crate::loops::nest::guard::Guard;
use crate::loops::nest::logic::{Definition, MAX_SIZE, counter};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Inst, Opcode, Value, ValueDef};

/// How many operands deep a value is followed, in the nest and before it.
pub(super) const REACH: u32 = 48;
const OUTER_REACH: u32 = 10;
const MAX_TERMS: usize = 12;
const MAX_CONDITIONS: usize = 32;
const MAX_DEGREE: u32 = 4;
/// A wider mask is more likely data than the remainder of an unrolled loop.
const MAX_PERIOD: i64 = 64;

#[derive(Clone, Default)]
pub(super) struct Integer {
    pub poly: Poly,
    /// The polynomial is congruent to the value only if none of these is negative.
    pub conditions: Vec<Poly>,
    /// If it is a minimum or a maximum that was guessed, the operands that it was taken to beat.
    pub rivals: Option<Rivals>,
}

impl From<Poly> for Integer {
    fn from(poly: Poly) -> Self {
        Self {
            poly,
            ..Self::default()
        }
    }
}

impl Integer {
    pub fn new(poly: Poly, from: &[&Self]) -> Self {
        let mut conditions = Vec::new();
        for condition in from.iter().flat_map(|operand| &operand.conditions) {
            if !conditions.contains(condition) {
                conditions.push(condition.clone());
            }
        }
        Self {
            conditions,
            ..poly.into()
        }
    }

    /// This integer, with conditions under which its polynomial equals the value of `bits` bits,
    /// read with `sign`.
    pub fn exact(mut self, bits: u32, sign: Sign) -> Self {
        if let (Some(value), Sign::Unsigned, ..64) = (self.poly.as_constant(), sign, bits) {
            self.poly = (value & ((1 << bits) - 1)).into();
        }
        let top = 1 << sign.pick(bits, bits - 1).min(60);
        self.conditions.push(&self.poly + sign.pick(0, top));
        self.conditions.push(-&self.poly + (top - 1));
        self
    }
}

impl Lifter<'_> {
    /// `value` as `user` sees it: after the last iteration of each loop that holds only the value.
    pub(super) fn integer_at(&mut self, user: Block, value: Value, reach: u32) -> Option<Integer> {
        let value = self.func.dfg.resolve_aliases(value);
        self.logic.budget.spend(10).ok()?;
        let mut integer = self.integer(value, reach)?;
        self.logic.budget.charge(4 * integer.conditions.len());
        for (depth, last) in self.loops_left(value, user)? {
            integer.rivals = None;
            for poly in integer.conditions.iter_mut().chain([&mut integer.poly]) {
                *poly = self.in_iteration(poly, depth, &last)?;
            }
        }
        Some(integer)
    }

    /// The depth and the last iteration of each loop that holds `value` but not `user`.
    pub(super) fn loops_left(&self, value: Value, user: Block) -> Option<Vec<(usize, Poly)>> {
        let region = self.region;
        let home = defining_block(self.func, value).filter(|&home| region.blocks.contains(home));
        let left = home
            .into_iter()
            .flat_map(|home| region.control.forest.left_by(home, user));
        let left = left.take_while(|&lp| region.has_counter(lp));
        left.map(|lp| {
            let (_, last) = self.last_iterations.iter().find(|known| known.0 == lp)?;
            Some((region.depth(lp), last.clone()))
        })
        .collect()
    }

    pub(super) fn in_iteration(&self, poly: &Poly, depth: usize, iteration: &Poly) -> Option<Poly> {
        self.logic.budget.charge(10 * poly.terms().len());
        let fits = poly.degree() * iteration.degree().max(1) <= 8;
        let poly = fits.then(|| poly.replace(counter(depth), iteration))?;
        (!self.logic.hides(&poly, counter(depth)) && poly.degree() <= MAX_DEGREE).then_some(poly)
    }

    fn integer(&mut self, value: Value, reach: u32) -> Option<Integer> {
        if let Some(known) = self.integers.get(&value) {
            return known.clone();
        }
        self.logic.budget.charge(30);
        let ty = self.func.dfg.value_type(value);
        let home = defining_block(self.func, value)
            .filter(|_| ty.is_int() && is_plain(ty) && !self.bookkeeping.has_value(value))?;
        let is_outer = !self.region.blocks.contains(home);
        let reach = if is_outer {
            reach.min(OUTER_REACH)
        } else {
            reach
        };
        let found = match self.func.dfg.value_def(value) {
            _ if let Some(constant) = constant::signed(self.func, value) => {
                // A constant that is too large is treated as data, as is all that is computed from
                // it.
                return exactly(|| Integer::new(constant.into(), &[]));
            }
            _ if reach == 0 => None,
            ValueDef::Result(inst, _) => self.operation(home, inst, is_outer, reach - 1),
            ValueDef::Param(block, position) if !is_outer => {
                self.sole_argument(block, position, reach - 1)
            }
            _ => None,
        };
        let found = found.filter(|found| {
            found.poly.terms().len() <= MAX_TERMS && found.conditions.len() <= MAX_CONDITIONS
        });
        let mut found = found.or_else(|| self.parameter(value, is_outer));
        if let Some(integer) = &mut found {
            integer.poly = integer.poly.modulo(ty.bits());
        }
        self.integers.insert(value, found.clone());
        found
    }

    /// `value` as an unknown, if it is the same throughout the nest and can be had before it.
    fn parameter(&mut self, value: Value, is_outer: bool) -> Option<Integer> {
        let (ty, mut graph) = (self.func.dfg.value_type(value), self.logic.graph());
        let expr = match self.func.dfg.value_def(value).inst() {
            _ if is_outer => graph.leaf(Node::Value(value), ty),
            Some(inst) if self.func.dfg.inst_args(inst).is_empty() => {
                let data = self.func.dfg.insts[inst];
                let first = self
                    .region
                    .blocks
                    .insts(self.func)
                    .find(|&i| self.func.dfg.insts[i] == data);
                graph.leaf(Node::Nullary(first?), ty)
            }
            inst => (self.spaces).runtime_field(&mut graph, self.func, self.host, inst?)?,
        };
        drop(graph);
        Some(Integer::new(
            self.logic.define(Definition::Param(expr, ty.bits()))?,
            &[],
        ))
    }

    fn operation(
        &mut self,
        block: Block,
        inst: Inst,
        is_outer: bool,
        reach: u32,
    ) -> Option<Integer> {
        use Opcode::*;
        let dfg = &self.func.dfg;
        let (opcode, args) = (dfg.insts[inst].opcode(), dfg.inst_args(inst));
        let bits = dfg.value_type(*args.first()?).bits();
        let mut operand = |position: usize| self.integer_at(block, args[position], reach);
        let is_extremum = matches!(opcode, Smin | Smax | Umin | Umax | Select);
        match opcode {
            // Before the nest, an operation that would need conditions is better taken whole as a
            // parameter.
            Uextend | Sextend | Ushr | Sshr | Udiv if is_outer => None,
            _ if is_outer && is_extremum => None,
            Ireduce => Some(Integer {
                rivals: None,
                ..operand(0)?
            }),
            Uextend => Some(Integer {
                rivals: None,
                ..operand(0)?.exact(bits, Sign::Unsigned)
            }),
            Sextend => Some(Integer {
                rivals: None,
                ..operand(0)?.exact(bits, Sign::Signed)
            }),
            Ineg | Bnot => {
                operand(0).map(|a| Integer::new(-&a.poly - i64::from(opcode == Bnot), &[&a]))
            }
            Select => self.selection(block, args, reach),
            Smin | Smax | Umin | Umax => {
                let sign = Sign::of(opcode);
                let pair = [operand(0)?.exact(bits, sign), operand(1)?.exact(bits, sign)];
                let kind = if matches!(opcode, Smin | Umin) {
                    Extremum::Min
                } else {
                    Extremum::Max
                };
                self.extremum(pair, kind)
            }
            Iadd | Isub | Imul | Ishl | Band | Bor | Bxor | Ushr | Sshr | Udiv => {
                let (a, b) = (operand(0)?, operand(1)?);
                let poly = match (opcode, b.poly.as_constant()) {
                    (Iadd, _) => exactly(|| &a.poly + &b.poly)?,
                    (Isub, _) => exactly(|| &a.poly - &b.poly)?,
                    (Imul, _) if a.poly.degree() + b.poly.degree() <= MAX_DEGREE => {
                        (self.logic.budget).charge(5 * a.poly.terms().len() * b.poly.terms().len());
                        exactly(|| &a.poly * &b.poly)?
                    }
                    (_, Some(by)) => {
                        return self.by_constant(
                            opcode,
                            Integer::new(a.poly.clone(), &[&a, &b]),
                            by,
                            (bits, is_outer),
                        );
                    }
                    _ => return None,
                };
                Some(Integer::new(poly, &[&a, &b]))
            }
            _ => None,
        }
    }

    fn by_constant(
        &mut self,
        opcode: Opcode,
        mut a: Integer,
        by: i64,
        (bits, is_outer): (u32, bool),
    ) -> Option<Integer> {
        use Opcode::*;
        let power = 1i64 << (by as u32 % bits);
        let is_size_bit = by.count_ones() == 1
            && (MAX_SIZE..1 << 31).contains(&by)
            && self.logic.is_fixed(&a.poly);
        let mut floor = |poly: &Poly, period: i64| {
            let is_tame = poly.largest_factor() < 1 << 32 && self.logic.is_affine(poly);
            (is_tame && (1..1 << 30).contains(&period)).then(|| self.logic.floor(poly, period))?
        };
        a.poly = match opcode {
            Ishl => exactly(|| &a.poly * power)?,
            Bxor if let Some(own) = a.poly.as_constant() => exactly(|| (own ^ by).into())?,
            Bxor if by == -1 => -&a.poly - 1,
            // LLVM writes `^` for `-` where it knows the bits to be set: ones that hold all of `a`.
            Bxor if by >= 0xffff
                && by.wrapping_add(1 << by.trailing_zeros()).count_ones() == 1
                && !is_outer =>
            {
                a.poly.divided_by(1 << by.trailing_zeros())?;
                a.conditions.extend([a.poly.clone(), -&a.poly + by]);
                -&a.poly + by
            }
            Ushr | Sshr | Udiv => {
                a = a.exact(bits, Sign::of(opcode));
                floor(&a.poly, if opcode == Udiv { by } else { power })?
            }
            // LLVM writes `|` for `+` where it knows the bits to be clear.
            Bor if (1..1 << 20).contains(&by) => {
                let period = 2 << by.ilog2();
                let spare = floor(&a.poly, period)? * period - &a.poly;
                match spare.as_constant() {
                    Some(spare) => (-spare & by == 0).then_some(())?,
                    // The loop after a vector loop that counts from 1 starts at `count | 1`.
                    None if is_outer && by == period - 1 => a.poly = &a.poly + &spare,
                    None if is_outer => return None,
                    None => a.conditions.push(spare),
                }
                &a.poly + by
            }
            Band if (1..MAX_PERIOD).contains(&by) && by & (by + 1) == 0 => {
                a.poly.plus(&floor(&a.poly, by + 1)?, -(by + 1))
            }
            // LLVM tests a bit of a size to learn whether the bytes of a row would overflow.
            Band if is_size_bit && !is_outer => {
                a = a.exact(by.ilog2(), Sign::Unsigned);
                Poly::default()
            }
            // A run of ones. If it was made to round a count down, the count has no bit above it.
            Band if by != 0 && by.trailing_zeros() <= MAX_PERIOD.ilog2() => {
                let period = 1 << by.trailing_zeros();
                let top = by.checked_add(period)?;
                if top != 0 {
                    let width = Some(top.trailing_zeros()).filter(|&width| width >= 16)?;
                    a = a.exact(width, Sign::Unsigned);
                }
                floor(&a.poly, period)? * period
            }
            _ => return None,
        };
        Some(a)
    }

    /// A parameter of a block that has not been reached, if all its arguments agree.
    fn sole_argument(&mut self, block: Block, position: usize, reach: u32) -> Option<Integer> {
        self.region.headed_by(block).is_none().then_some(())?;
        let mut sole: Option<Integer> = None;
        for &edge in self.region.control.flow.incoming(block) {
            let next = self.integer_at(block, self.argument(edge, position)?, reach)?;
            sole = Some(match sole {
                Some(known) if known.poly != next.poly => return None,
                Some(known) => Integer::new(known.poly.clone(), &[&known, &next]),
                None => next,
            });
        }
        sole
    }

    /// One polynomial that equals the argument along each way into `block`.
    pub(super) fn merge_integers(
        &mut self,
        block: Block,
        position: usize,
        ways: &[(Edge, Guard)],
    ) -> Option<Integer> {
        if self
            .bookkeeping
            .has_value(self.func.dfg.block_params(block)[position])
        {
            return None;
        }
        let argument =
            |way: &(Edge, Guard)| self.integer_at(block, self.argument(way.0, position)?, REACH);
        let incoming: Vec<_> = ways.iter().map(argument).collect::<Option<_>>()?;
        let mut candidates: Vec<Poly> = incoming
            .iter()
            .map(|integer| integer.poly.clone())
            .collect();
        // The polynomial with the most terms is the likeliest to cover every case.
        candidates.sort_by_key(|poly| std::cmp::Reverse(poly.without_constant().terms().len()));
        // The arguments may differ by one step, which ran or not according to a bit that the guard
        // tests.
        if let [a, b] = &incoming[..] {
            let step = &a.poly - &b.poly;
            let bits = ways[0]
                .1
                .0
                .iter()
                .flatten()
                .map(|constraint| constraint + 1);
            let bits = bits.filter(|bit| bit.degree() == 1 && step.degree() < MAX_DEGREE);
            candidates.extend(bits.map(|bit| &b.poly + &(&step * &bit)));
        }
        let fits = |candidate: &Poly| {
            ways.iter().zip(&incoming).all(|((_, guard), actual)| {
                let gap = candidate - &actual.poly;
                gap.is_zero()
                    || guard
                        .cases(&self.context)
                        .all(|case| self.logic.vanishes(&case, &gap))
            })
        };
        let poly = candidates.into_iter().find(fits)?;
        Some(Integer::new(poly, &incoming.iter().collect::<Vec<_>>()))
    }
}

pub(super) fn is_less(cc: IntCC) -> bool {
    cc.unsigned().without_equal() == IntCC::UnsignedLessThan
}
