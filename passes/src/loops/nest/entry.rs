//! Builds the one test before a nest: sizes that pay, modest sizes, in bounds, no overlap.
//!
//! Its arithmetic is exact. Each parameter and each product is bounded by an earlier test, so that
//! no sum can overflow 64 bits.

use super::arrays::{Array, Bound, Span};
use super::bounds::MAX_WIDE;
use super::guard::Guard;
use super::logic::{Definition, Logic, MAX_SIZE, counter};
use super::sizes::Sizes;
use crate::analysis::expr::{Expr, Graph, Sign, Space};
use crate::analysis::sets::{Monomial, Poly, Var};
use crate::host::Check;
use crate::loops::Refusal;
use crate::loops::analysis::{Conditions, Entry, Spaces};
use crate::loops::kernel::Cell;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};
use std::collections::BTreeMap;

const MAX_PRODUCT: i128 = 1 << 31;
const MAX_SUM: i128 = 1 << 61;
const MAX_PAIRS: usize = 64;

/// What the test must show, besides what the logic assumes.
pub(super) struct Demands<'a> {
    pub sizes: Sizes,
    pub arrays: &'a [Array],
    pub probes: &'a [(Cell, Vec<Poly>)],
    /// The unknowns that the fast copy uses.
    pub used: Vec<Var>,
    /// Further conditions, which may rely on the others.
    pub conditions: Vec<Expr>,
}

pub(super) struct Tests {
    /// The likeliest to fail come first.
    pub tests: Conditions,
    /// How many of the first ask whether the fast copy would pay.
    pub of_sizes: usize,
    /// What the fast copy's parameters are, as `i64`.
    pub parameters: BTreeMap<Var, Expr>,
}

pub(super) fn build(
    demands: &Demands,
    mut builder: Builder,
    spaces: &Spaces,
) -> Result<Tests, Refusal> {
    let logic = builder.logic;
    let pays = builder.pays(&demands.sizes)?;
    let open = logic
        .assumed
        .iter()
        .filter(|poly| logic.interval(poly, &[], false).0 < 0);
    let mut margins = open
        .map(|poly| builder.value(poly))
        .collect::<Result<Vec<_>, _>>()?;
    for guard in &logic.tested {
        margins.push(builder.margin(guard)?);
    }

    let mut touched: BTreeMap<Space, Span> = BTreeMap::new();
    for (cell, case) in demands.probes {
        touched
            .entry(cell.space)
            .or_default()
            .cover(logic, case, &cell.address, cell.size())?;
    }
    let own = demands
        .arrays
        .iter()
        .map(|array| (array.space, &array.span));
    let extents = own.chain(touched.iter().map(|(&space, span)| (space, span)));
    let extents = extents.map(|(space, span)| Ok((space, builder.extent(span)?)));
    let extents = extents.collect::<Result<Vec<_>, Refusal>>()?;
    for var in demands.used.iter().copied().chain(logic.bounded()) {
        builder.unknown(var)?;
    }

    let limits = builder.limits_hold();
    let (
        Builder {
            g, mut unknowns, ..
        },
        mut entry,
    ) = (builder, Entry::default());
    unknowns.retain(|&var, _| !logic.moves(var));
    pays.iter()
        .for_each(|&test| entry.require(g, test, Check::Count));
    entry.require(g, limits, Check::Shape);
    for margin in margins {
        entry.require_not_negative(g, margin);
    }
    for (space, extent) in extents
        .iter()
        .filter_map(|&(space, extent)| Some((space, extent?)))
    {
        entry.require_in_bounds(g, (spaces, space), extent);
    }
    let arrays = demands.arrays.iter().zip(&extents);
    let arrays: Vec<_> = arrays
        .filter_map(|(array, own)| Some((array, own.1?)))
        .collect();
    let apart = are_apart(g, spaces, &arrays)?;
    let all = (demands.conditions.iter()).fold(apart, |all, &one| g.and(all, one));
    entry.require(g, all, Check::Overlap);
    let tests = entry.finish(g)?;
    Ok(Tests {
        of_sizes: tests.iter().take_while(|test| pays.contains(test)).count(),
        tests,
        parameters: unknowns,
    })
}

/// The condition that each array that is written overlaps no other, given where each starts and ends.
fn are_apart(
    g: &mut Graph,
    spaces: &Spaces,
    arrays: &[(&Array, [Expr; 2])],
) -> Result<Expr, Refusal> {
    let mut conditions = Vec::new();
    for (index, a) in arrays.iter().enumerate() {
        let may_clash = |b: &&(&Array, _)| {
            (a.0.is_written || b.0.is_written) && spaces.may_alias(a.0.space, b.0.space)
        };
        for b in arrays[..index].iter().filter(may_clash) {
            // Two heaps may be one, so pointers are compared. An empty array counts as one byte.
            let [(from, own), (to, other)] = [a, b].map(|&(array, [start, end])| {
                let size = g.sub(end, start);
                let size = g.binary_const(Opcode::Smax, size, 1);
                (
                    spaces.pointer(g, array.space, start),
                    g.binary_const(Opcode::Isub, size, 1),
                )
            });
            let (distance, first, width) = (g.sub(to, from), g.neg(other), g.add(own, other));
            conditions.push(Entry::is_apart(g, distance, first, width));
        }
    }
    if conditions.len() > MAX_PAIRS {
        return Err(Refusal::TooLarge("overlap tests"));
    }
    Ok((conditions.into_iter()).fold(g.boolean(true), |all, one| g.and(all, one)))
}

/// Evaluates polynomials before the nest.
pub(super) struct Builder<'a> {
    pub logic: &'a Logic,
    pub g: &'a mut Graph,
    pub unknowns: BTreeMap<Var, Expr>,
    /// Values that must be below a power of two, read as unsigned.
    limits: Vec<(Expr, i128)>,
}

impl<'a> Builder<'a> {
    pub fn new(logic: &'a Logic, g: &'a mut Graph) -> Self {
        Self {
            logic,
            g,
            unknowns: BTreeMap::new(),
            limits: Vec::new(),
        }
    }

    /// The leaf that stands for the counter at `depth` from now on.
    pub fn counter(&mut self, depth: usize) -> Expr {
        *(self.unknowns.entry(counter(depth))).or_insert_with(|| self.g.fresh(types::I64))
    }

    /// The low 64 bits of `poly`, in this `iteration` of the outermost loop.
    pub fn wrapping(&mut self, poly: &Poly, iteration: Expr) -> Result<Expr, Refusal> {
        let mut sum = self.g.constant(types::I64, 0);
        for &(monomial, factor) in poly.terms() {
            let mut term = self.g.constant(types::I64, factor);
            for var in monomial.vars() {
                let value = if var == counter(0) {
                    iteration
                } else {
                    self.unknown(var)?
                };
                term = self.g.mul(term, value);
            }
            sum = self.g.add(sum, term);
        }
        Ok(sum)
    }

    fn unknown(&mut self, var: Var) -> Result<Expr, Refusal> {
        if let Some(&known) = self.unknowns.get(&var) {
            return Ok(known);
        }
        let e = match self.logic.definition(var).ok_or(Refusal::Unbounded)? {
            &Definition::Param(e, bits) => {
                let wide = self.g.resize(e, types::I64, Sign::Unsigned);
                let most = if self.logic.is_size(var) {
                    MAX_SIZE
                } else {
                    MAX_WIDE
                };
                self.limits
                    .extend((most.ilog2() < bits).then_some((wide, most.into())));
                wide
            }
            Definition::Floor(x, by) if by.count_ones() == 1 => {
                let x = self.value(x)?;
                self.g.binary_const(Opcode::Sshr, x, by.ilog2())
            }
            Definition::Floor(x, by) => {
                // The dividend is biased to be non-negative, so that unsigned division rounds it
                // down.
                let (x, lift) = (self.value(x)?, MAX_SUM / i128::from(*by) + 1);
                let natural = self.g.binary_const(Opcode::Iadd, x, lift * i128::from(*by));
                let quotient = self.g.binary_const(Opcode::Udiv, natural, *by);
                self.g.binary_const(Opcode::Isub, quotient, lift)
            }
            definition @ (Definition::Min(a, b) | Definition::Max(a, b)) => {
                let opcode = if matches!(definition, Definition::Min(..)) {
                    Opcode::Smin
                } else {
                    Opcode::Smax
                };
                let (a, b) = (self.value(a)?, self.value(b)?);
                self.g.binary(opcode, a, b)
            }
        };
        self.unknowns.insert(var, e);
        Ok(e)
    }

    /// The product, and a bound on its magnitude.
    fn monomial(&mut self, monomial: Monomial) -> Result<(Expr, i128), Refusal> {
        let (mut product, mut most) = (self.g.constant(types::I64, 1), 1i128);
        for (index, var) in monomial.vars().enumerate() {
            let (factor, (low, high)) = (
                self.unknown(var)?,
                self.logic.interval(&var.into(), &[], false),
            );
            (product, most) = (
                self.g.mul(product, factor),
                most.saturating_mul(high.max(low.saturating_neg())),
            );
            if most > MAX_SUM {
                return Err(Refusal::Unbounded);
            }
            if index > 0 && most > MAX_PRODUCT {
                let natural = self.g.binary_const(Opcode::Iadd, product, MAX_PRODUCT);
                self.limits.push((natural, 2 * MAX_PRODUCT));
                most = MAX_PRODUCT;
            }
        }
        Ok((product, most))
    }

    /// The value of `poly`, whose magnitude is at most [`MAX_SUM`].
    pub fn value(&mut self, poly: &Poly) -> Result<Expr, Refusal> {
        let (mut sum, mut most) = (self.g.constant(types::I64, 0), 0);
        for &(monomial, factor) in poly.terms() {
            let (product, bound) = self.monomial(monomial)?;
            let term = self.g.binary_const(Opcode::Imul, product, factor);
            (sum, most) = (
                self.g.add(sum, term),
                most + bound * i128::from(factor).abs(),
            );
            if most > MAX_SUM {
                return Err(Refusal::Unbounded);
            }
        }
        Ok(sum)
    }

    /// `value` where `guard` holds, and else `otherwise`.
    pub fn select(&mut self, guard: &Guard, value: Expr, otherwise: i128) -> Result<Expr, Refusal> {
        let (margin, otherwise) = (self.margin(guard)?, self.g.constant(types::I64, otherwise));
        let holds = self
            .g
            .compare_const(IntCC::SignedGreaterThanOrEqual, margin, 0);
        Ok(self.g.select(holds, value, otherwise))
    }

    /// A value that is negative exactly when `guard` does not hold.
    fn margin(&mut self, guard: &Guard) -> Result<Expr, Refusal> {
        let mut any = self.g.constant(types::I64, -1);
        for case in &guard.0 {
            let mut all = self.g.constant(types::I64, 0);
            for poly in case {
                let value = self.value(poly)?;
                all = self.g.binary(Opcode::Bor, all, value);
            }
            any = self.g.binary(Opcode::Band, any, all);
        }
        Ok(any)
    }

    fn limits_hold(&mut self) -> Expr {
        let mut by_limit = BTreeMap::new();
        self.limits.sort_unstable();
        self.limits.dedup();
        for &(e, limit) in &self.limits {
            let all = by_limit
                .get(&limit)
                .map_or(e, |&all| self.g.binary(Opcode::Bor, all, e));
            by_limit.insert(limit, all);
        }
        let each: Vec<_> = by_limit
            .into_iter()
            .map(|(limit, all)| self.g.compare_const(IntCC::UnsignedLessThan, all, limit))
            .collect();
        each.into_iter()
            .fold(self.g.boolean(true), |all, one| self.g.and(all, one))
    }

    /// The condition that there is enough work, and the one that there is not too much and no side is
    /// too short. They may overflow, which can only pick the slower version.
    fn pays(&mut self, sizes: &Sizes) -> Result<[Expr; 2], Refusal> {
        let [mut work, mut signs] = [1, 0].map(|start| self.g.constant(types::I64, start));
        for length in &sizes.lengths {
            let length = self.value(length)?;
            work = self.g.mul(work, length);
        }
        for guard in &sizes.sides {
            let margin = self.margin(guard)?;
            signs = self.g.binary(Opcode::Bor, signs, margin);
        }
        if let Some(most) = sizes.most_work {
            let most = self.g.constant(types::I64, most);
            let room = self.g.sub(most, work);
            signs = self.g.binary(Opcode::Bor, signs, room);
        }
        let mut reaches =
            |e, least: i64| (self.g).compare_const(IntCC::SignedGreaterThanOrEqual, e, least);
        Ok([reaches(work, sizes.least_work), reaches(signs, 0)])
    }

    fn extent(&mut self, span: &Span) -> Result<Option<[Expr; 2]>, Refusal> {
        let mut extreme = |bounds: &[Bound], opcode, neutral: i128| {
            let mut values = Vec::new();
            for Bound { value, condition } in bounds {
                let value = self.value(value)?;
                values.push(self.select(&Guard(vec![condition.clone()]), value, neutral)?);
            }
            Ok::<_, Refusal>(
                values
                    .into_iter()
                    .reduce(|a, b| self.g.binary(opcode, a, b)),
            )
        };
        let start = extreme(&span.starts, Opcode::Smin, MAX_SUM)?;
        let end = extreme(&span.ends, Opcode::Smax, 0)?;
        Ok(start.zip(end).map(Into::into))
    }
}
