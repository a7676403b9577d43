//! What one group hands to the next: counters, first-order recurrences and reductions.

use super::integer::with_sign;
use super::permute::Pick;
use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Node, Range, Sign, int};
use crate::loops::analysis::{Combine, Recurrence, Reduction};
use crate::loops::kernel::vector::{Op, Register, Vector};
use crate::loops::kernel::{Extract, Outcome};
use crate::loops::vectorize::MAX_UNROLL;
use cranelift_codegen::ir::{Opcode, Type, types};

/// `Node::Later` numbers from here on are scalars taken out of registers.
const FIRST_EXTRACTED: u32 = 1000;

/// Vectors whose lanes, all added together, make a part of a sum.
struct Addends {
    vectors: Lanes,
    width: u32,
    /// The range of each lane's value.
    range: Range,
}

impl Lowering<'_> {
    pub(super) fn induction(&mut self, start: Expr, step: Expr, width: u32) -> Option<Lanes> {
        let (ty, shape) = (self.ints(width), self.shape);
        let iterations = |lane| u64::from(shape.turn(lane));
        let offsets = match self.g.as_const(step) {
            Some(step) => self.constant(ty, |lane| iterations(lane).wrapping_mul(step))?,
            None => {
                let args = [
                    self.constant(ty, iterations)?,
                    self.splat_vector(step, width)?,
                ];
                self.code.push(Op::Apply(Opcode::Imul), ty, &args)?
            }
        };
        let start = self.splat_vector(start, width)?;
        let init = self
            .code
            .push(Op::Apply(Opcode::Iadd), ty, &[start, offsets])?;
        let (register, first) = self.code.register(ty, init)?;

        let mut later = |iterations: i64| {
            let distance = self.g.binary_const(Opcode::Imul, step, iterations);
            let distance = self.splat_vector(distance, width)?;
            self.code
                .push(Op::Apply(Opcode::Iadd), ty, &[first, distance])
        };
        let next = later(shape.period.into())?;
        let firsts = (0..shape.lanes).step_by(ty.lane_count() as usize);
        let lanes = firsts.map(
            |lane| match iterations(lane) as i64 - iterations(0) as i64 {
                0 => Some(first),
                iterations => later(iterations),
            },
        );
        let lanes = lanes.collect();
        self.code.set_next(register, next);
        lanes
    }

    /// The recurrence whose current value is `e`: its next values, moved along by one iteration.
    pub(super) fn recurrence(&mut self, e: Expr) -> Option<Lanes> {
        let recurrence = self.iteration.recurrences.iter().find(|r| r.current == e)?;
        let (_, previous, next) = self.last_vector(recurrence)?;
        let size = self.g.ty(e).bytes() as usize;
        let mut vectors = next.clone();
        let skip = if self.shape.backward {
            vectors.push(previous);
            size
        } else {
            vectors.insert(0, previous);
            16 - size
        };
        let slide = |pair: &[Vector]| {
            std::array::from_fn(|at| Pick::Byte(pair[(at + skip) / 16], ((at + skip) % 16) as u8))
        };
        vectors
            .windows(2)
            .map(|pair| self.permute(slide(pair)))
            .collect()
    }

    /// A register for the vector that holds a recurrence's value in a group's last iteration.
    /// Returns it, its contents, and the recurrence's next values.
    fn last_vector(&mut self, recurrence: &Recurrence) -> Option<(Register, Vector, Lanes)> {
        let (ty, bits) = (
            self.vector_of(self.g.ty(recurrence.next)),
            self.g.bits(recurrence.next),
        );
        let next = self.low(recurrence.next, bits)?;
        let last = *if self.shape.backward {
            next.first()
        } else {
            next.last()
        }?;
        let init = self.splat_vector(recurrence.init, bits)?;
        let mut registers = self.code.registers.iter();
        let known = registers.find(|(_, data)| (data.ty, data.init, data.next) == (ty, init, last));
        let register = match known {
            Some((register, _)) => register,
            None => self.code.register(ty, init)?.0,
        };
        self.code.set_next(register, last);
        Some((register, self.code.push(Op::Read(register), ty, &[])?, next))
    }

    pub(in crate::loops::vectorize) fn outcome(
        &mut self,
        recurrence: &Recurrence,
    ) -> Option<Outcome> {
        let ty = self.g.ty(recurrence.result);
        let (register, extract, sign) = match &recurrence.reduction {
            None => {
                let lane = if self.shape.backward {
                    0
                } else {
                    self.code.target.lanes(ty.bits()) - 1
                };
                (
                    self.last_vector(recurrence)?.0,
                    Extract::Lane(lane as u8),
                    Sign::Unsigned,
                )
            }
            Some(Reduction {
                combine: Combine::Position(rank, start),
                terms,
            }) => {
                let (register, extract) = self.position(*rank, *start, terms)?;
                (register, extract, Sign::Unsigned)
            }
            Some(reduction) => {
                let terms = &reduction.terms;
                let (register, combine, sign) = match reduction.combine {
                    Combine::Int(Opcode::Iadd) => self.sum(terms, ty.bits())?,
                    Combine::Int(opcode) => self.fold(opcode, terms, ty.bits())?,
                    float => self.float_fold(float, terms, recurrence.init)?,
                };
                (register, Extract::All(combine), sign)
            }
        };
        let data = self.code.registers[register];
        self.code.commit(&[data.next]);
        let scalar = Node::Later(FIRST_EXTRACTED + register.as_u32());
        let scalar = self.g.leaf(scalar, data.ty.lane_type());
        Some(Outcome {
            register,
            extract,
            scalar,
            value: self.g.resize(scalar, ty, sign),
        })
    }

    /// A vector that is not zero if `condition` holds in any iteration of the group.
    pub(in crate::loops::vectorize) fn any(&mut self, condition: Expr) -> Option<Vector> {
        let options: Vec<_> = (self.widths())
            .map(|width| {
                let mask = self.mask(condition, width)?;
                Some([self.tree(Opcode::Bor, 8, mask)?])
            })
            .collect();
        let [any] = self.cheapest(options)?;
        self.code.commit(&[any]);
        Some(any)
    }

    /// One vector with a lane for each iteration, in order, that is set where it bails; and its type.
    pub(in crate::loops::vectorize) fn first_bail(&mut self) -> Option<(Vector, Type)> {
        let (width, bails) = (self.shape.narrowest, self.iteration.bails.iter().copied());
        let condition = bails.reduce(|a, b| self.g.or(a, b))?;
        (self.code.target.lanes(width) == self.shape.period && !self.shape.backward)
            .then_some(())?;
        Some((self.mask(condition, width)?[0], self.ints(width)))
    }

    fn tree(&mut self, opcode: Opcode, width: u32, mut vectors: Lanes) -> Option<Vector> {
        while vectors.len() > 1 {
            let pair = [vectors.remove(0), vectors.remove(0)];
            vectors.push(self.code.push(Op::Apply(opcode), self.ints(width), &pair)?);
        }
        vectors.pop()
    }

    fn sum(&mut self, terms: &[Expr], width: u32) -> Option<(Register, Combine, Sign)> {
        let zero = self.constant(self.ints(width), |_| 0)?;
        let (register, mut total) = self.code.register(self.ints(width), zero)?;
        for &term in terms {
            let (term, [plus, minus]) = match self.g.node(term) {
                Node::Binary(Opcode::Isub, a, b) if self.g.as_const(a) == Some(0) => {
                    (b, [Opcode::Isub, Opcode::Iadd])
                }
                _ => (term, [Opcode::Iadd, Opcode::Isub]),
            };
            let options: Vec<_> = (self.addends(term, width).into_iter())
                .map(|addends| {
                    // A true lane of a mask is -1, so masks add up to the negated count.
                    let opcode = if addends.0 { minus } else { plus };
                    let part = self.spread(addends.1, width)?;
                    Some([self
                        .code
                        .push(Op::Apply(opcode), self.ints(width), &[total, part])?])
                })
                .collect();
            [total] = self.cheapest(options)?;
            self.code.commit(&[total]);
        }
        self.code.set_next(register, total);
        Some((register, Combine::Int(Opcode::Iadd), Sign::Unsigned))
    }

    /// One vector of `width`-bit lanes whose total is that of all the lanes of `terms`.
    pub(super) fn pooled(&mut self, terms: &[Expr], width: u32) -> Option<Vector> {
        let mut parts = Lanes::new();
        for &term in terms {
            let ways = self.addends(term, width).into_iter().filter(|own| !own.0);
            let options = Vec::from_iter(ways.map(|own| Some([self.spread(own.1, width)?])));
            parts.extend(self.cheapest(options)?);
        }
        self.tree(Opcode::Iadd, width, parts)
    }

    /// Ways to add up `term`, each with whether it yields the negated sum.
    fn addends(&mut self, term: Expr, most: u32) -> Vec<(bool, Addends)> {
        let inner = self.g.as_extension(term).map_or(term, |(narrow, _)| narrow);
        let range = self.g.bounds(term, Sign::Signed);
        let mut options = Vec::new();
        let mut offer = |negated, vectors: Option<Lanes>, width, range| {
            options.extend(vectors.map(|vectors| {
                (
                    negated,
                    Addends {
                        vectors,
                        width,
                        range,
                    },
                )
            }));
        };
        for width in self.widths().filter(|&width| width <= most) {
            if self.g.are_conditions([inner]) {
                offer(true, self.mask(inner, width), width, Range::new(-1, 0));
            } else if sign_for(range, width).is_some() {
                offer(false, self.low(term, width), width, range);
            }
        }
        if let Node::Binary(Opcode::Imul, a, b) = self.g.node(inner)
            && let Some((a, b)) = self.factors(a, b, 16, Sign::Signed)
            && (most == 32 || sign_for(range.plus(range), 32).is_some())
        {
            offer(
                false,
                self.each(Op::Dot, types::I16X8, &[&a, &b]),
                32,
                range.plus(range),
            );
        }
        options
    }

    /// One vector of `to`-bit lanes with the same total as `addends`. It adds while the lanes are
    /// narrow and cannot overflow.
    fn spread(&mut self, addends: Addends, to: u32) -> Option<Vector> {
        let Addends {
            mut vectors,
            mut width,
            mut range,
        } = addends;
        let mut pooled = false;
        loop {
            let room_for = |count: usize| {
                let total = range.times(Range::new(1, count as i128))?;
                (width == to || sign_for(total, width).is_some()).then_some(total)
            };
            if let Some(total) = room_for(vectors.len() * if pooled { 1 } else { MAX_UNROLL }) {
                let mut sum = self.tree(Opcode::Iadd, width, vectors)?;
                if !pooled {
                    sum = self.code.push(Op::Pool, self.ints(width), &[sum])?;
                }
                (vectors, range, pooled) = (Lanes::from_elem(sum, 1), total, true);
            }
            if width == to {
                return vectors.pop();
            }
            vectors = self.each(
                Op::AddPairs(sign_for(range, width)?),
                self.ints(width),
                &[&vectors],
            )?;
            (width, range) = (2 * width, range.plus(range));
        }
    }

    /// A minimum, maximum or bitwise reduction, in the lanes that hold its terms.
    fn fold(
        &mut self,
        opcode: Opcode,
        terms: &[Expr],
        bits: u32,
    ) -> Option<(Register, Combine, Sign)> {
        let mut options = Vec::new();
        for (width, sign) in self
            .widths()
            .flat_map(|width| Sign::BOTH.map(|sign| (width, sign)))
        {
            if width > bits || !terms.iter().all(|&term| self.g.fits(term, width, sign)) {
                continue;
            }
            let small = width < bits && sign == Sign::Unsigned;
            let opcode = if small {
                with_sign(opcode, sign)
            } else {
                opcode
            };
            let lanes: Option<Vec<_>> = terms.iter().map(|&term| self.low(term, width)).collect();
            if let Some(folded) =
                lanes.and_then(|l| self.tree(opcode, width, l.into_iter().flatten().collect()))
            {
                let identity = self.g.identity(opcode, int(width));
                let init = self.splat_vector(identity, width)?;
                let (register, so_far) = self.code.register(self.ints(width), init)?;
                let next =
                    self.code
                        .push(Op::Apply(opcode), self.ints(width), &[so_far, folded])?;
                self.code.set_next(register, next);
                options.push((
                    self.code.added_cost(&[next]),
                    (register, Combine::Int(opcode), sign),
                ));
            }
        }
        options
            .into_iter()
            .min_by_key(|option| option.0)
            .map(|option| option.1)
    }

    /// A float minimum or maximum reduction. The terms meet the running value one by one, because a
    /// NaN among them must be passed over.
    fn float_fold(
        &mut self,
        how: Combine,
        terms: &[Expr],
        init: Expr,
    ) -> Option<(Register, Combine, Sign)> {
        let (ty, bits) = (self.vector_of(self.g.ty(init)), self.g.bits(init));
        let op = if how == Combine::FloatMin {
            Op::PseudoMin
        } else {
            Op::PseudoMax
        };
        let init = self.splat_vector(init, bits)?;
        let (register, mut so_far) = self.code.register(ty, init)?;
        for &term in terms {
            for vector in self.low(term, bits)? {
                so_far = self.code.push(op, ty, &[vector, so_far])?;
            }
        }
        self.code.set_next(register, so_far);
        Some((register, how, Sign::Unsigned))
    }
}

/// A reading of `width`-bit lanes that holds `range`. Signed pairs are the cheaper to add.
fn sign_for(range: Range, width: u32) -> Option<Sign> {
    let holds = |&sign: &Sign| range.within(Range::of_type(width, sign));
    [Sign::Signed, Sign::Unsigned].into_iter().find(holds)
}
