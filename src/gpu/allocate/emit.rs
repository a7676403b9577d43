//! Writes the code with registers for variables, and with regalloc2's moves.

use super::graph::Graph;
use super::ssa::Ssa;
use super::{BANKS, File, SPILL_UNIT_BYTES, Scalars};
use crate::gpu::isa::{Channels, Inst, Op, Operand, REGISTER_BYTES, Ty};
use crate::gpu::program::{Bank, Program};
use regalloc2::{Allocation, Block, Edit, InstOrEdit, Output};

pub(super) struct Allocated<'a> {
    pub program: &'a Program,
    pub scalars: &'a Scalars,
    pub file: &'a File,
}

impl Allocated<'_> {
    pub fn code(&self, graph: &Graph, ssa: &Ssa, output: &Output) -> Vec<Inst> {
        let selected = &self.program.kernel.code;
        let (mut code, mut done) = (Vec::new(), 0);
        for (block, node) in graph.blocks.iter().enumerate() {
            // What no lane reaches is only the end of an arm or of a loop.
            code.extend_from_slice(&selected[done..node.insts.start]);
            done = node.insts.end;
            for item in output.block_insts_and_edits(ssa, Block::new(block)) {
                match item {
                    InstOrEdit::Edit(&Edit::Move { from, to }) => {
                        code.extend(self.transfer(from, to).split());
                    }
                    InstOrEdit::Inst(inst) => {
                        let position = ssa.insts[inst.index()].position;
                        let places = output.inst_allocs(inst);
                        code.extend(position.map(|at| self.place(selected[at].clone(), places)));
                    }
                }
            }
        }
        code.extend_from_slice(&selected[done..]);
        let operands = code.iter_mut().flat_map(Inst::operands_mut);
        for region in operands.filter_map(Operand::region_mut) {
            region.register += u32::from(region.offset) / REGISTER_BYTES;
            region.offset %= REGISTER_BYTES as u16;
        }
        code
    }

    fn place(&self, mut inst: Inst, places: &[Allocation]) -> Inst {
        let mut numbers = places
            .iter()
            .filter_map(|p| Some(self.file.number(p.as_reg()?)));
        for operand in inst.operands_mut() {
            let number = self.program.varying(*operand).and_then(|_| numbers.next());
            match (operand, number) {
                (Operand::Flag(flag), Some(number)) => *flag = number,
                (Operand::Region(region) | Operand::Indirect(region, _), Some(number)) => {
                    region.register = number;
                }
                (Operand::Region(region), None) => {
                    region.offset += self.scalars.address(region.register) as u16;
                    region.register = self.program.slot_registers;
                }
                _ => {}
            }
        }
        inst
    }

    /// Moves the whole cell of each active lane, and of no other.
    fn transfer(&self, from: Allocation, to: Allocation) -> Inst {
        let operand = |place: Allocation| match place.as_reg() {
            Some(preg) => {
                let bank = BANKS[preg.class() as usize];
                let ty = if bank == Bank::Wide { Ty::Uq } else { Ty::Ud };
                bank.operand(self.file.number(preg), ty)
            }
            None => Operand::imm(place.index() as u64 * u64::from(SPILL_UNIT_BYTES), Ty::Ud),
        };
        let (all, source, target) = (Channels::all(self.file.width), operand(from), operand(to));
        match (from.is_reg(), to.is_reg()) {
            (true, true) => Inst::new(Op::Copy, all, Some(target), &[source]),
            (true, false) => Inst::new(Op::Spill, all, None, &[target, source]),
            (false, _) => Inst::new(Op::Fill, all, Some(target), &[source]),
        }
    }
}
