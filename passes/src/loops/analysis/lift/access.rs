//! Loads and stores: each names a cell, and a stored value is what later loads of it see.

use super::{Lifter, read};
use crate::analysis::expr::{Expr, Sign, Space, int};
use crate::loops::Refusal;
use crate::loops::analysis::body::Access;
use crate::loops::analysis::memory::{self, Address, Cell, Kind};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Inst, Opcode, Type, types};

const MAX_ACCESSES: usize = 128;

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
        let cell = self.access(inst, address, ty)?;
        let g = &mut self.translator.graph;
        let contents = read(g, &self.path, cell);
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
        let cell = self.access(inst, memory::address(self.func, self.host, inst)?, ty)?;
        self.path.stored.retain(|&(other, _)| other != cell);
        self.path.stored.push((cell, value));
        Ok(())
    }

    fn access(&mut self, inst: Inst, address: Address, ty: Type) -> Result<Cell, Refusal> {
        if self.effects.accesses.len() == MAX_ACCESSES {
            return Err(Refusal::TooLarge("accesses"));
        }
        let flags = memory::flags_of(self.func, inst);
        let is_store = self.func.dfg.insts[inst].opcode().can_store();
        let (space, index, offset) = match address {
            Address::Native(pointer) | Address::Field(pointer) => {
                let offset = memory::offset_of(self.func, inst).into();
                (self.spaces.native(flags), self.value(pointer), offset)
            }
            Address::Heap {
                base,
                index,
                offset,
                guarded,
            } => {
                let index = self.value(index);
                let g = self.graph();
                let index = g.resize(index, int(g.bits(index).max(32)), Sign::Unsigned);
                let index_ty = g.ty(index);
                let around = (self.func, self.host);
                let space = self.spaces.heap(
                    &mut self.translator.graph,
                    around,
                    (inst, base),
                    (index_ty, guarded),
                )?;
                self.note_bounds_checks(space, index, offset + i64::from(ty.bytes()));
                (space, index, offset)
            }
        };
        let g = &mut self.translator.graph;
        let pointer = Some(self.func.dfg.inst_args(inst)[usize::from(is_store)]);
        // No later walk can make an address that depends on loaded data affine, and most loops fail
        // here.
        if g.inputs(index).stream {
            return Err(Refusal::Address(pointer));
        }
        let index = self.linearizer.linearize(g, index).unwrap_or(index);
        let cell = Cell {
            space,
            address: g.binary_const(Opcode::Iadd, index, offset),
            ty,
        };
        self.path.certain.extend([(cell, false), (cell, is_store)]);
        self.effects.accesses.push(Access {
            cell,
            array: 0,
            offset,
            is_store,
            is_certain: false,
            pointer,
        });
        Ok(cell)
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
