//! What statements compute, and the places that they read and write.

use super::logic::Logic;
use crate::analysis::expr::Space;
use crate::analysis::sets::Poly;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Opcode, Type, Value};
use std::rc::Rc;

/// Walks over terms recurse and visit shared parts again, so this bounds their stack and time.
pub(super) const MAX_TERM: usize = 256;

/// A variable that the original keeps in SSA values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Scalar(pub usize);

/// An element of an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Cell {
    pub space: Space,
    /// Cells of different arrays never overlap if either array is written: that is tested.
    pub array: usize,
    pub address: Poly,
    /// Affine, and equal just if the addresses are. Empty until found, and if nothing writes.
    pub subscripts: Vec<Poly>,
    pub ty: Type,
}

impl Cell {
    pub fn size(&self) -> i64 {
        self.ty.bytes().into()
    }

    pub fn map(&self, map: &impl Fn(&Poly) -> Poly) -> Self {
        Self {
            address: map(&self.address),
            subscripts: self.subscripts.iter().map(map).collect(),
            ..*self
        }
    }

    /// The constraints under which the two are one element.
    pub fn meeting(&self, other: &Self) -> impl Iterator<Item = Poly> {
        let pairs = self.subscripts.iter().zip(&other.subscripts);
        pairs.flat_map(|(a, b)| [a - b, b - a])
    }

    /// Whether the two may share a byte where `case` holds.
    pub fn may_overlap(&self, other: &Self, logic: &Logic, case: &[Poly]) -> bool {
        if self.array != other.array {
            return false;
        }
        if let Some(ahead) = self.address.distance_from(&other.address) {
            return -self.size() < ahead && ahead < other.size();
        }
        let meeting: Vec<_> = self.meeting(other).collect();
        meeting.is_empty() || !logic.is_empty(case.iter().chain(&meeting))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Scalar(Scalar),
    Cell(Rc<Cell>),
}

impl Place {
    pub fn as_cell(&self) -> Option<&Cell> {
        match self {
            Self::Cell(cell) => Some(cell),
            Self::Scalar(_) => None,
        }
    }

    pub fn as_scalar(&self) -> Option<Scalar> {
        match *self {
            Self::Scalar(scalar) => Some(scalar),
            Self::Cell(_) => None,
        }
    }

    pub fn map(&self, map: &impl Fn(&Poly) -> Poly) -> Self {
        self.as_cell()
            .map_or_else(|| self.clone(), |cell| cell.map(map).into())
    }

    /// Whether the two are one place where `case` holds.
    pub fn is_same(&self, other: &Self, logic: &Logic, case: &[Poly]) -> bool {
        match (self, other) {
            (Self::Cell(a), Self::Cell(b)) => {
                (a.array, a.space, a.ty) == (b.array, b.space, b.ty)
                    && logic.vanishes(case, &(&a.address - &b.address))
            }
            _ => self == other,
        }
    }

    pub fn may_overlap(&self, other: &Self, logic: &Logic, case: &[Poly]) -> bool {
        logic.budget.charge(2);
        match (self, other) {
            (Self::Cell(a), Self::Cell(b)) => a.may_overlap(b, logic, case),
            _ => self == other,
        }
    }
}

impl From<Cell> for Place {
    fn from(cell: Cell) -> Self {
        Self::Cell(Rc::new(cell))
    }
}

/// The root of a term. No operation traps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Const(u64),
    /// A value from before the nest.
    Outer(Value),
    /// The low bits of a polynomial.
    Index(Poly),
    Read(Place),
    Apply(Opcode),
    Compare(IntCC),
    FloatCompare(FloatCC),
    /// Its operand, which is to be stored only where it differs from what the cell holds. It is the
    /// root of each value that the original stores on some paths only.
    IfChanged,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub op: Op,
    pub ty: Type,
    pub args: Vec<Term>,
    /// How many nodes a walk visits.
    pub size: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Term(Rc<Node>);

impl std::ops::Deref for Term {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl Term {
    pub fn new(op: Op, ty: Type, args: Vec<Self>) -> Self {
        let size = 1 + args.iter().map(|arg| arg.size).sum::<usize>();
        Self(Rc::new(Node { op, ty, args, size }))
    }

    pub fn read(place: Place, ty: Type) -> Self {
        Self::new(Op::Read(place), ty, Vec::new())
    }

    pub fn as_read(&self) -> Option<&Place> {
        match &self.op {
            Op::Read(place) => Some(place),
            _ => None,
        }
    }

    /// Every part, itself first.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut stack = smallvec::SmallVec::<[&Self; 16]>::from_elem(self, 1);
        std::iter::from_fn(move || {
            stack
                .pop()
                .inspect(|term| stack.extend(term.args.iter().rev()))
        })
    }

    pub fn reads(&self) -> impl Iterator<Item = &Place> {
        self.parts().filter_map(Self::as_read)
    }

    /// Addresses and indexes.
    pub fn polys(&self) -> impl Iterator<Item = &Poly> {
        self.parts().filter_map(|part| match &part.op {
            Op::Index(poly) => Some(poly),
            Op::Read(Place::Cell(cell)) => Some(&cell.address),
            _ => None,
        })
    }

    /// With each leaf that `replace` knows replaced.
    pub fn map_leaves(&self, replace: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        if self.args.is_empty() {
            return replace(self).unwrap_or_else(|| self.clone());
        }
        let args: Vec<_> = self
            .args
            .iter()
            .map(|arg| arg.map_leaves(replace))
            .collect();
        if args
            .iter()
            .zip(&self.args)
            .all(|(new, old)| Rc::ptr_eq(&new.0, &old.0))
        {
            return self.clone();
        }
        Self::new(self.op.clone(), self.ty, args)
    }

    pub fn replace(&self, place: &Place, with: &Self) -> Self {
        self.map_leaves(&mut |leaf| (leaf.as_read() == Some(place)).then(|| with.clone()))
    }

    pub fn map(&self, map: &impl Fn(&Poly) -> Poly) -> Self {
        self.map_leaves(&mut |leaf| {
            let op = match &leaf.op {
                Op::Index(poly) => Op::Index(map(poly)),
                Op::Read(place @ Place::Cell(_)) => Op::Read(place.map(map)),
                _ => return None,
            };
            Some(Self::new(op, leaf.ty, Vec::new()))
        })
    }

    /// Whether the two have one value where `case` holds, a NaN's payload aside.
    pub fn is_same(&self, other: &Self, logic: &Logic, case: &[Poly]) -> bool {
        use Opcode::*;
        if (self.ty, self.size) != (other.ty, other.size) || logic.budget.spend(5).is_err() {
            return false;
        }
        let same = |a: &Self, b: &Self| a.is_same(b, logic, case);
        match (&self.op, &other.op, &self.args[..], &other.args[..]) {
            (Op::Read(a), Op::Read(b), ..) => a.is_same(b, logic, case),
            (Op::Index(a), Op::Index(b), ..) => logic.vanishes(case, &(a - b)),
            (a, b, ..) if a != b => false,
            (
                Op::Apply(
                    Fadd | Fmul | Iadd | Imul | Band | Bor | Bxor | Smin | Smax | Umin | Umax,
                ),
                _,
                [a, b],
                [x, y],
            ) => same(a, x) && same(b, y) || same(a, y) && same(b, x),
            (.., a, b) => a.iter().zip(b).all(|(a, b)| same(a, b)),
        }
    }
}
