//! Loads and stores: each names a cell, and a stored value is what later loads of it see.

use super::{Lifter, read};
use crate::analysis::expr::{Expr, Graph, Memo, Node, Sign, Space};
use crate::loops::Refusal;
use crate::loops::analysis::memory::{self, Address, Cell, Kind};
use crate::loops::analysis::{Access, Gather};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Inst, Opcode, Type, types};
use smallvec::{SmallVec, smallvec};

const MAX_ACCESSES: usize = 128;

type Cells = SmallVec<[(Expr, Cell); 2]>;

impl Lifter<'_> {
    pub(super) fn load(
        &mut self,
        inst: Inst,
        narrow: Option<(Type, Sign)>,
    ) -> Result<Expr, Refusal> {
        let address = memory::address(self.func, self.host, inst)?;
        if let Address::Field(_) = address {
            return Ok(self
                .spaces
                .field(&mut self.translator.graph, self.func, inst));
        }
        let ty = self.func.dfg.ctrl_typevar(inst);
        let ty = narrow.map_or(ty, |(narrow, _)| narrow);
        let mut contents = None;
        for (condition, cell) in self.access(inst, address, ty)? {
            let mut own = read(&mut self.translator.graph, &self.path, cell);
            if self.graph().is_invariant(own) {
                own = self.translator.guessed(own);
            }
            contents =
                Some(contents.map_or(own, |other| self.graph().select(condition, own, other)));
        }
        let (g, contents) = (&mut self.translator.graph, contents.expect("a cell"));
        let wide = self.func.dfg.value_type(self.func.dfg.first_result(inst));
        Ok(narrow.map_or(contents, |(_, sign)| g.resize(contents, wide, sign)))
    }

    pub(super) fn store(
        &mut self,
        inst: Inst,
        value: Expr,
        narrow: Option<Type>,
    ) -> Result<(), Refusal> {
        let g = self.graph();
        let value = narrow.map_or(value, |ty| g.resize(value, ty, Sign::Unsigned));
        let ty = g.ty(value);
        let cells = self.access(inst, memory::address(self.func, self.host, inst)?, ty)?;
        let is_choice = cells.len() > 1;
        for (condition, cell) in cells {
            let (g, mut value) = (&mut self.translator.graph, value);
            if is_choice {
                let [yes, no] = [true, false].map(|truth| g.boolean(truth));
                let mut known = Memo::from_iter([(condition, yes), (g.not(condition), no)]);
                let (new, old) = (g.substitute(value, &mut known), read(g, &self.path, cell));
                value = g.select(condition, new, old);
            }
            self.path.stored.retain(|&(other, _)| other != cell);
            self.path.stored.push((cell, value));
        }
        Ok(())
    }

    /// The cell that `inst` reaches, or the two that it chooses between, each with its condition.
    fn access(&mut self, inst: Inst, address: Address, ty: Type) -> Result<Cells, Refusal> {
        if self.effects.accesses.len() >= MAX_ACCESSES {
            return Err(Refusal::TooLarge("accesses"));
        }
        let is_store = self.func.dfg.insts[inst].opcode().can_store();
        let around = (self.func, self.host);
        let (space, index, offset) =
            (self.spaces).place(&mut self.translator.graph, around, inst, address)?;
        let index = self.value(index);
        let index_type = self.spaces.index_type(space);
        let index = self.graph().resize(index, index_type, Sign::Unsigned);
        self.note_bounds_checks(space, index, offset + i64::from(ty.bytes()));
        let g = &mut self.translator.graph;
        let pointer = Some(self.func.dfg.inst_args(inst)[usize::from(is_store)]);
        let indexes = choices(g, index).unwrap_or_else(|| smallvec![(g.boolean(true), index)]);
        let mut cells = Cells::new();
        for &(condition, index) in &indexes {
            let index = self.linearizer.linearize(g, index).unwrap_or(index);
            let cell = Cell {
                space,
                address: g.binary_const(Opcode::Iadd, index, offset),
                ty,
            };
            let access = Access {
                cell,
                array: 0,
                offset,
                is_store,
                is_certain: false,
                pointer,
            };
            // No later walk can bound an address that depends on loaded data, and most loops fail here.
            if g.inputs(index).stream && Gather::of(g, access).is_none() {
                return Err(Refusal::Address(pointer));
            }
            if indexes.len() == 1 {
                self.path.certain.extend([(cell, false), (cell, is_store)]);
            }
            self.effects.accesses.push(access);
            cells.push((condition, cell));
        }
        Ok(cells)
    }

    /// Records each form that the bounds check may take for an access that ends `end` bytes after
    /// `index`.
    fn note_bounds_checks(&mut self, space: Space, index: Expr, end: i64) {
        let Kind::Heap { length, .. } = self.spaces[space].kind else {
            return;
        };
        let g = &mut self.translator.graph;
        let wide = g.resize(index, types::I64, Sign::Unsigned);
        let last_index = g.binary_const(Opcode::Isub, length, end);
        self.bounds_checks.extend([
            g.compare(IntCC::UnsignedLessThanOrEqual, wide, last_index),
            g.compare(IntCC::UnsignedLessThanOrEqual, wide, length),
            g.compare(IntCC::UnsignedLessThan, wide, length),
        ]);
    }
}

/// The two indexes between which `index` chooses by data, each with its condition. LLVM merges the
/// accesses of two arms like that.
fn choices(g: &mut Graph, index: Expr) -> Option<SmallVec<[(Expr, Expr); 2]>> {
    let is_sum = |e| matches!(g.node(e), Node::Binary(Opcode::Iadd, ..));
    let is_choice = |&e: &Expr| matches!(g.node(e), Node::Select(by, ..) if g.inputs(by).stream);
    g.inputs(index).stream.then_some(())?;
    let choice = g
        .reachable_while([index], is_sum)
        .into_iter()
        .find(is_choice)?;
    let Node::Select(condition, a, b) = g.node(choice) else {
        return None;
    };
    let arms = [(condition, a), (g.not(condition), b)].into_iter();
    let mut with = |arm| g.substitute(index, &mut Memo::from_iter([(choice, arm)]));
    let indexes: SmallVec<[_; 2]> = arms.map(|(holds, arm)| (holds, with(arm))).collect();
    (indexes.iter().all(|own| !g.inputs(own.1).stream)).then_some(indexes)
}
