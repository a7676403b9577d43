//! Lifts a fill or a copy of a range as a loop over its bytes.

use super::Lifter;
use super::integers::REACH;
use crate::analysis::expr::{Sign, Space};
use crate::host::Bulk;
use crate::ir::insts::{constant, definition};
use crate::loops::Refusal;
use crate::loops::analysis::MemoryKind;
use crate::loops::kernel::{Cell, Term};
use crate::loops::nest::bounds::MAX_COUNT;
use crate::loops::nest::guard::Guard;
use crate::loops::nest::logic::{MAX_DEPTH, counter};
use crate::loops::nest::tree::{Item, Kind, Loop};
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Block, Inst, Opcode, Value};

impl Lifter<'_> {
    pub(super) fn lift_bulk(
        &mut self,
        block: Block,
        call: Inst,
        bulk: Bulk,
    ) -> Result<(), Refusal> {
        let (depth, args) = (self.extents.len(), self.func.dfg.inst_args(call));
        let (&[.., target, source, length], true) =
            (args, self.predicate.is_empty() && depth < MAX_DEPTH)
        else {
            return Err(Refusal::Call);
        };
        let length = self.unguarded(block, length)?;
        let count = self
            .integer_at(block, length, REACH)
            .ok_or(Refusal::Uncounted)?;
        let mut count = count.exact(self.func.dfg.value_type(length).bits(), Sign::Unsigned);
        if !self.logic.is_affine(&count.poly) || count.poly.largest_factor() >= 1 << 12 {
            return Err(Refusal::Uncounted);
        }
        self.logic.mark_count(&count.poly);
        count.conditions.push(-&count.poly + MAX_COUNT);
        self.require_all(&count.conditions)?;

        let value = match bulk {
            Bulk::Fill => self.low_bits(block, source, I8)?,
            Bulk::Copy => Term::read(self.byte(block, source)?.into(), I8),
        };
        let body = vec![Item::assign(
            Guard::always(),
            self.byte(block, target)?.into(),
            value,
        )];
        self.push(
            self.guard.clone(),
            Kind::Loop(Loop {
                header: None,
                depth,
                count: count.poly,
                has_lanes: false,
                body,
            }),
        )
    }

    /// `value` without the guards that make it zero, none of which may do so.
    fn unguarded(&mut self, block: Block, mut value: Value) -> Result<Value, Refusal> {
        while let Some((Opcode::Select | Opcode::SelectSpectreGuard, &[fails, zero, inner])) =
            definition(self.func, value)
            && constant::bits(self.func, zero) == Some(0)
            && self
                .func
                .layout
                .inst_block(self.func.dfg.value_def(value).unwrap_inst())
                == Some(block)
        {
            self.force(block, fails, 1)?;
            value = inner;
        }
        Ok(value)
    }

    /// The byte that each iteration of the loop touches, in the range from `address`.
    fn byte(&mut self, block: Block, address: Value) -> Result<Cell, Refusal> {
        let address = self.unguarded(block, address)?;
        let Some((Opcode::Iadd, &[base, index])) = definition(self.func, address) else {
            return Err(Refusal::Subscript(address));
        };
        let space = self.heap_at(base).ok_or(Refusal::Subscript(address))?;
        let first = self.cell_at(block, (space, index, 0), I8)?;
        Ok(Cell {
            address: &first.address + &counter(self.extents.len()).into(),
            ..first
        })
    }

    /// The heap whose base is `base`, as the nest's own accesses name it.
    fn heap_at(&mut self, base: Value) -> Option<Space> {
        let (func, host, spaces) = (self.func, self.host, &mut self.spaces);
        let (g, load) = (&mut self.logic.graph(), func.dfg.value_def(base).inst()?);
        let base = spaces.runtime_field(g, func, host, load)?;
        let mut accesses = self
            .region
            .blocks
            .insts(func)
            .filter(|&inst| func.dfg.insts[inst].load_store_offset().is_some());
        accesses.find_map(|inst| {
            let (space, ..) = spaces.locate(g, func, host, inst).ok()??;
            matches!(spaces[space].kind, MemoryKind::Heap { base: own, .. } if own == base)
                .then_some(space)
        })
    }
}
