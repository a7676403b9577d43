//! Emits the arithmetic for polynomials and for the addresses of accesses.

use super::{Site, Writer};
use crate::analysis::expr::Space;
use crate::analysis::sets::{Monomial, Poly, Var};
use crate::ir::insts::iconst;
use crate::loops::analysis::{MAX_OFFSET, MemoryKind};
use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, Type, Value};

/// A range of bytes that the current straight-line code reaches from one base address. The code
/// touches the first of them.
pub(super) struct AddressBase {
    space: Space,
    start: Poly,
    size: i64,
    site: Option<Site>,
}

/// The strength reduction of an innermost loop, which adds its strides up instead of multiplying by
/// them.
pub(super) struct Stepping {
    pub var: Var,
    pub header: Block,
    /// Each stride, and the parameter that holds it times `var`.
    pub strides: Vec<(Poly, Value)>,
}

/// A part of a polynomial.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Arithmetic {
    Constant(Type, i64),
    Narrow(Type, Value),
    Add(Value, Value),
    Multiply(Value, Value),
}

impl Writer<'_> {
    /// Emits `part`, at most once in each block. The addresses of an unrolled body share most of
    /// theirs, and every repeat would cost each later pass its time.
    fn compute(&mut self, part: Arithmetic) -> Value {
        let (block, pos) = (
            self.pos.current_block().expect("an open block"),
            &mut self.pos,
        );
        *self
            .computed
            .entry((block, part))
            .or_insert_with(|| match part {
                Arithmetic::Constant(ty, value) => iconst(pos, ty, value),
                Arithmetic::Narrow(ty, value) => pos.ins().ireduce(ty, value),
                Arithmetic::Add(a, b) => pos.ins().iadd(a, b),
                Arithmetic::Multiply(a, b) => pos.ins().imul(a, b),
            })
    }

    pub(super) fn narrow(&mut self, value: Value, ty: Type) -> Value {
        if ty == I64 {
            value
        } else {
            self.compute(Arithmetic::Narrow(ty, value))
        }
    }

    /// Outer loops' terms come first, so that Cranelift can hoist their sum.
    pub(super) fn poly(&mut self, poly: &Poly, ty: Type) -> Value {
        let is_fixed = |var: &Var| self.kernel.parameters.contains_key(var);
        let mut moving: Vec<_> = poly.vars().filter(|var| !is_fixed(var)).collect();
        moving.sort_unstable();
        moving.dedup();
        let fixed = poly.filter(|monomial, _| monomial.vars().all(|var| is_fixed(&var)));
        let (mut total, mut left) = (self.sum(&fixed, ty), poly - &fixed);
        for var in moving {
            let stride = left.per(var);
            left = left.replace(var, &0.into());
            let term = self.stepped(var, &stride, ty).unwrap_or_else(|| {
                let (stride, count) = (self.sum(&stride, ty), self.narrow(self.unknowns[&var], ty));
                self.compute(Arithmetic::Multiply(count, stride))
            });
            total = self.compute(Arithmetic::Add(total, term));
        }
        total
    }

    fn sum(&mut self, poly: &Poly, ty: Type) -> Value {
        let mut total = None;
        for &(monomial, factor) in poly.terms().iter().rev() {
            let mut term = (factor != 1 || monomial == Monomial::ONE)
                .then(|| self.compute(Arithmetic::Constant(ty, factor)));
            for var in monomial.vars() {
                let value = self.narrow(self.unknowns[&var], ty);
                term = Some(term.map_or(value, |term| {
                    self.compute(Arithmetic::Multiply(value, term))
                }));
            }
            total = total
                .zip(term)
                .map(|(total, term)| self.compute(Arithmetic::Add(total, term)))
                .or(term);
        }
        total.unwrap_or_else(|| self.compute(Arithmetic::Constant(ty, 0)))
    }

    fn stepped(&mut self, var: Var, stride: &Poly, ty: Type) -> Option<Value> {
        let is_fixed = stride
            .vars()
            .all(|var| self.kernel.parameters.contains_key(&var));
        let stepping = self
            .stepping
            .as_mut()
            .filter(|stepping| stepping.var == var && is_fixed)?;
        let dfg = &mut self.pos.func.dfg;
        let known = stepping
            .strides
            .iter()
            .find(|own| own.0 == *stride && dfg.value_type(own.1) == ty);
        Some(known.map(|own| own.1).unwrap_or_else(|| {
            let offset = dfg.append_block_param(stepping.header, ty);
            stepping.strides.push((stride.clone(), offset));
            offset
        }))
    }

    /// Starts a run of straight-line code, and chooses base addresses for its `accesses`, each
    /// given with its size in bytes.
    pub(super) fn choose_bases(&mut self, mut accesses: Vec<(Space, Poly, i64)>) {
        accesses.sort_by_cached_key(|(space, address, _)| {
            (*space, address.without_constant(), address.constant())
        });
        self.bases.clear();
        self.loaded.clear();
        for (space, start, size) in accesses {
            let last = self.bases.last_mut().filter(|last| last.space == space);
            match last.and_then(|last| Some((start.distance_from(&last.start)?, last))) {
                Some((offset, last)) if (0..=MAX_OFFSET - size).contains(&offset) => {
                    last.size = last.size.max(offset + size)
                }
                _ => self.bases.push(AddressBase {
                    space,
                    start,
                    size,
                    site: None,
                }),
            }
        }
    }

    /// The site of a load or a store that [`choose_bases`](Self::choose_bases) was told of.
    pub(super) fn access(&mut self, space: Space, address: &Poly, size: i64) -> Site {
        if let MemoryKind::Scratch { row } = self.kernel.spaces[space].kind {
            return self.scratch_site(space, row, address);
        }
        let found = self.bases.iter().enumerate().find_map(|(at, shared)| {
            let offset = address
                .distance_from(&shared.start)
                .filter(|_| shared.space == space)?;
            (0..=shared.size - size)
                .contains(&offset)
                .then_some((at, offset))
        });
        let (at, offset) = found.expect("a base for each access");
        let start = self.bases[at].site.unwrap_or_else(|| {
            let ty = self.kernel.spaces.index_type(space);
            let index = self.poly(&self.bases[at].start.clone(), ty);
            let span = (space, index, self.bases[at].size);
            Site {
                space,
                index,
                address: (self.versions).tested_address(&mut self.invariants, &mut self.pos, span),
                offset: 0,
            }
        });
        self.bases[at].site = Some(start);
        Site {
            offset: offset as i32,
            ..start
        }
    }
}
