//! Finds the jumps whose next branch is known.

use crate::budget::Budget;
use crate::host::{Host, MAX_EXPANSION};
use crate::ir::flow::{Edge, Flow};
use crate::ir::insts::{self, constant};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Function, InstructionData, Opcode, Value};
use smallvec::SmallVec;
use std::fmt;

/// The most instructions that a skipped block may have, with its branch.
pub(super) const MAX_INSTS: usize = 6;

/// The arguments that the new jumps may have together, for each instruction of the function.
const ARGUMENTS_PER_INST: usize = 8;

/// The jumps that skip one block.
pub(super) struct Bypass {
    pub block: Block,
    pub jumps: Vec<Jump>,
}

pub(super) struct Jump {
    pub edge: Edge,
    /// Where the skipped branch would go, and with what.
    pub target: Block,
    pub args: Vec<Value>,
}

#[derive(Clone, Copy)]
pub(super) enum Refusal {
    UsedLater(Value),
    OrdinaryLoop,
    RuntimeCheck,
    TooManyJoins,
    HasScratch,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UsedLater(value) if f.alternate() => {
                write!(f, "it computes {value}, which is used later")
            }
            Self::UsedLater(_) => write!(f, "it computes a value that is used later"),
            Self::OrdinaryLoop => write!(f, "it heads a loop, which would get a second entry"),
            Self::RuntimeCheck => write!(f, "its branch is one of the runtime's own checks"),
            Self::TooManyJoins => write!(f, "too many blocks would need new parameters"),
            Self::HasScratch => write!(f, "a fast copy in the function has scratch memory"),
        }
    }
}

/// A test that needs no analysis, and that most functions fail.
pub(super) fn has_candidates(func: &Function) -> bool {
    let sources = func.layout.blocks();
    let mut edges = sources.flat_map(|source| Edge::leaving(func, source));
    edges.any(|edge| is_skippable(func, edge.target(func)) && outcome(func, edge).is_some())
}

/// A verdict on each block that some jump decides.
pub(super) fn build(
    func: &Function,
    flow: &Flow,
    host: &dyn Host,
    budget: &Budget,
) -> Vec<(Block, Result<Bypass, Refusal>)> {
    let counts = insts::use_counts(func);
    let budget = budget.linear_share(func, ARGUMENTS_PER_INST);
    let blocks = flow.domtree.cfg_rpo().copied();
    let verdicts = blocks
        .filter(|&b| is_skippable(func, b))
        .filter_map(|block| {
            let incoming = flow.incoming(block);
            let decided = incoming.iter().filter_map(|&edge| {
                let index = outcome(func, edge)?;
                let onward = Edge {
                    index,
                    ..Edge::leaving(func, block).next()?
                };
                budget
                    .afford(func.dfg.num_block_params(onward.target(func)))
                    .ok()?;
                let args = onward.args(func).filter_map(|arg| arg.as_value());
                Some(Jump {
                    edge,
                    target: onward.target(func),
                    args: args.map(|arg| func.dfg.resolve_aliases(arg)).collect(),
                })
            });
            let jumps = Vec::from_iter(decided);
            jumps.first()?;

            if host.sandbox().is_some() && is_runtime_check(func, block) {
                return Some((block, Err(Refusal::RuntimeCheck)));
            }

            let body = Vec::from_iter(func.layout.block_insts(block));
            let args = body.iter().flat_map(|&inst| func.dfg.inst_args(inst));
            let own_uses =
                |value| (args.clone()).filter(move |&&arg| func.dfg.resolve_aliases(arg) == value);
            let mut results = body.iter().flat_map(|&inst| func.dfg.inst_results(inst));
            if let Some(&value) = results.find(|&&v| counts[v] as usize > own_uses(v).count()) {
                return Some((block, Err(Refusal::UsedLater(value))));
            }
            // Threading a header's jumps destroys its loop, which pays only if the loop merely
            // dispatches.
            let is_back = |edge: &Edge| flow.rank(edge.source) >= flow.rank(block);
            let back_edges = incoming.iter().filter(|edge| is_back(edge)).count();
            let threaded = jumps.iter().filter(|jump| is_back(&jump.edge)).count();
            if threaded < back_edges {
                return Some((block, Err(Refusal::OrdinaryLoop)));
            }
            Some((block, Ok(Bypass { block, jumps })))
        });
    verdicts.collect()
}

fn is_skippable(func: &Function, block: Block) -> bool {
    let mut body = func.layout.block_insts(block);
    let branch = body.next_back().map(|inst| insts::opcode(func, inst));
    let types = func.dfg.block_param_types(block);
    matches!(branch, Some(Opcode::Brif | Opcode::BrTable))
        && types.count() > 0
        && (body.enumerate())
            .all(|(index, inst)| index + 1 < MAX_INSTS && insts::is_pure(func, inst))
}

/// Whether an access or a call follows the block's branch within one instruction of the guest. The
/// sandbox checker wants such a branch on every path there, however surely it is decided.
fn is_runtime_check(func: &Function, block: Block) -> bool {
    let layout = &func.layout;
    let Some(place) = layout.last_inst(block).map(|branch| func.srcloc(branch)) else {
        return false;
    };
    if place.is_default() {
        // Inlined code has no locations, so any branch to a trap may be one.
        let mut ends = func
            .block_successors(block)
            .filter_map(|b| layout.last_inst(b));
        return ends.any(|end| insts::opcode(func, end) == Opcode::Trap);
    }
    let later = std::iter::successors(layout.next_block(block), |&b| layout.next_block(b));
    let following = later.flat_map(|b| layout.block_insts(b));
    let own = following.take_while(|&inst| func.srcloc(inst) == place);
    let mut opcodes = own
        .take(MAX_EXPANSION)
        .map(|inst| insts::opcode(func, inst));
    opcodes.any(|opcode| opcode.can_load() || opcode.can_store() || opcode.is_call())
}

/// Which way the branch after `edge` goes, if the edge's arguments decide it.
fn outcome(func: &Function, edge: Edge) -> Option<usize> {
    let block = edge.target(func);
    let mut known = SmallVec::<[(Value, u64); MAX_INSTS]>::new();
    for inst in func.layout.block_insts(block) {
        let operand = |position: usize| {
            let value = func.dfg.resolve_aliases(func.dfg.inst_args(inst)[position]);
            if let Some(&(_, bits)) = known.iter().find(|known| known.0 == value) {
                return Some(bits);
            }
            let param = func
                .dfg
                .block_params(block)
                .iter()
                .position(|&p| p == value);
            let source = param.map_or(Some(value), |at| edge.args(func).nth(at)?.as_value())?;
            let unused = 64_u32.checked_sub(func.dfg.value_type(source).bits())?;
            Some(constant::signed(func, source)?.cast_unsigned() << unused >> unused)
        };
        let bits = match func.dfg.insts[inst] {
            InstructionData::Brif { .. } => return Some(usize::from(operand(0)? == 0)),
            InstructionData::BranchTable { table, .. } => {
                let cases = func.dfg.jump_tables[table].as_slice().len() as u64;
                // The default comes first among the edges.
                return operand(0).map(|case| if case < cases { case as usize + 1 } else { 0 });
            }
            InstructionData::IntCompare { cond, .. } => {
                (operand(0).zip(operand(1))).and_then(|(a, b)| compare(cond, a, b))
            }
            data if data.opcode() == Opcode::Uextend => operand(0),
            data if data.opcode() == Opcode::Band => operand(0).zip(operand(1)).map(|(a, b)| a & b),
            _ => None,
        };
        known.extend(bits.map(|bits| (func.dfg.first_result(inst), bits)));
    }
    None
}

fn compare(cond: IntCC, a: u64, b: u64) -> Option<u64> {
    let holds = match cond {
        IntCC::Equal => a == b,
        IntCC::NotEqual => a != b,
        IntCC::UnsignedLessThan => a < b,
        IntCC::UnsignedGreaterThan => a > b,
        _ => return None,
    };
    Some(holds.into())
}
