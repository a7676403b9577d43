//! Tells whether a loop only finishes what another compiler's vector loop has left.
//!
//! ```text
//! i = 0
//! if n >= 4: vector loop; i = n & -4
//! for i in i..n: ...
//! ```
//!
//! Such a loop never runs long enough for a fast copy, whose test would only slow it. It is another
//! matter if a check for overlap can lead to it too: then it may do all the work.

use crate::ir::flow::{Edge, Flow, Loop};
use crate::ir::insts::{self, constant, definition, operands};
use cranelift_codegen::ir::{Block, Function, Opcode, Value, ValueDef};

/// How many values are searched for a loop's start, and how many blocks for the vector loop.
const MAX_VALUES: usize = 24;
const MAX_BLOCKS: usize = 8;
/// The most iterations that a vector loop asks for.
const MAX_THRESHOLD: i64 = 32;

pub(crate) fn is_vector_remainder(func: &Function, flow: &Flow, lp: &Loop) -> bool {
    let starts = lp.entries(flow).flat_map(|edge| edge.args(func));
    let starts = starts.filter_map(|arg| arg.as_value());
    sources(func, flow, starts)
        .into_iter()
        .any(|value| match func.dfg.value_def(value) {
            ValueDef::Param(join, position) => resumes(func, flow, join, position),
            _ => false,
        })
}

/// The nearest of the values that `roots` are computed from.
fn sources(func: &Function, flow: &Flow, roots: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut found: Vec<_> = roots.take(MAX_VALUES).collect();
    for at in 0..MAX_VALUES {
        let Some(&value) = found.get(at) else {
            break;
        };
        let operands = match func.dfg.value_def(value) {
            ValueDef::Result(inst, _) if insts::is_pure(func, inst) => {
                func.dfg.inst_args(inst).to_vec()
            }
            ValueDef::Param(block, position) if is_small_join(flow, block) => {
                let edges = flow.incoming(block).iter();
                edges
                    .filter_map(|edge| edge.args(func).nth(position)?.as_value())
                    .collect()
            }
            _ => Vec::new(),
        };
        for operand in operands
            .into_iter()
            .map(|own| func.dfg.resolve_aliases(own))
        {
            if !found.contains(&operand) && constant::bits(func, operand).is_none() {
                found.push(operand);
            }
        }
    }
    found
}

fn is_small_join(flow: &Flow, block: Block) -> bool {
    let edges = flow.incoming(block);
    edges.len() <= 2 && edges.iter().all(|edge| !flow.dominates(block, edge.source))
}

/// Whether the parameter of `join` at `position` is where a vector loop has stopped, unless the count
/// was too short for it.
fn resumes(func: &Function, flow: &Flow, join: Block, position: usize) -> bool {
    let (&[a, b], Some(fork)) = (flow.incoming(join), flow.domtree.idom(join)) else {
        return false;
    };
    let Some(count) = compared_with_threshold(func, fork).filter(|_| is_small_join(flow, join))
    else {
        return false;
    };
    let before = |edge: Edge| {
        let dominators = std::iter::successors(Some(edge.source), |&own| flow.domtree.idom(own));
        dominators
            .take_while(move |&own| own != fork)
            .take(MAX_BLOCKS)
    };
    let rounds_count = |value| {
        let rounding = definition(func, value);
        matches!(rounding, Some((Opcode::Band | Opcode::Bor, &[own, _])) if func.dfg.resolve_aliases(own) == count)
    };
    [(a, b), (b, a)].into_iter().any(|(long, short)| {
        let end = long.args(func).nth(position).and_then(|arg| arg.as_value());
        before(short).all(|block| Edge::leaving(func, block).count() == 1)
            && before(long).any(|block| has_vectors(func, block))
            && sources(func, flow, end.into_iter())
                .into_iter()
                .any(rounds_count)
    })
}

/// The value that the branch of `block` compares with a small constant.
fn compared_with_threshold(func: &Function, block: Block) -> Option<Value> {
    let &condition = func.dfg.inst_args(func.layout.last_inst(block)?).first()?;
    let condition = operands(func, condition, Opcode::Uextend).map_or(condition, |[own]| own);
    let [count, threshold] = operands(func, condition, Opcode::Icmp)?;
    (1..=MAX_THRESHOLD)
        .contains(&constant::signed(func, threshold)?)
        .then_some(count)
}

fn has_vectors(func: &Function, block: Block) -> bool {
    let insts = func.layout.block_insts(block).take(8 * MAX_VALUES);
    let mut results = insts.flat_map(|inst| func.dfg.inst_results(inst));
    results.any(|&value| func.dfg.value_type(value).is_vector())
}
