//! Innermost loops as LLVM's vectorizer leaves them: a check, a vector loop, and a scalar one that is
//! both its remainder and its version for arrays that overlap. `vector_values` has the arithmetic.

use super::address::{constant, sum};
use super::iterations::{Stretch, difference};
use super::lower::{Lowering, Parameter};
use super::nest::{Cell, Item, Loop, Op, Place, Value};
use super::vector_values::{extract, lanewise, shuffle, splat};
use crate::fuzz::generate::loops::builder::Nans;
use crate::fuzz::generate::loops::kernel::{Expr, Stmt, Var};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};

/// A statement that has a vector form.
enum Widened<'a> {
    Store(&'a Cell, &'a Value),
    /// Folds the value into a local.
    Reduce(usize, Op, &'a Value),
}

impl Lowering<'_> {
    /// Writes all iterations of `inner` with vectors, if it allows that.
    pub fn vectorized(&mut self, inner: &Loop, whole: &Stretch) -> bool {
        let Some(body) = self.widened(inner) else {
            return false;
        };
        let vectors = self.builder.dice.weighted(&[(4, 1), (1, 2)]);
        let width = vectors * self.lanes();
        if let Some(count) = constant(&whole.count) {
            if count >= width {
                let main = Expr::int(self.index, count & -width);
                self.vector_loop(inner, &body, (whole, main), vectors);
                self.straight(inner, whole.counter, count % width);
            }
            return count >= width;
        }
        let checks = self.overlap_checks(inner, whole);
        let least = match checks.is_empty() {
            true => width,
            false => width.max(self.builder.dice.pick(&[2, 6, 8])),
        };
        let is_short = (whole.count.clone()).icmp_imm(IntCC::UnsignedLessThan, least);
        let mut objections = [vec![is_short], checks].concat();
        if self.builder.dice.percent(70) {
            let any = objections.into_iter().reduce(|a, b| a.op(Opcode::Bor, b));
            let mask = self.builder.dice.percent(50);
            objections = Vec::from_iter(any.map(|any| {
                if mask {
                    any.op_imm(Opcode::Band, 1)
                } else {
                    any
                }
            }));
        }
        let both = self.block(|lowering| {
            let vector = lowering.block(|lowering| {
                for objection in objections {
                    lowering.builder.push(Stmt::BreakIf(objection, 1));
                }
                let main =
                    (lowering.builder).share(whole.count.clone().op_imm(Opcode::Band, -width));
                lowering.vector_loop(inner, &body, (whole, main.clone()), vectors);
                let is_done = main.icmp(IntCC::Equal, whole.count.clone());
                lowering.builder.push(Stmt::BreakIf(is_done, 2));
            });
            lowering.builder.push(Stmt::Block(vector));
            let count = difference(whole.end.clone(), whole.counter.into());
            let rest = Stretch {
                count: lowering.builder.share(count),
                is_aligned: false,
                ..whole.clone()
            };
            lowering.scalar_iterations(inner, &rest);
        });
        self.builder.push(Stmt::Block(both));
        true
    }

    fn widened<'a>(&self, inner: &'a Loop) -> Option<Vec<Widened<'a>>> {
        let is_int = self.nest.ty.is_int();
        let is_plain = inner.step == 1
            && !self.style.checks
            && (self.nest.arrays.iter()).all(|array| array.element.is_int() == is_int);
        (is_plain && (is_int || self.builder.nans != Nans::Replaced)).then_some(())?;
        let widen = |item: &'a Item| match item {
            Item::Assign(Place::Cell(cell), value) if cell.moves_with(inner.counter) => {
                Some(Widened::Store(cell, value))
            }
            Item::Assign(place @ Place::Local(local), Value::Binary(op, args)) if is_int => {
                let folds = matches!(&args[0], Value::Read(old) if old == place);
                (folds && *op != Op::Sub).then_some(Widened::Reduce(*local, *op, &args[1]))
            }
            _ => None,
        };
        inner.body.iter().map(widen).collect()
    }

    /// Conditions under which a row that is written may meet another.
    fn overlap_checks(&mut self, inner: &Loop, whole: &Stretch) -> Vec<Expr> {
        let Some(Item::Assign(Place::Cell(target), _)) = inner.body.last() else {
            return Vec::new();
        };
        let others = inner.body.iter().flat_map(Item::cells);
        let others = others.filter(|&cell| cell != target && cell.follows(inner.counter));
        let others: Vec<_> = others.take(self.builder.dice.below(4)).collect();
        let check = |other: &Cell| {
            let is_hoisted = other.array != target.array && self.builder.dice.percent(30);
            let [a, b] = [target, other].map(|cell| match is_hoisted {
                true => self.parameter(Parameter::Base(cell.array)).into(),
                false => {
                    let access = self.access(cell);
                    self.builder.share(access.address.plus(access.offset))
                }
            });
            let length = match is_hoisted {
                true => Expr::int(a.ty(), 64),
                false => self.bytes(target.array, whole.count.clone()),
            };
            let starts_in = |a: &Expr, b: &Expr| {
                (a.clone()).icmp(IntCC::UnsignedLessThan, sum(b.clone(), length.clone()))
            };
            let meet = match self.builder.dice.percent(50) {
                true => starts_in(&a, &b).op(Opcode::Band, starts_in(&b, &a)),
                false => difference(a, b).icmp_imm(IntCC::UnsignedLessThan, 16),
            };
            if !is_hoisted {
                return meet;
            }
            let flag = self.builder.variable(types::I32);
            self.prologue.push(Stmt::Set(flag, meet));
            flag.into()
        };
        others.into_iter().map(check).collect()
    }

    /// The first `count` iterations of `whole`, with so many `vectors` in each pass.
    fn vector_loop(
        &mut self,
        inner: &Loop,
        body: &[Widened],
        (whole, count): (&Stretch, Expr),
        vectors: i64,
    ) {
        let stretch = self.stretch(inner, whole.counter, count, whole.is_aligned);
        let partials: Vec<Vec<Var>> = (body.iter())
            .map(|statement| match *statement {
                Widened::Store(..) => Vec::new(),
                Widened::Reduce(local, op, _) => self.start_partials(local, op, vectors),
            })
            .collect();
        let (lanes, outer) = (self.lanes(), self.pointers.len());
        self.start_pointers(inner);
        self.repeat(inner, (&stretch, outer), vectors * lanes, |lowering| {
            for vector in 0..vectors {
                lowering.counters[inner.counter] = Some((stretch.counter, vector * lanes));
                for (statement, partials) in body.iter().zip(&partials) {
                    match *statement {
                        Widened::Store(cell, value) => {
                            lowering.store_vector(inner.counter, cell, value)
                        }
                        Widened::Reduce(_, op, value) => {
                            let partial = partials[vector as usize];
                            let term = lowering.vector(inner.counter, value);
                            let next = lanewise(&mut lowering.builder, op, partial.into(), term);
                            lowering.builder.set(partial, next);
                        }
                    }
                }
            }
        });
        for (statement, partials) in body.iter().zip(partials) {
            if let Widened::Reduce(local, op, _) = *statement {
                self.total(local, op, &partials);
            }
        }
    }

    fn start_partials(&mut self, local: usize, op: Op, vectors: i64) -> Vec<Var> {
        let (ty, start) = (self.nest.ty, Expr::from(self.locals[local]));
        let partial = |vector| {
            let neutral = splat(Expr::int(ty, i64::from(op == Op::Mul)));
            self.builder.define(match op {
                Op::Min | Op::Max => splat(start.clone()),
                _ if vector > 0 => neutral,
                _ => Expr::simd(neutral.ty(), "replace_lane 0", [neutral, start.clone()]),
            })
        };
        (0..vectors).map(partial).collect()
    }

    /// Folds the lanes of `partials` into `local`.
    fn total(&mut self, local: usize, op: Op, partials: &[Var]) {
        let builder = &mut self.builder;
        let partials = partials.iter().map(|&own| Expr::from(own));
        let mut total = (partials.reduce(|a, b| lanewise(builder, op, b, a))).expect("a vector");
        for distance in [8, 4]
            .into_iter()
            .filter(|&bytes| bytes >= self.nest.ty.bytes())
        {
            let low = builder.share(total);
            let high = shuffle([low.clone(), low.clone()], |byte| (byte + distance) % 16);
            total = lanewise(builder, op, low, high);
        }
        builder.set(self.locals[local], extract(total, 0));
    }
}
