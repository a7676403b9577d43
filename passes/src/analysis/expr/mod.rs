//! Pure expressions over one loop or nest, shared and kept in a canonical form.
//!
//! The loop passes reason here, not on CLIF: building an expression costs the function nothing,
//! equal expressions are one [`Expr`], and each integer knows its [`Range`]. All integer arithmetic
//! wraps, as CLIF's does, so no rule here needs a side condition.

mod arithmetic;
mod choice;
mod clamp;
mod display;
mod emit;
mod linear;
mod range;
mod rebuild;
#[cfg(test)]
mod tests;

pub(crate) use choice::Order;
pub(crate) use display::Printer;
pub(crate) use emit::{Emitter, Leaves, constant};
pub(crate) use range::{Range, Sign};
pub(crate) use rebuild::Memo;

use crate::budget::Budget;
use cranelift_codegen::entity::{EntitySet, PrimaryMap, entity_impl};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Inst, Opcode, Type, Value};
use linear::{Linear, LinearId};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// The depth of the deepest expression. Walks over expressions recurse, so this bounds their stack.
const MAX_DEPTH: u16 = 96;
const MAX_NODES: usize = 20_000;
/// The callers choose the numbers of [`Node::Later`] below this.
const FIRST_FRESH: u32 = 1 << 16;

/// A node of a [`Graph`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Expr(u32);
entity_impl!(Expr, "e");

/// A memory that loads name. The graph only tells them apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Space(u32);
entity_impl!(Space, "space");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// The bits of an integer or a float, zero-extended.
    Const(u64),
    /// A value from before the loop.
    Value(Value),
    /// The result of a pure instruction with no operands, such as `stack_addr`.
    Nullary(Inst),
    /// A value that the code yet to be emitted will supply.
    Later(u32),
    /// A linear combination of invariants.
    Sum(LinearId),
    /// `start + step * iteration`, where both are invariant and iterations count from 0.
    Affine {
        start: Expr,
        step: Expr,
    },
    /// What the loop's variable of this number holds when an iteration begins.
    Carried(u32),
    /// What memory holds at this address when an iteration begins.
    Load(Space, Expr),
    /// The operand of this number, in the formula of a statement. It may differ in each iteration.
    Operand(u32),
    Unary(Opcode, Expr),
    /// Division is total here: one that would trap has some result.
    Binary(Opcode, Expr, Expr),
    /// Equality or a "less" relation: the others swap the operands or negate the result.
    Compare(IntCC, Expr, Expr),
    /// One of `eq`, `lt`, `le` and `uno`.
    FloatCompare(FloatCC, Expr, Expr),
    /// The first operand is a condition: an `i8` that is 0 or 1.
    Select(Expr, Expr, Expr),
    Fma(Expr, Expr, Expr),
}

/// What a node does with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Apply(Opcode),
    Compare(IntCC),
    FloatCompare(FloatCC),
}

impl Operator {
    pub fn commutes(self) -> bool {
        use Opcode::*;
        matches!(
            self,
            Self::Apply(Iadd | Imul | Band | Bor | Bxor | Smin | Smax | Umin | Umax)
                | Self::Apply(Fadd | Fmul | Fmin | Fmax)
                | Self::Compare(IntCC::Equal)
                | Self::FloatCompare(FloatCC::Equal | FloatCC::Unordered)
        )
    }

    pub fn opcode(self) -> Opcode {
        match self {
            Self::Apply(opcode) => opcode,
            Self::Compare(_) => Opcode::Icmp,
            Self::FloatCompare(_) => Opcode::Fcmp,
        }
    }
}

/// What an expression is computed from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inputs {
    pub iteration: bool,
    /// Whether it loads from an address that changes with the iteration.
    pub stream: bool,
    pub any_load: bool,
    /// One bit for each [`Node::Carried`].
    pub carried: u64,
}

#[derive(Clone)]
struct Data {
    node: Node,
    ty: Type,
    range: Range,
    inputs: Inputs,
    depth: u16,
}

/// The expressions of one loop or nest.
#[derive(Clone)]
pub(crate) struct Graph {
    nodes: PrimaryMap<Expr, Data>,
    index: FxHashMap<(Node, Type), Expr>,
    sums: PrimaryMap<LinearId, Linear>,
    sum_index: FxHashMap<Linear, LinearId>,
    /// Long sums nest and share their parts, so narrowing them must remember its work.
    reduced_sums: FxHashMap<(Expr, Type), Expr>,
    /// Values from before the loop that already hold an expression.
    held_by: FxHashMap<Expr, Value>,
    is_full: bool,
    next_fresh: u32,
    /// The budget that is charged for each expression that is built or visited. The callers decide
    /// when to stop.
    pub budget: Budget,
}

impl Graph {
    pub fn new(budget: Budget) -> Self {
        Self {
            nodes: PrimaryMap::new(),
            index: FxHashMap::default(),
            sums: PrimaryMap::new(),
            sum_index: FxHashMap::default(),
            reduced_sums: FxHashMap::default(),
            held_by: FxHashMap::default(),
            is_full: false,
            next_fresh: FIRST_FRESH,
            budget,
        }
    }

    pub fn node(&self, e: Expr) -> Node {
        self.nodes[e].node
    }

    pub fn ty(&self, e: Expr) -> Type {
        self.nodes[e].ty
    }

    pub fn bits(&self, e: Expr) -> u32 {
        self.ty(e).bits()
    }

    pub fn range(&self, e: Expr) -> Range {
        self.nodes[e].range
    }

    /// The range of `e`, read as signed or unsigned.
    pub fn bounds(&self, e: Expr, sign: Sign) -> Range {
        self.range(e).view(self.bits(e), sign)
    }

    /// Whether `e` equals its own low `bits`, extended by `sign`.
    pub fn fits(&self, e: Expr, bits: u32, sign: Sign) -> bool {
        self.bounds(e, sign).within(Range::of_type(bits, sign))
    }

    pub fn inputs(&self, e: Expr) -> Inputs {
        self.nodes[e].inputs
    }

    pub fn is_invariant(&self, e: Expr) -> bool {
        let inputs = self.inputs(e);
        !inputs.iteration && inputs.carried == 0
    }

    /// Once this is true, new expressions are wrong, and the caller must give up.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// The constant with these low bits.
    pub fn constant(&mut self, ty: Type, value: impl Into<i128>) -> Expr {
        self.intern(Node::Const(value.into() as u64 & mask(ty.bits())), ty)
    }

    pub fn as_const(&self, e: Expr) -> Option<u64> {
        match self.node(e) {
            Node::Const(bits) => Some(bits),
            _ => None,
        }
    }

    pub fn as_signed(&self, e: Expr) -> Option<i64> {
        Some(sign_extend(self.as_const(e)?, self.bits(e)))
    }

    /// A node with no operands, or a load.
    pub fn leaf(&mut self, node: Node, ty: Type) -> Expr {
        self.intern(node, ty)
    }

    /// A [`Node::Later`] that is not in use yet.
    pub fn fresh(&mut self, ty: Type) -> Expr {
        self.next_fresh += 1;
        self.intern(Node::Later(self.next_fresh), ty)
    }

    /// A value from before the loop, of which only the range is known.
    pub fn opaque(&mut self, value: Value, ty: Type, range: Range) -> Expr {
        let e = self.intern(Node::Value(value), ty);
        if !self.is_full {
            self.nodes[e].range = range;
        }
        e
    }

    /// A new [`Node::Operand`], of which only the range is known.
    pub fn fresh_operand(&mut self, ty: Type, range: Range) -> Expr {
        self.next_fresh += 1;
        let e = self.intern(Node::Operand(self.next_fresh), ty);
        if !self.is_full {
            self.nodes[e].range = range.reduced(ty.bits());
        }
        e
    }

    /// Notes that `value`, which dominates the loop, holds `e`.
    pub fn set_holder(&mut self, e: Expr, value: Value) {
        self.held_by.entry(e).or_insert(value);
    }

    /// The top operation of `e`. None for a leaf, a load, a sum or an affine form.
    pub fn operator(&self, e: Expr) -> Option<Operator> {
        Some(match self.node(e) {
            Node::Unary(opcode, _) | Node::Binary(opcode, ..) => Operator::Apply(opcode),
            Node::Compare(cc, ..) => Operator::Compare(cc),
            Node::FloatCompare(cc, ..) => Operator::FloatCompare(cc),
            Node::Select(..) => Operator::Apply(Opcode::Select),
            Node::Fma(..) => Operator::Apply(Opcode::Fma),
            _ => return None,
        })
    }

    pub fn operands(&self, e: Expr) -> SmallVec<[Expr; 4]> {
        self.node_operands(self.node(e))
    }

    /// Everything that `roots` are computed from, themselves included, operands first.
    pub fn reachable(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        self.reachable_while(roots, |_| true)
    }

    /// As [`reachable`](Self::reachable), but it looks only into the expressions that `is_open` accepts.
    pub fn reachable_while(
        &self,
        roots: impl IntoIterator<Item = Expr>,
        is_open: impl Fn(Expr) -> bool,
    ) -> Vec<Expr> {
        let mut seen = EntitySet::new();
        let mut stack: Vec<Expr> = roots.into_iter().collect();
        while let Some(e) = stack.pop() {
            if seen.insert(e) {
                self.budget.charge(3);
                stack.extend(self.operands(e).into_iter().filter(|_| is_open(e)));
            }
        }
        seen.iter().collect()
    }

    fn node_operands(&self, node: Node) -> SmallVec<[Expr; 4]> {
        match node {
            Node::Const(_)
            | Node::Value(_)
            | Node::Nullary(_)
            | Node::Later(_)
            | Node::Operand(_)
            | Node::Carried(_) => smallvec![],
            Node::Sum(id) => self.sums[id].terms.iter().map(|&(atom, _)| atom).collect(),
            Node::Load(_, a) | Node::Unary(_, a) => smallvec![a],
            Node::Affine { start: a, step: b }
            | Node::Binary(_, a, b)
            | Node::Compare(_, a, b)
            | Node::FloatCompare(_, a, b) => smallvec![a, b],
            Node::Select(a, b, c) | Node::Fma(a, b, c) => smallvec![a, b, c],
        }
    }

    fn intern(&mut self, node: Node, ty: Type) -> Expr {
        self.budget.charge(6);
        if let Some(&e) = self.index.get(&(node, ty)) {
            return e;
        }
        self.budget.charge(15);
        let (mut inputs, mut depth) = (Inputs::default(), 0);
        for operand in self.node_operands(node) {
            let data = &self.nodes[operand];
            inputs.iteration |= data.inputs.iteration;
            inputs.stream |= data.inputs.stream;
            inputs.any_load |= data.inputs.any_load;
            inputs.carried |= data.inputs.carried;
            depth = depth.max(data.depth + 1);
        }
        let range = self.range_of(node, ty);
        match node {
            Node::Const(_) => {}
            _ if depth > MAX_DEPTH || self.nodes.len() > MAX_NODES => {
                self.is_full = true;
                return self.constant(ty, 1);
            }
            _ if ty.is_int() && range.lo == range.hi => return self.constant(ty, range.lo),
            Node::Affine { .. } => inputs.iteration = true,
            Node::Operand(_) => (inputs.iteration, inputs.stream) = (true, true),
            Node::Carried(variable) => inputs.carried = 1 << variable,
            Node::Load(..) => {
                inputs.stream = inputs.iteration || inputs.carried != 0;
                inputs.any_load = true;
            }
            _ => {}
        }
        let e = self.nodes.push(Data {
            node,
            ty,
            range,
            inputs,
            depth,
        });
        self.index.insert((node, ty), e);
        e
    }
}

/// The integer type of this width, which is 8, 16, 32 or 64.
pub(crate) fn int(bits: u32) -> Type {
    Type::int(bits as u16).expect("a width of a CLIF integer")
}

/// The low `bits` set.
pub(crate) fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

fn sign_extend(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}
