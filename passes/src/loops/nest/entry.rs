//! Builds the one test before a nest: enough work, modest sizes, in bounds, no overlap.
//!
//! Its arithmetic is exact. Each parameter and each product is bounded by an earlier test, so that
//! no sum can overflow 64 bits.

use super::Refusal;
use super::arrays::{Array, Span};
use super::bounds::MAX_WIDE;
use super::guard::Guard;
use super::lift::Surroundings;
use super::logic::{Definition, Logic, MAX_SIZE};
use super::term::Cell;
use crate::analysis::expr::{Expr, Graph, Sign, Space};
use crate::analysis::sets::{Monomial, Poly, Var};
use crate::loops::analysis::{LoopRefusal, MemoryKind, Spaces};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};
use std::collections::BTreeMap;

const MAX_PRODUCT: i128 = 1 << 31;
const MAX_SUM: i128 = 1 << 61;
const MAX_PAIRS: usize = 64;

pub(super) struct Entry {
    /// Conditions that must all hold, the likeliest to fail first.
    pub tests: Vec<Expr>,
    /// What the fast copy's parameters are, as `i64`.
    pub unknowns: BTreeMap<Var, Expr>,
}

/// What the test must show, besides what the logic assumes.
pub(super) struct Demands<'a> {
    /// Lengths of loops, and what their product must reach for the fast copy to pay.
    pub work: (Vec<Poly>, i64),
    pub arrays: &'a [Array],
    pub probes: &'a [(Cell, Vec<Poly>)],
    /// The unknowns that the fast copy uses.
    pub used: Vec<Var>,
}

pub(super) fn build(
    demands: &Demands,
    logic: &Logic,
    around: &mut Surroundings,
) -> Result<Entry, Refusal> {
    let mut builder = Builder {
        logic,
        g: &mut around.graph,
        spaces: &around.spaces,
        unknowns: BTreeMap::new(),
        limits: Vec::new(),
    };
    let work = builder.enough_work(&demands.work)?;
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
    let mut extents = Vec::new();
    for (space, span) in own.chain(touched.iter().map(|(&space, span)| (space, span))) {
        let extent = builder.extent(span)?;
        margins.extend(
            extent
                .into_iter()
                .flat_map(|extent| builder.in_bounds(space, extent)),
        );
        extents.push(extent);
    }
    margins.extend(builder.apart(demands.arrays, &extents)?);
    for var in demands.used.iter().copied().chain(logic.bounded()) {
        builder.unknown(var)?;
    }

    let limits = builder.limits_hold();
    let Builder { g, unknowns, .. } = builder;
    // One test of all the signs.
    let all = margins
        .into_iter()
        .fold(g.constant(types::I64, 0), |all, margin| {
            match g.bounds(margin, Sign::Signed).lo {
                0.. => all,
                _ => g.binary(Opcode::Bor, all, margin),
            }
        });
    let mut tests = [
        work,
        limits,
        g.compare_const(IntCC::SignedGreaterThanOrEqual, all, 0),
    ]
    .to_vec();
    if g.is_full() {
        return Err(Refusal::too_large("expressions"));
    }
    if tests.iter().any(|&test| g.as_const(test) == Some(0)) {
        return Err(LoopRefusal::NeverSafe.into());
    }
    tests.retain(|&test| g.as_const(test).is_none());
    Ok(Entry { tests, unknowns })
}

struct Builder<'a> {
    logic: &'a Logic,
    g: &'a mut Graph,
    spaces: &'a Spaces,
    unknowns: BTreeMap<Var, Expr>,
    /// Values that must be below a power of two, read as unsigned.
    limits: Vec<(Expr, i128)>,
}

impl Builder<'_> {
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
                // Lifted above zero, where division rounds down.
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

    /// Its magnitude is at most [`MAX_SUM`].
    fn value(&mut self, poly: &Poly) -> Result<Expr, Refusal> {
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

    /// A value that is negative just if `guard` does not hold.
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

    /// It may overflow, and then only picks the slower version.
    fn enough_work(&mut self, (lengths, least): &(Vec<Poly>, i64)) -> Result<Expr, Refusal> {
        let mut work = self.g.constant(types::I64, 1);
        for length in lengths {
            let length = self.value(length)?;
            work = self.g.mul(work, length);
        }
        Ok(self
            .g
            .compare_const(IntCC::UnsignedGreaterThanOrEqual, work, *least))
    }

    fn extent(&mut self, span: &Span) -> Result<Option<[Expr; 2]>, Refusal> {
        let mut extreme = |polys: &[Poly], opcode| {
            let values = polys
                .iter()
                .map(|poly| self.value(poly))
                .collect::<Result<Vec<_>, _>>()?;
            Ok::<_, Refusal>(
                values
                    .into_iter()
                    .reduce(|a, b| self.g.binary(opcode, a, b)),
            )
        };
        let (start, end) = (
            extreme(&span.starts, Opcode::Smin)?,
            extreme(&span.ends, Opcode::Smax)?,
        );
        Ok(start.zip(end).map(Into::into))
    }

    /// Values that are not negative if no index from `start` to `end` wraps or leaves its heap.
    fn in_bounds(&mut self, space: Space, [start, end]: [Expr; 2]) -> [Expr; 2] {
        let MemoryKind::Heap { length, index, .. } = self.spaces[space].kind else {
            return [start; 2];
        };
        let reach = self.spaces.reach(space, 1 << index.bits().min(60));
        let limit = self.g.binary_const(Opcode::Umin, length, reach);
        [start, self.g.sub(limit, end)]
    }

    /// Values that are not negative if each array that is written overlaps no other.
    fn apart(
        &mut self,
        arrays: &[Array],
        extents: &[Option<[Expr; 2]>],
    ) -> Result<Vec<Expr>, Refusal> {
        let arrays: Vec<_> = arrays
            .iter()
            .zip(extents)
            .filter_map(|(array, &extent)| Some((array, extent?)))
            .collect();
        let mut margins = Vec::new();
        for (index, &(a, first)) in arrays.iter().enumerate() {
            for &(b, second) in &arrays[..index] {
                if !(a.is_written || b.is_written) || !self.spaces.may_alias(a.space, b.space) {
                    continue;
                }
                // Two heaps may be one.
                let [x, y] = [a, b].map(|array| match self.spaces[array.space].kind {
                    MemoryKind::Heap { base, .. } => base,
                    _ => self.g.constant(types::I64, 0),
                });
                let lead = self.g.sub(x, y);
                let first = first.map(|e| self.g.add(e, lead));
                let (after, before) = (
                    self.g.sub(first[0], second[1]),
                    self.g.sub(second[0], first[1]),
                );
                margins.push(self.g.binary(Opcode::Band, after, before));
            }
        }
        (margins.len() <= MAX_PAIRS)
            .then_some(margins)
            .ok_or(Refusal::too_large("overlap tests"))
    }
}
