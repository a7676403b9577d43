//! The addresses of cells: from their subscripts, or from pointers that move with a loop.

use super::affine::{Affine, COUNTERS, Name};
use super::lower::{Lowering, Parameter};
use super::nest::{self, Cell, Loop};
use crate::fuzz::dice::signed;
use crate::fuzz::generate::loops::kernel::{Access, Expr, Sign, Stmt, Var};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;

/// An induction variable that follows a cell.
pub struct Pointer {
    /// Its subscripts have only the counters of the loops that run where it is made.
    cell: Cell,
    /// Those counters.
    counters: Vec<Name>,
    pub var: Var,
    /// Otherwise it is the distance from the array's start.
    has_base: bool,
    /// What one step of its loop adds to it.
    pub step: Expr,
}

impl Pointer {
    /// What is left of the subscripts of `cell`, if the pointer does all its counters' share.
    fn rest(&self, cell: &Cell) -> Option<Cell> {
        if cell.array != self.cell.array {
            return None;
        }
        let mut own = self.cell.subscripts.iter();
        let rest = cell.map(|subscript| subscript - *own.next().expect("the ranks are equal"));
        let mut counters = self.counters.iter();
        counters.all(|&name| !rest.moves_with(name)).then_some(rest)
    }
}

/// The value of `expr`, if it is a constant.
pub fn constant(expr: &Expr) -> Option<i64> {
    match *expr {
        Expr::Const(ty, bits) => Some(signed(ty, bits)),
        _ => None,
    }
}

pub fn sum(a: Expr, b: Expr) -> Expr {
    match (constant(&a), constant(&b)) {
        (Some(x), Some(y)) => Expr::int(a.ty(), x + y),
        (Some(x), None) => b.plus(x),
        (None, Some(y)) => a.plus(y),
        (None, None) => a.op(Opcode::Iadd, b),
    }
}

pub fn multiple(a: Expr, factor: i64) -> Expr {
    match constant(&a) {
        Some(x) => Expr::int(a.ty(), x * factor),
        None if factor == 0 => Expr::int(a.ty(), 0),
        None => a.times(factor),
    }
}

fn product(a: Expr, b: Expr) -> Expr {
    match (constant(&a), constant(&b)) {
        (Some(x), _) => multiple(b, x),
        (_, Some(y)) => multiple(a, y),
        (None, None) => a.op(Opcode::Imul, b),
    }
}

impl Lowering<'_> {
    /// How many elements each subscript adds to the index.
    fn terms(&mut self, cell: &Cell) -> Vec<Expr> {
        let pitches = &self.nest.arrays[cell.array].pitches;
        let mut terms = vec![self.unshifted(cell.subscripts[0])];
        for (dimension, pitch) in pitches.iter().enumerate() {
            let pitch = match *pitch {
                Some(pitch) => self.unshifted(pitch),
                None => self
                    .parameter(Parameter::Pitch(cell.array, dimension))
                    .into(),
            };
            terms = Vec::from_iter(terms.into_iter().map(|term| product(term, pitch.clone())));
            terms.push(self.unshifted(cell.subscripts[dimension + 1]));
        }
        terms
    }

    /// The size of `count` elements of `array`, as an address.
    pub fn bytes(&self, array: usize, count: Expr) -> Expr {
        let ty = self.builder.dialect.pointer_type();
        let count = match constant(&count) {
            Some(count) => Expr::int(ty, count),
            None => count.resize(ty, Sign::Signed),
        };
        multiple(count, self.nest.arrays[array].element.bytes().into())
    }

    /// `start`, plus the distance of `cell` from the start of its array.
    fn displace(&mut self, start: Expr, cell: &Cell) -> Expr {
        let mut terms = self.terms(cell);
        if self.builder.dice.percent(40) {
            terms = Vec::from_iter(terms.into_iter().reduce(sum));
        }
        let distances = terms.into_iter().map(|term| self.bytes(cell.array, term));
        distances.fold(start, sum)
    }

    fn zero(&self) -> Expr {
        Expr::int(self.builder.dialect.pointer_type(), 0)
    }

    fn base(&mut self, array: usize) -> Expr {
        match &self.statics {
            Some(addresses) => Expr::int(self.builder.dialect.pointer_type(), addresses[array]),
            None => self.parameter(Parameter::Base(array)).into(),
        }
    }

    /// Gives each of the arrays that are rotated the pointer of the next.
    pub fn rotate_arrays(&mut self) {
        let arrays = self.nest.rotated.iter();
        let bases = Vec::from_iter(arrays.map(|&array| self.parameter(Parameter::Base(array))));
        let old = Vec::from_iter(bases.iter().map(|&base| self.builder.define(base.into())));
        for (&base, &next) in bases.iter().zip(old.iter().cycle().skip(1)) {
            self.builder.set(base, next.into());
            if !self.builder.is_native() && self.builder.dice.percent(25) {
                self.revealed.push(base);
            }
        }
    }

    /// The address of `cell`, from the innermost pointer that follows it.
    fn address(&mut self, cell: &Cell) -> Expr {
        let mut pointers = self.pointers.iter().rev();
        let found = pointers.find_map(|p| Some((p.var, p.has_base, p.rest(cell)?)));
        let (start, rest) = match found {
            Some((var, true, rest)) => (var.into(), rest),
            Some((var, false, rest)) => (sum(self.base(cell.array), var.into()), rest),
            None => (self.base(cell.array), cell.clone()),
        };
        self.displace(start, &rest)
    }

    pub fn access(&mut self, cell: &Cell) -> Access {
        let mut cell = cell.map(|subscript| self.shifted(subscript));
        if self.style.checks {
            self.check_index(&cell);
        }
        let ty = self.nest.arrays[cell.array].element;
        let last = cell
            .subscripts
            .last_mut()
            .expect("an array has a dimension");
        let mut offset = 0;
        if self.style.offsets && last.constant > 0 {
            offset = std::mem::take(&mut last.constant) * i64::from(ty.bytes());
        }
        let address = match &self.statics {
            Some(addresses) if self.style.offsets && addresses[cell.array] > 0 => {
                offset += addresses[cell.array];
                self.displace(self.zero(), &cell)
            }
            _ => self.address(&cell),
        };
        Access {
            pointer: self.parameter(Parameter::Base(cell.array)),
            address,
            offset,
            ty,
        }
    }

    fn check_index(&mut self, cell: &Cell) {
        let terms = self.terms(cell).into_iter();
        let index = terms.fold(Expr::int(self.index, 0), sum);
        let length = self.parameter(Parameter::Length(cell.array));
        let is_outside = index.icmp(IntCC::UnsignedGreaterThanOrEqual, length);
        self.builder.when(is_outside, |b| b.push(Stmt::Trap));
    }

    /// Adds pointers for some of the cells that move with `inner`, whose counter is set.
    pub fn start_pointers(&mut self, inner: &Loop) {
        let mut cells = Vec::new();
        nest::visit(&inner.body, &mut |item| cells.extend(item.cells()));
        let (running, idle): (Vec<_>, Vec<_>) =
            COUNTERS.partition(|&name| self.counters[name].is_some());
        let outer = self.pointers.len();
        for cell in cells.into_iter().filter(|c| c.moves_with(inner.counter)) {
            let is_followed = self.pointers[outer..]
                .iter()
                .any(|p| p.rest(cell).is_some());
            if is_followed || !self.builder.dice.percent(self.style.pointers) {
                continue;
            }
            let cell = cell.map(|s| idle.iter().fold(s, |s, &name| s.substitute(name, 0)));
            let has_base = self.builder.dice.percent(75);
            let start = match has_base {
                true => self.address(&cell),
                false => self.displace(self.zero(), &cell),
            };
            let stride = cell.map(|s| Affine::from(s.factors[inner.counter] * inner.step));
            let step = self.displace(self.zero(), &stride);
            self.pointers.push(Pointer {
                cell,
                counters: running.clone(),
                var: self.builder.define(start),
                has_base,
                step: self.builder.share(step),
            });
        }
    }
}
