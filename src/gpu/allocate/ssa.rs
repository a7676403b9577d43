//! The variables that vary, in SSA form, as regalloc2 wants them.
//!
//! A copy makes no value: its destination takes on the source's. A write that keeps the rest of its
//! variable reads the old value and defines a new one in the same register.

use super::graph::Graph;
use super::writes::Write;
use super::{BANKS, CLASSES, SPILL_UNIT_BYTES, merges};
use crate::gpu::isa::Op;
use crate::gpu::program::Program;
use regalloc2::{Block, Inst, InstRange, Operand, PRegSet, RegClass, VReg};

pub(super) struct Ssa<'a> {
    pub graph: &'a Graph,
    pub blocks: Vec<SsaBlock>,
    pub insts: Vec<SsaInst>,
    pub values: usize,
}

#[derive(Default)]
pub(super) struct SsaBlock {
    pub insts: std::ops::Range<usize>,
    pub params: Vec<VReg>,
    /// The arguments for its only successor. The successors of an `if` have no parameters.
    pub args: Vec<VReg>,
    successors: Vec<Block>,
    predecessors: Vec<Block>,
}

pub(super) struct SsaInst {
    /// Its position in the program, or none if it only stands for a value that was never written.
    pub position: Option<usize>,
    /// The instruction's operands that vary, in its order, and then the old value that it keeps.
    pub operands: Vec<Operand>,
    /// How many successors it has, if it ends a block.
    edges: Option<usize>,
}

impl<'a> Ssa<'a> {
    pub fn build(program: &Program, graph: &'a Graph, writes: &[Write]) -> Self {
        let dominators = graph.dominators();
        let mut renamer = Renamer {
            program,
            writes,
            merged: merges::variables(program, graph, writes),
            current: vec![None; program.variables.len()],
            undo: Vec::new(),
            values: 0,
        };
        let mut children = vec![Vec::new(); graph.blocks.len()];
        for block in (1..graph.blocks.len()).rev() {
            children[dominators[block]].push(block);
        }
        let mut renamed: Vec<_> = graph.blocks.iter().map(|_| Default::default()).collect();
        let mut work = vec![(0, 0)];
        while let Some((block, depth)) = work.pop() {
            renamer.rewind(depth);
            renamed[block] = renamer.block(graph, block);
            work.extend(
                children[block]
                    .iter()
                    .map(|&child| (child, renamer.undo.len())),
            );
        }

        let (mut blocks, mut insts) = (Vec::new(), Vec::new());
        for (mut block, mut body) in renamed {
            block.insts = insts.len()..insts.len() + body.len();
            insts.append(&mut body);
            blocks.push(block);
        }
        Self {
            graph,
            blocks,
            insts,
            values: renamer.values,
        }
    }
}

struct Renamer<'a> {
    program: &'a Program,
    writes: &'a [Write],
    merged: Vec<Vec<usize>>,
    /// The current SSA value of each variable.
    current: Vec<Option<VReg>>,
    undo: Vec<(usize, Option<VReg>)>,
    values: usize,
}

impl Renamer<'_> {
    fn rewind(&mut self, depth: usize) {
        for (variable, value) in self.undo.drain(depth..).rev() {
            self.current[variable] = value;
        }
    }

    fn set(&mut self, variable: usize, value: VReg) -> VReg {
        self.undo
            .push((variable, self.current[variable].replace(value)));
        value
    }

    fn define(&mut self, variable: usize) -> VReg {
        let bank = self.program.variables[variable].bank;
        let class = BANKS.iter().position(|&b| b == bank).expect("it varies");
        self.values += 1;
        self.set(variable, VReg::new(self.values - 1, CLASSES[class]))
    }

    fn block(&mut self, graph: &Graph, block: usize) -> (SsaBlock, Vec<SsaInst>) {
        let node = &graph.blocks[block];
        let params = self.merged[block].clone();
        let params = params.into_iter().map(|v| self.define(v)).collect();
        let mut insts: Vec<_> = node.insts.clone().filter_map(|i| self.inst(i)).collect();
        let mut last = insts.pop().expect("a block ends in a control instruction");
        last.edges = Some(node.successors.len());

        let wanted = node
            .successors
            .first()
            .map(|&next| self.merged[next].clone());
        let args = wanted.into_iter().flatten().map(|variable| {
            self.current[variable].unwrap_or_else(|| {
                let value = self.define(variable);
                insts.push(SsaInst {
                    position: None,
                    operands: vec![Operand::any_def(value)],
                    edges: None,
                });
                value
            })
        });
        let numbered = |blocks: &[usize]| blocks.iter().map(|&b| Block::new(b)).collect();
        let block = SsaBlock {
            insts: 0..0,
            params,
            args: args.collect(),
            successors: numbered(&node.successors),
            predecessors: numbered(&node.predecessors),
        };
        insts.push(last);
        (block, insts)
    }

    fn inst(&mut self, position: usize) -> Option<SsaInst> {
        let (program, write) = (self.program, self.writes[position]);
        let inst = &program.kernel.code[position];
        if write == Write::Dead {
            return None;
        }
        let read = inst.reads().filter_map(|operand| program.varying(operand));
        let values = read.map(|variable| self.current[variable].expect("a write comes first"));
        let mut operands: Vec<_> = values.map(Operand::reg_use).collect();
        if let Some(variable) = program.varying_result(inst) {
            if inst.op == Op::Copy {
                self.set(variable, operands[0].vreg());
                return None;
            }
            let kept = self.current[variable].filter(|_| write == Write::Keeps);
            let value = self.define(variable);
            match kept {
                Some(old) => operands.extend([
                    Operand::reg_reuse_def(value, operands.len() + 1),
                    Operand::reg_use(old),
                ]),
                None => operands.push(Operand::reg_def(value)),
            }
        }
        Some(SsaInst {
            position: Some(position),
            operands,
            edges: None,
        })
    }
}

impl regalloc2::Function for Ssa<'_> {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn num_vregs(&self) -> usize {
        self.values
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let insts = &self.blocks[block.index()].insts;
        InstRange::new(Inst::new(insts.start), Inst::new(insts.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].params
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.insts[inst.index()].edges == Some(0)
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.insts[inst.index()].edges > Some(0)
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].args
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.insts[inst.index()].operands
    }

    fn inst_clobbers(&self, _: Inst) -> PRegSet {
        PRegSet::empty()
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        (BANKS[class as usize].cell_bytes() / SPILL_UNIT_BYTES).max(1) as usize
    }
}
