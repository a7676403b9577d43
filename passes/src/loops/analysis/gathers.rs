//! Finds the loads from tables, which are in no stream, and bounds what they can read.
//!
//! Each lane makes such a load by itself. The tests before the loop show that all the bytes which it
//! could reach are inside the heap, and that the loop writes none of them.

use super::streams::{MAX_STRIDE, are_apart, require_exact_travel, stretched, travel_by};
use super::{Access, Body, Cell, Entry, Spaces, Streams};
use crate::analysis::expr::{Expr, Graph, Node, Range, Sign};
use crate::host::Check;
use crate::loops::Refusal;
use cranelift_codegen::ir::{Opcode, types};

/// The most bytes that the index of a table may span.
const MAX_TABLE: i128 = 1 << 18;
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
    /// The loads of `body` that are in no stream. It fails unless each other access can be in one.
    pub fn all_of(g: &mut Graph, body: &Body) -> Result<Vec<Self>, Refusal> {
        let mut gathers: Vec<Self> = Vec::new();
        for &access in &body.effects.accesses {
            let is_same = |own: &Self| own.reads(access.cell) && own.access.offset == access.offset;
            if g.is_regular(access.cell.address) || !access.is_store && gathers.iter().any(is_same)
            {
                continue;
            }
            // Far loads that the original may skip could cost much more than it does.
            let is_cheap = |own: &Self| access.is_certain || own.span > 0;
            let gather = Self::of(g, access).filter(is_cheap);
            gathers.push(gather.ok_or(Refusal::Address(access.pointer))?);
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
        let data = data?;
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

    pub(super) fn reads(&self, cell: Cell) -> bool {
        self.access.cell == cell
    }

    /// The first index that it can read up to iteration `last`, and the one after the last byte. Both
    /// are `i64`, and exact once the margins that this adds to `entry` hold.
    fn ends(&self, g: &mut Graph, last: Expr, entry: &mut Entry) -> [Expr; 2] {
        let travel = match self.movement {
            Movement::Step(step) if g.as_const(step) == Some(0) => g.constant(types::I64, 0),
            Movement::Step(step) => {
                require_exact_travel(g, step, last, entry);
                travel_by(g, step, last)
            }
            Movement::Blocks(quotient, factor) => {
                let [first, divisor] = [quotient.start, quotient.divisor]
                    .map(|e| g.resize(e, types::I64, Sign::Unsigned));
                let distance = g.binary_const(Opcode::Imul, last, quotient.step);
                let end = g.add(first, distance);
                entry.require_up_to(g, end, i32::MAX.into());
                let least = g.as_const(divisor).map_or(LEAST_DIVISOR, |_| 1);
                let excess = g.binary_const(Opcode::Isub, divisor, least);
                entry.require_up_to(g, excess, 1 << 30);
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
        let size = self.span + i64::from(self.access.cell.ty.bytes());
        let ends = [start, g.binary_const(Opcode::Iadd, start, size)];
        stretched(g, ends, travel)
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
                cell,
                array,
                offset,
                ..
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
                let ranges = [
                    (cell.space, touched),
                    (stream.space, stream.touched(g, last)),
                ];
                conditions.push(are_apart(g, spaces, ranges));
            }
            if conditions.len() > MAX_TESTS {
                return Err(Refusal::TooLarge("overlap tests"));
            }
        }
        let apart = conditions.into_iter().reduce(|all, one| g.and(all, one));
        apart
            .into_iter()
            .for_each(|test| entry.require(g, test, Check::Overlap));
        Ok(())
    }
}
