//! Runs a generated function by its branches, or by its tree alone.

use crate::cfg::structure::{Node, Sequence, Tree};
use crate::ir::flow::Edge;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};
use rustc_hash::FxHashMap;

/// The operands and the result of each instruction of the original that ran, up to a limit.
pub type Trace = Vec<(Inst, [u64; 3])>;

const TRACE_LIMIT: usize = 600;

pub struct Machine<'a> {
    func: &'a Function,
    original: &'a Function,
    values: FxHashMap<Value, u64>,
    /// The block that must run next.
    next: Block,
    trace: Trace,
}

/// How a sequence ended, if not by running out.
#[derive(Debug)]
enum Exit {
    Break,
    Continue,
    Stop,
}

impl<'a> Machine<'a> {
    pub fn new(func: &'a Function, original: &'a Function, input: u32) -> Self {
        let next = func.layout.entry_block().unwrap();
        let params = func.dfg.block_params(next).iter();
        Self {
            values: params.map(|&param| (param, input.into())).collect(),
            trace: Trace::new(),
            func,
            original,
            next,
        }
    }

    pub fn follow_branches(mut self) -> Trace {
        let func = self.func;
        while self.block(self.next).is_ok() {
            let last = func.layout.last_inst(self.next).unwrap();
            let edges: Vec<Edge> = Edge::leaving(func, self.next).collect();
            let operand = func
                .dfg
                .inst_args(last)
                .first()
                .map(|arg| self.values[arg] as usize);
            let edge = match (func.dfg.insts[last].opcode(), operand) {
                (Opcode::Jump, _) => edges[0],
                (Opcode::Brif, Some(condition)) => edges[usize::from(condition == 0)],
                (Opcode::BrTable, Some(index)) => *edges.get(index + 1).unwrap_or(&edges[0]),
                _ => {
                    self.inst(last);
                    break;
                }
            };
            self.transfer(
                edge.target(func),
                edge.args(func).filter_map(|arg| arg.as_value()),
            );
        }
        self.trace
    }

    pub fn follow_tree(mut self, tree: &Tree) -> Trace {
        assert!(matches!(self.sequence(tree, tree.root()), Err(Exit::Stop)));
        self.trace
    }

    fn sequence(&mut self, tree: &Tree, sequence: Sequence) -> Result<(), Exit> {
        for &node in &tree[sequence] {
            match node {
                Node::Block(block) => self.block(block)?,
                Node::Transfer(t) => self.transfer(t.target(self.func), t.args(self.func)),
                Node::If {
                    condition,
                    then,
                    otherwise,
                } => self.sequence(
                    tree,
                    [otherwise, then][usize::from(self.values[&condition] != 0)],
                )?,
                Node::Loop(body) => loop {
                    match self
                        .sequence(tree, body)
                        .expect_err("a body fell off its end")
                    {
                        Exit::Break => break,
                        Exit::Continue => {}
                        Exit::Stop => return Err(Exit::Stop),
                    }
                },
                Node::Break => return Err(Exit::Break),
                Node::Continue => return Err(Exit::Continue),
                Node::Leave(inst) => {
                    self.inst(inst);
                    return Err(Exit::Stop);
                }
            }
        }
        Ok(())
    }

    fn transfer(&mut self, target: Block, args: impl Iterator<Item = Value>) {
        let args: Vec<u64> = args.map(|arg| self.values[&arg]).collect();
        let params = self.func.dfg.block_params(target).iter().copied();
        self.values.extend(params.zip(args));
        self.next = target;
    }

    fn block(&mut self, block: Block) -> Result<(), Exit> {
        assert_eq!(block, self.next);
        let mut insts = self.func.layout.block_insts(block);
        insts.next_back();
        insts.for_each(|inst| self.inst(inst));
        if self.trace.len() < TRACE_LIMIT {
            Ok(())
        } else {
            Err(Exit::Stop)
        }
    }

    fn inst(&mut self, inst: Inst) {
        let dfg = &self.func.dfg;
        let [a, b] = [0, 1].map(|n| dfg.inst_args(inst).get(n).map_or(0, |arg| self.values[arg]));
        let data = dfg.insts[inst];
        let mut result = match (data, data.opcode(), data.cond_code()) {
            (InstructionData::UnaryImm { imm, .. }, ..) => imm.bits() as u64,
            (_, Opcode::Uextend | Opcode::Ireduce | Opcode::Return, _) => a,
            (_, Opcode::Iadd, _) => a + b,
            (_, Opcode::Imul, _) => a * b,
            (_, Opcode::Ushr, _) => a >> b,
            (.., Some(IntCC::Equal)) => (a == b).into(),
            (.., Some(IntCC::UnsignedLessThan)) => (a < b).into(),
            _ => panic!("unexpected {}", dfg.display_inst(inst)),
        };
        if let &[value] = dfg.inst_results(inst) {
            result &= u64::MAX >> (64 - dfg.value_type(value).bits());
            self.values.insert(value, result);
        }
        if inst.index() < self.original.dfg.num_insts() {
            self.trace.push((inst, [a, b, result]));
        }
    }
}
