//! A nest as its source would say it.

use super::affine::{Affine, Name};
use crate::fuzz::generate::loops::kernel::Expr;
use cranelift_codegen::ir::Type;

pub struct Nest {
    /// The type in which all values are computed.
    pub ty: Type,
    pub arrays: Vec<Array>,
    /// For each size, its own name, another size or a constant.
    pub sizes: Vec<Affine>,
    /// The arrays that pass their pointers on to each other after each step of time.
    pub rotated: Vec<usize>,
    pub locals: usize,
    pub body: Vec<Item>,
    /// Whether no size is negative, so that a loop's guard may ask just whether it is zero.
    pub unsigned: bool,
}

impl Nest {
    /// The arrays whose memory the pointer of `array` may point to.
    pub fn buffers(&self, array: usize) -> Vec<usize> {
        match self.rotated.contains(&array) {
            true => self.rotated.clone(),
            false => vec![array],
        }
    }

    pub fn has_constant_sizes(&self) -> bool {
        self.sizes.iter().all(|size| size.as_constant().is_some())
    }
}

pub struct Array {
    pub element: Type,
    /// The length of each dimension but the first. `None` is a parameter of its own.
    pub pitches: Vec<Option<Affine>>,
}

#[derive(Clone)]
pub enum Item {
    For(Loop),
    If(Test, Vec<Item>, Vec<Item>),
    Assign(Place, Value),
    Trap,
}

/// Counts from the greatest of `from` to below the least of `below`, or the other way.
#[derive(Clone)]
pub struct Loop {
    pub counter: Name,
    pub from: Vec<Affine>,
    pub below: Vec<Affine>,
    pub step: i64,
    pub body: Vec<Item>,
}

impl Loop {
    /// The distance between the bounds, if there is one on each side.
    pub fn span(&self) -> Option<Affine> {
        match (&self.from[..], &self.below[..]) {
            (&[from], &[below]) => Some(below - from),
            _ => None,
        }
    }

    pub fn is_innermost(&self) -> bool {
        let mut has_loop = false;
        visit(&self.body, &mut |item| {
            has_loop |= matches!(item, Item::For(_));
        });
        !has_loop
    }
}

#[derive(Clone)]
pub enum Test {
    Positive(Affine),
    Zero(Affine),
    Less(Value, Value),
}

#[derive(Clone, PartialEq)]
pub enum Place {
    Cell(Cell),
    Local(usize),
}

#[derive(Clone, PartialEq)]
pub struct Cell {
    pub array: usize,
    pub subscripts: Vec<Affine>,
}

impl Cell {
    pub fn map(&self, change: impl FnMut(Affine) -> Affine) -> Self {
        Self {
            array: self.array,
            subscripts: self.subscripts.iter().copied().map(change).collect(),
        }
    }

    pub fn moves_with(&self, counter: Name) -> bool {
        self.subscripts.iter().any(|s| s.factors[counter] != 0)
    }

    /// Whether a step of `counter` leads to the next element.
    pub fn follows(&self, counter: Name) -> bool {
        let mut factors = self.subscripts.iter().rev().map(|s| s.factors[counter]);
        factors.next() == Some(1) && factors.all(|factor| factor == 0)
    }
}

#[derive(Clone)]
pub enum Value {
    Read(Place),
    /// One of the function's parameters.
    Scalar(usize),
    Constant(i64),
    Index(Affine),
    /// The square root of the magnitude, or half of an integer.
    Root(Box<Value>),
    Apply(&'static Function, Box<Value>),
    Binary(Op, Box<[Value; 2]>),
}

/// A small function that is inlined. It gives a value of its argument's type.
pub struct Function {
    pub name: &'static str,
    pub build: fn(Expr) -> Expr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Add,
    Sub,
    Mul,
    /// For integers, an exclusive or.
    Div,
    Min,
    Max,
}

impl Place {
    pub fn read(&self) -> Value {
        Value::Read(self.clone())
    }

    pub fn assign(&self, value: Value) -> Item {
        Item::Assign(self.clone(), value)
    }

    pub fn update(&self, op: Op, value: Value) -> Item {
        self.assign(self.read().op(op, value))
    }
}

impl Value {
    pub fn op(self, op: Op, other: Self) -> Self {
        Self::Binary(op, Box::new([self, other]))
    }

    pub fn visit_reads(&mut self, visitor: &mut impl FnMut(&mut Place)) {
        match self {
            Self::Read(place) => visitor(place),
            Self::Root(arg) | Self::Apply(_, arg) => arg.visit_reads(visitor),
            Self::Binary(_, args) => args.iter_mut().for_each(|arg| arg.visit_reads(visitor)),
            Self::Scalar(_) | Self::Constant(_) | Self::Index(_) => {}
        }
    }

    fn add_cells<'a>(&'a self, cells: &mut Vec<&'a Cell>) {
        match self {
            Self::Read(Place::Cell(cell)) => cells.push(cell),
            Self::Root(arg) | Self::Apply(_, arg) => arg.add_cells(cells),
            Self::Binary(_, args) => args.iter().for_each(|arg| arg.add_cells(cells)),
            _ => {}
        }
    }
}

impl Item {
    /// The cells that the item itself reads or writes, without those of the items in it.
    pub fn cells(&self) -> Vec<&Cell> {
        let mut cells = Vec::new();
        match self {
            Self::Assign(place, value) => {
                value.add_cells(&mut cells);
                if let Place::Cell(cell) = place {
                    cells.push(cell);
                }
            }
            Self::If(Test::Less(a, b), ..) => {
                a.add_cells(&mut cells);
                b.add_cells(&mut cells);
            }
            _ => {}
        }
        cells
    }
}

/// Visits each item, and then those in it.
pub fn visit<'a>(items: &'a [Item], visitor: &mut impl FnMut(&'a Item)) {
    for item in items {
        visitor(item);
        match item {
            Item::For(inner) => visit(&inner.body, visitor),
            Item::If(_, then, otherwise) => {
                visit(then, visitor);
                visit(otherwise, visitor);
            }
            Item::Assign(..) | Item::Trap => {}
        }
    }
}
