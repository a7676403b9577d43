//! Finds the loads that are in no stream, and bounds what they can read.
//!
//! Each lane makes such a load by itself. The tests before the loop show that all the bytes which it
//! could reach are inside the heap, and that the loop writes none of them.

use super::streams::MAX_STRIDE;
use super::{Access, Body, Entry, MemoryKind, Spaces, Streams};
use crate::analysis::expr::{Expr, Graph, Node, Range, Sign};
use crate::loops::Refusal;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};

/// The most bytes that the index of a table may span.
const MAX_TABLE: i128 = 1 << 18;
/// The greatest step and the most iterations, which keep their product far from overflow.
const MAX_STEP: i64 = 1 << 24;
const MAX_LAST: i64 = i32::MAX as i64;
/// The most pairs of a gather and a stream that is stored to.
const MAX_TESTS: usize = 32;
/// The least divisor of a [`Quotient`] that is known only at run time.
pub(crate) const LEAST_DIVISOR: u64 = 16;

/// A counter that is divided by an invariant.
#[derive(Clone, Copy)]
pub(crate) struct Quotient {
    pub start: Expr,
    pub step: i64,
    pub divisor: Expr,
}

impl Quotient {
    /// Matches `e`. Signed and unsigned division agree once the tests have passed.
    pub fn of(g: &mut Graph, e: Expr) -> Option<Self> {
        use Opcode::{Sdiv, Sshr, Udiv, Ushr};
        let Node::Binary(opcode, counter, by) = g.node(e) else {
            return None;
        };
        (g.ty(e) == types::I32 && g.is_invariant(by)).then_some(())?;
        let divisor = match opcode {
            Udiv | Sdiv => by,
            Ushr | Sshr => {
                let one = g.constant(types::I32, 1);
                g.binary(Opcode::Ishl, one, by)
            }
            _ => return None,
        };
        let (start, step) = g.as_strided(counter)?;
        (1..=MAX_STRIDE).contains(&step).then_some(Self {
            start,
            step,
            divisor,
        })
    }

    /// Matches `e` as a quotient times a positive constant. Returns the quotient's own expression too.
    pub fn scaled(g: &mut Graph, e: Expr) -> Option<(Self, Expr, i64)> {
        let shifted = (g.as_binary_const(e, Opcode::Ishl)).map(|(e, by)| (e, 1 << by.min(32)));
        let (e, factor) = (shifted.or(g.as_binary_const(e, Opcode::Imul))).unwrap_or((e, 1));
        (1..=MAX_STRIDE).contains(&factor).then_some(())?;
        Some((Self::of(g, e)?, e, factor))
    }
}

/// How a gather's index moves.
#[derive(Clone, Copy)]
enum Movement {
    /// By this invariant in each iteration.
    Step(Expr),
    /// By so many bytes for each unit of a quotient.
    Blocks(Quotient, i64),
}

/// A load whose index lies at most `span` bytes past a point that starts at `start`.
#[derive(Clone, Copy)]
pub(crate) struct Gather {
    access: Access,
    start: Expr,
    movement: Movement,
    span: i64,
}

impl Gather {
    /// The loads of `body` that are in no stream. It fails unless each other access can be in a stream.
    pub fn all_of(g: &mut Graph, body: &Body) -> Result<Vec<Self>, Refusal> {
        let mut gathers: Vec<Self> = Vec::new();
        for &access in &body.effects.accesses {
            let stride = g.as_strided(access.cell.address).map(|own| own.1);
            let is_known = gathers.iter().any(|own| {
                (own.access.cell, own.access.offset) == (access.cell, access.offset)
            });
            if stride.is_some_and(Streams::takes) || is_known && !access.is_store {
                continue;
            }
            let refusal = stride.map_or(Refusal::Address(access.pointer), Refusal::Stride);
            // Far loads that the original may skip could cost much more than it does.
            let is_cheap = |own: &Self| access.is_certain || own.span > 0;
            gathers.push(Self::of(g, access).filter(is_cheap).ok_or(refusal)?);
        }
        Ok(gathers)
    }

    pub(super) fn of(g: &mut Graph, access: Access) -> Option<Self> {
        (!access.is_store).then_some(())?;
        let index = g.binary_const(Opcode::Isub, access.cell.address, access.offset);
        let (data, regular) = g.split_regular(index);
        let (start, step) = g.as_affine(regular)?;
        let gather = |start, movement, span| Self {
            access,
            start,
            movement,
            span,
        };
        let Some(data) = data else {
            return Some(gather(start, Movement::Step(step), 0));
        };
        if let Some((quotient, _, factor)) = Quotient::scaled(g, data)
            && g.is_invariant(regular)
        {
            let first = g.binary(Opcode::Udiv, quotient.start, quotient.divisor);
            let first = g.binary_const(Opcode::Imul, first, factor);
            let start = g.add(start, first);
            return Some(gather(start, Movement::Blocks(quotient, factor), 0));
        }
        let Range { lo, hi } = g.range(data);
        let start = g.binary_const(Opcode::Iadd, start, lo);
        (hi - lo < MAX_TABLE).then(|| gather(start, Movement::Step(step), (hi - lo) as i64))
    }

    /// Whether it moves by a step that is known only at run time, or is too long for a stream.
    pub fn is_strided(&self) -> bool {
        self.span == 0 && matches!(self.movement, Movement::Step(_))
    }

    /// The first index that it can read up to iteration `last`, and the one after the last byte. Both
    /// are `i64`, and exact once the margins that this adds to `entry` hold.
    fn ends(&self, g: &mut Graph, last: Expr, entry: &mut Entry) -> [Expr; 2] {
        let mut require_at_most = |g: &mut Graph, e, most: i64| {
            let most = g.constant(types::I64, most);
            let room = g.sub(most, e);
            entry.require_not_negative(g, e);
            entry.require_not_negative(g, room);
        };
        let travel = match self.movement {
            Movement::Step(step) if g.as_const(step) == Some(0) => g.constant(types::I64, 0),
            Movement::Step(step) => {
                let step = g.resize(step, types::I64, Sign::Signed);
                let raised = g.binary_const(Opcode::Iadd, step, MAX_STEP);
                require_at_most(g, raised, 2 * MAX_STEP);
                require_at_most(g, last, MAX_LAST);
                g.mul(step, last)
            }
            Movement::Blocks(quotient, factor) => {
                let [first, divisor] = [quotient.start, quotient.divisor]
                    .map(|e| g.resize(e, types::I64, Sign::Unsigned));
                let distance = g.binary_const(Opcode::Imul, last, quotient.step);
                let end = g.add(first, distance);
                require_at_most(g, end, MAX_LAST);
                let least = g.as_const(divisor).map_or(LEAST_DIVISOR, |_| 1);
                let excess = g.binary_const(Opcode::Isub, divisor, least);
                require_at_most(g, excess, MAX_STEP);
                let [low, high] = [first, end].map(|e| {
                    let narrow = g.resize(e, types::I32, Sign::Unsigned);
                    let blocks = g.binary(Opcode::Udiv, narrow, quotient.divisor);
                    g.resize(blocks, types::I64, Sign::Unsigned)
                });
                let blocks = g.sub(high, low);
                g.binary_const(Opcode::Imul, blocks, factor)
            }
        };
        let start = g.resize(self.start, types::I64, Sign::Unsigned);
        let [down, up] = [Opcode::Smin, Opcode::Smax].map(|own| g.binary_const(own, travel, 0));
        let size = self.span + i64::from(self.access.cell.ty.bytes());
        let end = g.add(start, up);
        [g.add(start, down), g.binary_const(Opcode::Iadd, end, size)]
    }

    /// Requires that `gathers` read no byte of a stream that is stored to, up to iteration `last`.
    /// With `tests_bounds` it also requires that they stay in their heaps.
    pub fn require_safe(
        gathers: &[Self],
        g: &mut Graph,
        (spaces, streams): (&Spaces, &Streams),
        (last, tests_bounds): (Expr, bool),
        entry: &mut Entry,
    ) -> Result<(), Refusal> {
        let mut conditions = Vec::new();
        for gather in gathers {
            let Access {
                cell, array, offset, ..
            } = gather.access;
            let [from, to] = gather.ends(g, last, entry);
            let touched = [from, to].map(|end| g.binary_const(Opcode::Iadd, end, offset));
            if tests_bounds {
                let start = g.resize(gather.start, types::I64, Sign::Unsigned);
                entry.require_modest(g, (spaces, cell.space), start);
                entry.require_in_bounds(g, (spaces, cell.space), [from, touched[1]]);
            }
            let written = streams.0.iter().filter(|own| {
                own.stores && own.array == array && spaces.may_alias(own.space, cell.space)
            });
            for stream in written {
                let is_one_heap = matches!(spaces[cell.space].kind, MemoryKind::Heap { .. })
                    && spaces[stream.space].kind == spaces[cell.space].kind;
                let [own, other] = [(cell.space, touched), (stream.space, stream.ends(g, last))]
                    .map(|(space, ends)| match is_one_heap {
                        true => ends,
                        false => ends.map(|end| spaces.pointer(g, space, end)),
                    });
                let before = g.compare(IntCC::UnsignedLessThanOrEqual, own[1], other[0]);
                let after = g.compare(IntCC::UnsignedLessThanOrEqual, other[1], own[0]);
                conditions.push(g.or(before, after));
            }
            if conditions.len() > MAX_TESTS {
                return Err(Refusal::TooLarge("overlap tests"));
            }
        }
        let apart = conditions.into_iter().reduce(|all, one| g.and(all, one));
        apart.into_iter().for_each(|test| entry.require(g, test));
        Ok(())
    }
}
