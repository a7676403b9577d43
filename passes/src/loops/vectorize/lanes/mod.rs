//! Chooses vector code for expressions, in the lanes that make it cheapest.
//!
//! One pass through the code does a *group* of iterations, one to a lane. An expression in wide lanes
//! therefore takes several vectors. [`Lowering::low`] asks for only the low bits that a user needs,
//! tries every lane width and idiom that gives them exactly, and keeps the cheapest.

mod carried;
mod compare;
mod divide;
mod float;
mod gather;
mod idioms;
mod integer;
mod memory;
mod packed;
mod permute;
mod position;
mod rows;
mod scalar;
mod shift;
mod stores;
mod width;

use super::packs::Packs;
use crate::analysis::expr::{Expr, Graph, Node, Sign, int};
use crate::loops::analysis::{Iteration, Spaces, Streams};
use crate::loops::kernel::Shape;
use crate::loops::kernel::vector::{Op, Vector, VectorCode};
use cranelift_codegen::ir::{Opcode, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(super) use memory::Layout;

/// The vectors that hold a group's values, lowest lanes first.
pub(super) type Lanes = SmallVec<[Vector; 4]>;

/// How deep queries may nest, through recurrences too. Each level takes stack.
const MAX_DEPTH: u32 = 224;

const WIDTHS: [u32; 4] = [8, 16, 32, 64];

/// What was asked of an expression, at some width.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Query {
    Low,
    Direct,
    Mask,
}

pub(super) struct Lowering<'a> {
    pub g: &'a mut Graph,
    pub code: VectorCode,
    pub iteration: &'a Iteration,
    pub streams: &'a Streams,
    pub spaces: &'a Spaces,
    pub shape: Shape,
    /// What the leaves stand for, where the lanes are statements.
    pub packs: Packs,
    /// The code for expressions that are computed as scalars, and for each pack of variables.
    singles: FxHashMap<Expr, Option<Vector>>,
    variables: FxHashMap<Expr, Lanes>,
    known: FxHashMap<(Query, Expr, u32), Option<Lanes>>,
    /// See [`Scalars::extracted`](crate::loops::kernel::vector::Scalars::extracted).
    extractions: FxHashMap<(u32, Type), Expr>,
    depth: u32,
}

impl<'a> Lowering<'a> {
    pub fn new(
        g: &'a mut Graph,
        code: VectorCode,
        (iteration, streams, spaces): (&'a Iteration, &'a Streams, &'a Spaces),
        shape: Shape,
    ) -> Self {
        Self {
            g,
            code,
            iteration,
            streams,
            spaces,
            shape,
            packs: Packs::default(),
            singles: FxHashMap::default(),
            variables: FxHashMap::default(),
            known: FxHashMap::default(),
            extractions: FxHashMap::default(),
            depth: 0,
        }
    }

    /// The first part of the iteration that was asked for and has no code at any width.
    pub fn culprit(&self) -> Option<(Node, Type)> {
        let fails = |&e: &Expr| {
            let answers = WIDTHS.map(|width| self.known.get(&(Query::Low, e, width)));
            let mut answers = answers.into_iter().flatten().peekable();
            answers.peek().is_some() && answers.all(Option::is_none)
        };
        // What uses a recurrence also fails if the recurrence's next value does, so that is looked
        // at last.
        let parts = self
            .g
            .reachable(self.iteration.roots())
            .into_iter()
            .filter(fails);
        let e = parts.min_by_key(|&e| self.g.inputs(e).carried != 0)?;
        Some((self.g.node(e), self.g.ty(e)))
    }

    /// Lanes of `width` bits that agree with `e` in all the bits that both have.
    pub fn low(&mut self, e: Expr, width: u32) -> Option<Lanes> {
        self.memoized((Query::Low, e, width), |this| this.find_low(e, width))
    }

    fn find_low(&mut self, e: Expr, width: u32) -> Option<Lanes> {
        let bits = self.g.bits(e);
        match self.g.node(e) {
            _ if self.g.is_invariant(e) => return self.splat(e, width),
            _ if !self.g.ty(e).is_int() => return self.direct(e, width),
            Node::Unary(Opcode::Uextend | Opcode::Sextend | Opcode::Ireduce, a)
                if width <= bits.min(self.g.bits(a)) =>
            {
                return self.low(a, width);
            }
            _ => {}
        }
        let mut options = vec![self.direct(e, width)];
        // Not every operation has 8-bit lanes.
        for at in self
            .widths()
            .filter(|&at| at != width && at <= bits.max(width).max(16))
        {
            options.push(self.via(e, at, width));
        }
        options.extend(self.idioms(e, width));
        self.cheapest(options)
    }

    /// As [`low`](Self::low), but with the operation of `e` itself done at this width.
    fn direct(&mut self, e: Expr, width: u32) -> Option<Lanes> {
        self.memoized((Query::Direct, e, width), |this| match this.g.node(e) {
            _ if !this.g.ty(e).is_int() && width != this.g.bits(e) => None,
            // Data may be narrower than all lanes in a short group.
            Node::Load(..) if width > this.g.bits(e) && this.g.bits(e) < this.shape.narrowest => {
                this.load_extended(e, width, Sign::Unsigned)
            }
            Node::Load(..) if width != this.g.bits(e) => None,
            Node::Load(..) if this.is_gathered(e) => this.gathered(e, e),
            Node::Load(..) => this.load(e, width, permute::Pick::Zero),
            Node::Operand(_) if this.packs.leaf(e).is_some() => this.packed(e, width),
            Node::Operand(number) => {
                let ty = this.vector_of(this.g.ty(e));
                let fits = width == this.g.bits(e) && this.vectors(width) == 1;
                let input = fits.then(|| this.code.push(Op::Input(number), ty, &[]))??;
                Some(Lanes::from_elem(input, 1))
            }
            Node::Affine { start, step } => this.induction(start, step, width),
            Node::Carried(_) => (width == this.g.bits(e)).then(|| this.recurrence(e))?,
            Node::Select(condition, a, b) => this.select([condition, a, b], width),
            _ if this.g.ty(e).is_int() => this.integer(e, width),
            _ => this.float(e),
        })
    }

    /// `e` in lanes that may be wider than its type, extended by `sign` if they are.
    fn operand(&mut self, e: Expr, width: u32, sign: Sign) -> Option<Lanes> {
        let e = self.g.resize(e, int(width.max(self.g.bits(e))), sign);
        self.low(e, width)
    }

    fn memoized(
        &mut self,
        key: (Query, Expr, u32),
        find: impl FnOnce(&mut Self) -> Option<Lanes>,
    ) -> Option<Lanes> {
        self.code.budget.charge(3);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        self.code.budget.charge(20);
        // Two forms that each suggest the other must not chase each other.
        self.known.insert(key, None);
        let usable = key.2 >= self.shape.narrowest;
        if self.depth == MAX_DEPTH {
            self.code.give_up();
        }
        if !usable || self.code.is_over_budget() {
            return None;
        }
        self.depth += 1;
        let lanes = find(self);
        self.depth -= 1;
        self.known.insert(key, lanes.clone());
        lanes
    }

    fn vector_of(&self, lane: Type) -> Type {
        self.code.target.vector_of(lane)
    }

    fn ints(&self, width: u32) -> Type {
        self.vector_of(int(width))
    }

    /// How many vectors a group takes in lanes of `width` bits.
    fn vectors(&self, width: u32) -> usize {
        (self.shape.lanes / self.code.target.lanes(width)) as usize
    }

    fn widths(&self) -> impl Iterator<Item = u32> + use<> {
        let narrowest = self.shape.narrowest;
        WIDTHS.into_iter().filter(move |&width| width >= narrowest)
    }

    /// The first of the cheapest options.
    fn cheapest<T: AsRef<[Vector]>>(
        &mut self,
        options: impl IntoIterator<Item = Option<T>>,
    ) -> Option<T> {
        let mut options: Vec<T> = options.into_iter().flatten().collect();
        if options.len() < 2 {
            return options.pop();
        }
        options
            .into_iter()
            .min_by_key(|lanes| self.code.added_cost(lanes.as_ref()))
    }

    fn splat(&mut self, e: Expr, width: u32) -> Option<Lanes> {
        let vector = self.splat_vector(e, width)?;
        Some(Lanes::from_elem(vector, self.vectors(width)))
    }

    fn splat_vector(&mut self, mut e: Expr, width: u32) -> Option<Vector> {
        if self.g.ty(e).is_int() {
            e = self.g.resize(e, int(width), Sign::Unsigned);
        }
        let ty = self.vector_of(self.g.ty(e));
        match self.g.as_const(e) {
            Some(bits) => self.constant(ty, |_| bits),
            None => self.code.push(Op::Splat(e), ty, &[]),
        }
    }

    fn splat_const(&mut self, value: impl Into<i128>, width: u32) -> Option<Lanes> {
        let e = self.g.constant(int(width), value);
        self.splat(e, width)
    }

    fn constant(&mut self, ty: Type, lane: impl Fn(u32) -> u64) -> Option<Vector> {
        let size = ty.lane_type().bytes() as usize;
        let bytes = std::array::from_fn(|at| lane((at / size) as u32).to_le_bytes()[at % size]);
        self.code.push(Op::Constant(bytes), ty, &[])
    }

    /// `op` on each set of corresponding vectors.
    fn each(&mut self, op: Op, ty: Type, operands: &[&Lanes]) -> Option<Lanes> {
        let push = |index| {
            let args: SmallVec<[_; 3]> = operands.iter().map(|lanes| lanes[index]).collect();
            self.code.push(op, ty, &args)
        };
        (0..operands[0].len()).map(push).collect()
    }

    /// An integer instruction on each set of corresponding vectors.
    fn apply(&mut self, opcode: Opcode, width: u32, operands: &[&Lanes]) -> Option<Lanes> {
        self.each(Op::Apply(opcode), self.ints(width), operands)
    }

    fn shift(&mut self, opcode: Opcode, width: u32, lanes: &Lanes, by: u32) -> Option<Lanes> {
        let amount = self.g.constant(int(32), by);
        match by {
            0 => Some(lanes.clone()),
            _ => self.each(Op::Shift(opcode, amount), self.ints(width), &[lanes]),
        }
    }
}
