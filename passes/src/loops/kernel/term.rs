//! Statements: what they compute, and the places that they read and write.

use crate::analysis::expr::{Expr, Graph, Memo, Node, Space};
use crate::analysis::sets::Poly;
use cranelift_codegen::ir::Type;
use smallvec::{SmallVec, smallvec};
use std::rc::Rc;

/// The most nodes in a formula, which bounds the time that each edit of it takes.
pub(crate) const MAX_TERM: usize = 256;

/// A variable that the original keeps in SSA values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Scalar(pub usize);

/// An element of an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cell {
    pub space: Space,
    /// Cells of different arrays never overlap if either array is written: that is tested.
    pub array: usize,
    pub address: Poly,
    /// The subscripts, which are affine, and equal exactly when the addresses are. They are empty
    /// until they are found, and if nothing writes the array.
    pub subscripts: Vec<Poly>,
    pub ty: Type,
}

impl Cell {
    /// The array of scratch memory.
    pub const SCRATCH: usize = usize::MAX;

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
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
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
}

impl From<Cell> for Place {
    fn from(cell: Cell) -> Self {
        Self::Cell(Rc::new(cell))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    Read(Place),
    /// The low bits of a polynomial.
    Index(Rc<Poly>),
}

impl Operand {
    pub fn as_read(&self) -> Option<&Place> {
        match self {
            Self::Read(place) => Some(place),
            Self::Index(_) => None,
        }
    }

    /// The address that it reads, or the index that it is.
    pub fn poly(&self) -> Option<&Poly> {
        match self {
            Self::Read(place) => Some(&place.as_cell()?.address),
            Self::Index(poly) => Some(poly),
        }
    }
}

type Operands = SmallVec<[(Operand, Type); 2]>;

/// A formula applied to operands. It cannot trap.
///
/// Counters appear in the operands alone, so a statement moves to another iteration or another loop
/// without a change to the graph.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    /// The formula, as an expression of [`Node::Operand`]s. None if the term is just its one
    /// operand.
    formula: Option<Expr>,
    pub operands: Operands,
    pub ty: Type,
    /// The nodes of the formula, of which an invariant is one.
    pub size: usize,
}

impl Term {
    pub fn operand(operand: Operand, ty: Type) -> Self {
        Self {
            formula: None,
            operands: smallvec![(operand, ty)],
            ty,
            size: 1,
        }
    }

    pub fn read(place: Place, ty: Type) -> Self {
        Self::operand(Operand::Read(place), ty)
    }

    /// A constant, or something that is computed from values from before the nest.
    pub fn invariant(g: &Graph, e: Expr) -> Self {
        Self {
            formula: Some(e),
            operands: Operands::new(),
            ty: g.ty(e),
            size: 1,
        }
    }

    /// The term whose formula `build` makes of the formulas of `parts`.
    pub fn combine(
        g: &mut Graph,
        parts: &[Self],
        build: impl FnOnce(&mut Graph, &[Expr]) -> Expr,
    ) -> Self {
        let mut operands = Operands::new();
        let formulas = parts.iter().map(|part| part.over(g, &mut operands));
        let formulas: SmallVec<[_; 4]> = formulas.collect();
        let formula = build(g, &formulas);
        let nodes = varying_nodes(g, formula);
        let is_used =
            |&(number, _): &(u32, _)| nodes.iter().any(|&e| g.node(e) == Node::Operand(number));
        let used: Operands = (0..)
            .zip(operands.clone())
            .filter(is_used)
            .map(|own| own.1)
            .collect();
        let whole = Self {
            formula: Some(formula),
            ty: g.ty(formula),
            size: nodes.len(),
            operands,
        };
        // The graph may have simplified some operands away.
        let formula = whole.apply(g, |g, operand, ty| {
            let number = used.iter().position(|own| (&own.0, own.1) == (operand, ty));
            g.leaf(Node::Operand(number.unwrap_or(0) as u32), ty)
        });
        Self {
            formula: Some(formula).filter(|&e| !matches!(g.node(e), Node::Operand(_))),
            operands: used,
            ..whole
        }
    }

    /// Its formula, with each operand numbered by its position in `operands`. Missing operands are
    /// appended.
    fn over(&self, g: &mut Graph, operands: &mut Operands) -> Expr {
        self.apply(g, |g, operand, ty| {
            let known = operands
                .iter()
                .position(|own| (&own.0, own.1) == (operand, ty));
            let number = known.unwrap_or_else(|| {
                operands.push((operand.clone(), ty));
                operands.len() - 1
            });
            g.leaf(Node::Operand(number as u32), ty)
        })
    }

    /// Its formula, with the expression that `value` gives in place of each operand.
    pub fn apply(
        &self,
        g: &mut Graph,
        mut value: impl FnMut(&mut Graph, &Operand, Type) -> Expr,
    ) -> Expr {
        let values = self
            .operands
            .iter()
            .map(|(operand, ty)| value(g, operand, *ty));
        let values: SmallVec<[_; 8]> = values.collect();
        self.instantiate(g, &values)
    }

    /// Its formula, with `values` in place of its operands.
    pub fn instantiate(&self, g: &mut Graph, values: &[Expr]) -> Expr {
        let Some(formula) = self.formula else {
            return values[0];
        };
        if (0..)
            .zip(values)
            .all(|(number, &e)| g.node(e) == Node::Operand(number))
        {
            return formula;
        }
        g.rebuild(formula, &mut Memo::default(), &mut |g, e| match g.node(e) {
            Node::Operand(number) => Some(values[number as usize]),
            _ => g.is_invariant(e).then_some(e),
        })
    }

    /// Its formula. None if the term is just its one operand.
    pub fn formula(&self) -> Option<Expr> {
        self.formula
    }

    /// The nodes of its formula, operands first. An invariant counts as a leaf.
    pub fn nodes(&self, g: &Graph) -> Vec<Expr> {
        (self.formula).map_or_else(Vec::new, |formula| varying_nodes(g, formula))
    }

    /// Each invariant of its formula as a term.
    pub fn invariants(&self, g: &Graph) -> Vec<Self> {
        let invariants = self.nodes(g).into_iter().filter(|&e| g.is_invariant(e));
        invariants.map(|e| Self::invariant(g, e)).collect()
    }

    /// Each operand as a term.
    pub fn leaves(&self) -> impl Iterator<Item = Self> {
        let operands = self.operands.iter().cloned();
        operands.map(|(operand, ty)| Self::operand(operand, ty))
    }

    pub fn as_read(&self) -> Option<&Place> {
        self.operands
            .first()
            .filter(|_| self.formula.is_none())?
            .0
            .as_read()
    }

    pub fn as_const(&self, g: &Graph) -> Option<u64> {
        g.as_const(self.formula?)
    }

    pub fn reads(&self) -> impl Iterator<Item = &Place> {
        self.operands.iter().filter_map(|own| own.0.as_read())
    }

    /// The polynomials of its addresses and indexes.
    pub fn polys(&self) -> impl Iterator<Item = &Poly> {
        self.operands.iter().filter_map(|own| own.0.poly())
    }

    /// This term, with the one that `replace` gives in place of each read. None if a load would be
    /// simplified away, since that may be the one that traps.
    pub fn substitute(
        &self,
        g: &mut Graph,
        mut replace: impl FnMut(&Place) -> Option<Self>,
    ) -> Option<Self> {
        let mut is_changed = false;
        let part = |leaf: Self| {
            let new = leaf.as_read().and_then(&mut replace);
            is_changed |= new.is_some();
            new.unwrap_or(leaf)
        };
        let mut parts: Vec<_> = self.leaves().map(part).collect();
        if !is_changed {
            return Some(self.clone());
        } else if self.formula.is_none() {
            return parts.pop();
        }
        let new = Self::combine(g, &parts, |g, values| self.instantiate(g, values));
        let mut loads = parts
            .iter()
            .flat_map(Self::reads)
            .filter(|read| read.as_cell().is_some());
        let keeps_loads = loads.all(|load| new.reads().any(|read| read == load));
        (keeps_loads && new.size <= MAX_TERM && !g.is_full()).then_some(new)
    }

    pub fn replace(&self, g: &mut Graph, place: &Place, with: &Self) -> Option<Self> {
        self.substitute(g, |read| (read == place).then(|| with.clone()))
    }

    pub fn map(&self, map: &impl Fn(&Poly) -> Poly) -> Self {
        let mut mapped = self.clone();
        for (operand, _) in &mut mapped.operands {
            match operand {
                Operand::Read(place) => *place = place.map(map),
                Operand::Index(poly) => *poly = map(poly).into(),
            }
        }
        mapped
    }
}

fn varying_nodes(g: &Graph, formula: Expr) -> Vec<Expr> {
    g.reachable_while([formula], |e| !g.is_invariant(e))
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Assign {
    pub place: Place,
    /// What the place holds afterwards.
    pub value: Term,
    /// Whether the original may leave the cell alone. Then the value is stored only where it differs
    /// from what the cell holds.
    pub is_conditional: bool,
}

impl Assign {
    pub fn new(place: Place, value: Term) -> Self {
        Self {
            place,
            value,
            is_conditional: false,
        }
    }

    /// The places that it reads, and last the one that it writes.
    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.value.reads().chain([&self.place])
    }

    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.places().filter_map(Place::as_cell)
    }

    pub fn polys(&self) -> impl Iterator<Item = &Poly> {
        let target = self.place.as_cell().map(|cell| &cell.address);
        self.value.polys().chain(target)
    }

    pub fn map(&self, map: &impl Fn(&Poly) -> Poly) -> Self {
        Self {
            place: self.place.map(map),
            value: self.value.map(map),
            ..*self
        }
    }

    pub fn map_places(&mut self, map: &mut impl FnMut(&Place) -> Option<Place>) {
        let reads = self
            .value
            .operands
            .iter_mut()
            .filter_map(|own| match &mut own.0 {
                Operand::Read(place) => Some(place),
                Operand::Index(_) => None,
            });
        for place in reads.chain([&mut self.place]) {
            if let Some(new) = map(place) {
                *place = new;
            }
        }
    }
}
