//! Emits straight-line code: each statement, for each unroll-and-jam copy and each vector.
//!
//! A value stays scalar until it meets a vector, so what all lanes share is computed once.

use super::{Change, Element, Offsets, Variable, Writer, instructions};
use crate::analysis::expr::{Emitter, Space, constant};
use crate::analysis::sets::Poly;
use crate::ir::insts::cast;
use crate::loops::kernel::vector::{Op, VectorFormula};
use crate::loops::kernel::{Cell, Code, CodeLoop, Lanes, Operand, Place, Scalar, Term, Written};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::I8X16;
use cranelift_codegen::ir::{InstBuilder, Type, Value};

/// A cell in one lane or vector.
#[derive(Clone)]
pub(super) struct Located {
    pub cell: Cell,
    /// How far apart the lanes are, for a vector.
    pub stride: Option<Poly>,
    /// The type of the cell, or of the vector.
    ty: Type,
}

pub(super) type Loaded = (Located, Value);

/// A cell that a loop keeps in a register, and what it held before the loop.
pub(super) type Kept = (Located, Written, Value);

impl Located {
    fn variable(&self) -> Variable {
        Variable::Cell(Element {
            array: self.cell.array,
            address: self.cell.address.clone(),
            bits: self.cell.ty.bits(),
            is_float: self.cell.ty.is_float(),
            stride: self.stride.clone(),
        })
    }

    /// The accesses that reach it: one, or one for each lane if the lanes are not adjacent.
    pub(super) fn pieces(&self) -> Vec<(Space, Poly, i64)> {
        let Cell { space, address, .. } = &self.cell;
        match &self.stride {
            Some(stride) if stride.as_constant() != Some(self.cell.size()) => {
                let lanes = 0..i64::from(self.ty.lane_count());
                lanes
                    .map(|lane| (*space, address.plus(stride, lane), self.cell.size()))
                    .collect()
            }
            _ => vec![(*space, address.clone(), self.ty.bytes().into())],
        }
    }

    fn is_apart_from(&self, other: &Self) -> bool {
        let mut pairs = self.cell.subscripts.iter().zip(&other.cell.subscripts);
        self.cell.array != other.cell.array
            || self.stride.is_none()
                && other.stride.is_none()
                && pairs.any(|(a, b)| a.distance_from(b).is_some_and(|gap| gap != 0))
    }
}

impl Writer<'_> {
    /// The first lane of each copy of a statement, with jammed lanes outermost.
    pub(super) fn copies(&self) -> Vec<Offsets> {
        let mut copies = vec![Offsets::from_elem(0, self.lanes.len())];
        let mut order: Vec<_> = self.lanes.iter().map(|own| own.1).enumerate().collect();
        order.sort_by_key(|own| own.1.is_vector());
        for (at, lanes) in order {
            let width = if let Lanes::Vectors { width, .. } = lanes {
                width
            } else {
                1
            };
            let spread = |outer: Offsets| {
                (0..lanes.iterations())
                    .step_by(width as usize)
                    .map(move |offset| {
                        let mut offsets = outer.clone();
                        offsets[at] = offset;
                        offsets
                    })
            };
            copies = copies.into_iter().flat_map(spread).collect();
        }
        copies
    }

    fn in_lane(&self, poly: &Poly, offsets: &Offsets) -> Poly {
        let moved = self.lanes.iter().zip(offsets).filter(|own| *own.1 != 0);
        moved.fold(poly.clone(), |poly, (&(var, _), &offset)| {
            poly.replace(var, &(Poly::from(var) + offset))
        })
    }

    pub(super) fn locate(&self, cell: &Cell, offsets: &Offsets) -> Located {
        let packed = self.packed.iter().find(|pair| pair.0 == *cell);
        let cell = packed.map_or(cell, |pair| &pair.1);
        let vector = self.lanes.iter().find(|own| own.1.is_vector());
        let stride = vector
            .map(|own| cell.address.per(own.0))
            .filter(|stride| !stride.is_zero());
        let mut in_lane = cell.map(&|poly| self.in_lane(poly, offsets));
        if let Some(&(var, _)) = vector.filter(|_| cell.array == Cell::SCRATCH) {
            in_lane.address = in_lane.address.replace(var, &0.into());
        }
        Located {
            cell: in_lane,
            ty: (stride.as_ref()).map_or(cell.ty, |_| self.kernel.target.vector_of(cell.ty)),
            stride,
        }
    }

    /// Gives each of `scalars` a variable in each lane, and returns those.
    pub(super) fn declare(&mut self, scalars: &[Scalar]) -> Vec<Variable> {
        let mut declared = Vec::new();
        for &scalar in scalars {
            let mut zero = constant(&mut self.pos, self.kernel.scalars[scalar.0], 0);
            if self.lanes.iter().any(|own| own.1.is_vector()) {
                zero = self.spread(zero);
            }
            self.scalar_lanes[scalar.0] = self.lanes.len();
            for offsets in self.copies() {
                self.variables
                    .insert(Variable::Scalar(scalar, offsets.clone()), zero);
                declared.push(Variable::Scalar(scalar, offsets));
            }
        }
        declared
    }

    fn scalar(&self, scalar: Scalar, offsets: &Offsets) -> Variable {
        Variable::Scalar(scalar, offsets[..self.scalar_lanes[scalar.0]].into())
    }

    /// Declares a variable for the page last written in each private array that `lp`, an innermost
    /// loop, stores to conditionally.
    pub(super) fn declare_pages(&mut self, lp: &CodeLoop, lanes: Lanes) {
        let all = self.lanes.iter().map(|own| own.1).chain([lanes]);
        let rows = all
            .filter(|own| !own.is_vector())
            .map(Lanes::iterations)
            .max();
        for code in &lp.body {
            if let Some(assign) = code.as_assign()
                && let Some(cell) = assign.place.as_cell().filter(|_| assign.is_conditional)
                && self.kernel.spaces.is_private(cell.space)
            {
                let none = self.versions.no_page(&mut self.pos);
                let pages =
                    (0..rows.unwrap_or(1)).map(|row| (Variable::Page(cell.array, row), none));
                self.variables.extend(pages);
            }
        }
    }

    pub(super) fn load_kept(&mut self, cells: &[(Cell, Written)]) -> Vec<Kept> {
        let mut kept: Vec<(Located, Written)> = Vec::new();
        for ((cell, written), offsets) in cells
            .iter()
            .flat_map(|cell| self.copies().into_iter().map(move |o| (cell, o)))
        {
            let located = self.locate(cell, &offsets);
            let variable = located.variable();
            if !self.variables.contains_key(&variable)
                && kept.iter().all(|own| own.0.variable() != variable)
            {
                kept.push((located, *written));
            }
        }
        self.choose_bases(kept.iter().flat_map(|own| own.0.pieces()).collect());
        let load = |(located, written): (Located, Written)| {
            let value = self.load(&located);
            self.variables.insert(located.variable(), value);
            (located, written, value)
        };
        kept.into_iter().map(load).collect()
    }

    pub(super) fn store_kept(&mut self, kept: Vec<Kept>) {
        self.choose_bases(
            kept.iter()
                .filter(|own| own.1 != Written::Never)
                .flat_map(|own| own.0.pieces())
                .collect(),
        );
        for (located, written, old) in kept {
            let value = self
                .variables
                .remove(&located.variable())
                .expect("a kept cell");
            match written {
                Written::Never => {}
                Written::Maybe => self.store_changes(&located, [old, value], None),
                Written::Always => self.store(&located, value),
            }
        }
    }

    pub(super) fn straight(&mut self, run: &[Code]) {
        let assigns = run.iter().filter_map(|code| match code {
            Code::Assign(assign, formula) => Some((assign, formula.as_deref())),
            _ => None,
        });
        let copies = self.copies();
        let cells = assigns.clone().flat_map(|own| own.0.cells());
        let located =
            cells.flat_map(|cell| copies.iter().map(|offsets| self.locate(cell, offsets)));
        let in_memory = located.filter(|located| !self.variables.contains_key(&located.variable()));
        self.choose_bases(in_memory.flat_map(|located| located.pieces()).collect());
        self.receive_carried();
        for (assign, formula) in assigns {
            let manner = if assign.is_conditional {
                Written::Maybe
            } else {
                Written::Always
            };
            for offsets in &copies {
                let value = self.term(&assign.value, formula, offsets);
                self.write(&assign.place, manner, offsets, value);
            }
        }
    }

    pub(super) fn write(
        &mut self,
        place: &Place,
        manner: Written,
        offsets: &Offsets,
        mut value: Value,
    ) {
        let (variable, located) = match place {
            Place::Scalar(scalar) => (self.scalar(*scalar, offsets), None),
            Place::Cell(cell) => {
                let located = self.locate(cell, offsets);
                (located.variable(), Some(located))
            }
        };
        let held = self.variables.get(&variable).map(|&old| self.type_of(old));
        if held
            .or(located.as_ref().map(|own| own.ty))
            .is_some_and(Type::is_vector)
        {
            value = self.spread(value);
        }
        match located.filter(|_| held.is_none()) {
            Some(located) => {
                if manner == Written::Maybe {
                    // This is the same read that `value` was computed from, so a racing store does
                    // not look like a change.
                    let old = self.read(place, offsets);
                    let jammed = self
                        .lanes
                        .iter()
                        .zip(offsets)
                        .find(|own| !own.0.1.is_vector());
                    let page = Variable::Page(located.cell.array, jammed.map_or(0, |own| *own.1));
                    self.store_changes(&located, [old, value], Some(&page));
                } else {
                    self.store(&located, value);
                }
                self.loaded.retain(|known| known.0.is_apart_from(&located));
                self.loaded.push((located, value));
            }
            None => drop(self.variables.insert(variable, value)),
        }
    }

    fn read(&mut self, place: &Place, offsets: &Offsets) -> Value {
        match place {
            Place::Scalar(scalar) => self.variables[&self.scalar(*scalar, offsets)],
            Place::Cell(cell) => self.read_cell(self.locate(cell, offsets)),
        }
    }

    pub(super) fn read_cell(&mut self, located: Located) -> Value {
        let is_it =
            |known: &&Loaded| known.0.cell == located.cell && known.0.stride == located.stride;
        let known = self.variables.get(&located.variable()).or(self
            .loaded
            .iter()
            .find(is_it)
            .map(|known| &known.1));
        known.copied().unwrap_or_else(|| {
            let value = self.load(&located);
            self.loaded.push((located, value));
            value
        })
    }

    pub(super) fn load(&mut self, located: &Located) -> Value {
        let (ty, pieces) = (located.ty, located.pieces());
        let piece_ty = match pieces.len() {
            1 if ty.is_vector() && self.kernel.target.is_legacy_sse => I8X16,
            1 => ty,
            _ => located.cell.ty,
        };
        let mut whole = None;
        for (lane, (space, address, size)) in (0..).zip(&pieces) {
            let (site, flags) = (
                self.access(*space, address, *size),
                self.versions.flags(*space),
            );
            let piece = self
                .pos
                .ins()
                .load(piece_ty, flags, site.address, site.offset);
            whole = Some(match whole {
                None if pieces.len() == 1 => cast(&mut self.pos, piece, ty),
                None => self.pos.ins().splat(ty, piece),
                Some(whole) => self.pos.ins().insertlane(whole, piece, lane),
            });
        }
        whole.expect("a piece")
    }

    fn store(&mut self, located: &Located, value: Value) {
        for (lane, (space, address, size)) in (0..).zip(located.pieces()) {
            let piece = self.piece(value, size, lane);
            let (site, flags) = (
                self.access(space, &address, size),
                self.versions.flags(space),
            );
            self.pos
                .ins()
                .store(flags, piece, site.address, site.offset);
        }
    }

    /// Stores only what differs between the old and the new value. Uses `page` if that is declared.
    fn store_changes(&mut self, located: &Located, values: [Value; 2], page: Option<&Variable>) {
        for (lane, (space, address, size)) in (0..).zip(located.pieces()) {
            let [old, new] = values.map(|value| self.piece(value, size, lane));
            let change = Change::contiguous(self.type_of(new), old, new);
            let site = self.access(space, &address, size);
            let page = page.and_then(|page| self.variables.get_mut(page));
            (self.versions).store_changes(
                &mut self.invariants,
                &mut self.pos,
                (site, change),
                page,
            );
        }
    }

    /// All of `value` if it has this size, and else one lane.
    fn piece(&mut self, value: Value, size: i64, lane: u8) -> Value {
        match i64::from(self.type_of(value).bytes()) == size {
            true => value,
            false => self.pos.ins().extractlane(value, lane),
        }
    }

    fn spread(&mut self, value: Value) -> Value {
        match self.type_of(value) {
            ty if ty.is_vector() => value,
            ty => self
                .pos
                .ins()
                .splat(self.kernel.target.vector_of(ty), value),
        }
    }

    /// The value of `term` in one lane, or in one vector if an operand is a vector there.
    pub(super) fn term(
        &mut self,
        term: &Term,
        formula: Option<&VectorFormula>,
        offsets: &Offsets,
    ) -> Value {
        let operands = term.operands.iter().map(|(operand, ty)| match operand {
            Operand::Read(place) => self.read(place, offsets),
            Operand::Index(poly) => self.poly(&self.in_lane(poly, offsets), *ty),
        });
        let operands: Vec<_> = operands.collect();
        let Some(scalar) = term.formula() else {
            return operands[0];
        };
        // The iterations that are left over after the vectors run one by one.
        let is_wide = operands
            .iter()
            .any(|&value| self.type_of(value).is_vector());
        let mut emitter = Emitter::new(&self.kernel.graph, self.versions);
        let Some(VectorFormula {
            code,
            vectors,
            result,
            scalars,
        }) = formula.filter(|_| is_wide)
        else {
            emitter.operands = operands;
            return emitter.value(&mut self.pos, scalar);
        };
        for (leaf, &value) in scalars.iter().zip(&operands) {
            leaf.inspect(|&leaf| emitter.bind(leaf, value));
        }
        let mut values = SecondaryMap::with_default(operands[0]);
        for &vector in vectors {
            values[vector] = match code[vector].op {
                Op::Input(number) => self.spread(operands[number as usize]),
                _ => {
                    let args: Vec<_> = code[vector].args.iter().map(|&arg| values[arg]).collect();
                    instructions::compute(
                        &mut self.pos,
                        &mut emitter,
                        code.target,
                        &code[vector],
                        &args,
                    )
                }
            };
        }
        cast(
            &mut self.pos,
            values[*result],
            code.target.vector_of(term.ty),
        )
    }
}
