//! Functions with any control flow. They need not stop: runs are compared up to a limit.

use crate::ir::flow::{Edge, Flow};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockCall, Function, InstBuilder, JumpTableData, Type, Value,
};
use fastrand::Rng;

/// The graph comes first, so that each block can use the values of all that dominate it.
pub fn function(rng: &mut Rng) -> Function {
    let mut func = graph(rng);
    let flow = Flow::of(&func);
    let mut visible = SecondaryMap::<Block, Vec<Value>>::new();
    let is_dead = |block: &Block| !flow.domtree.is_reachable(*block);
    let dead: Vec<Block> = func.layout.blocks().filter(is_dead).collect();
    for block in flow.domtree.cfg_rpo().copied().chain(dead) {
        let above = flow.domtree.idom(block).map(|idom| visible[idom].clone());
        visible[block] = above.unwrap_or_default();
        fill(&mut func, rng, block, &mut visible[block]);
    }
    func
}

/// Each block's first parameter is an `i32`, which stands in for its terminator's operand.
fn graph(rng: &mut Rng) -> Function {
    let mut func = Function::new();
    let most = rng.choice([8, 20, 40]).unwrap();
    let (count, backward) = (
        rng.usize(most / 4..most),
        rng.choice([0, 25, 35, 45]).unwrap(),
    );
    let blocks: Vec<Block> = (0..count).map(|_| func.dfg.make_block()).collect();
    for &block in &blocks {
        func.layout.append_block(block);
        let more = (0..rng.u8(..3)).map(|_| rng.choice([I32, I64]).unwrap());
        for ty in [I32].into_iter().chain(more) {
            func.dfg.append_block_param(block, ty);
        }
    }
    func.signature.params = func
        .dfg
        .block_param_types(blocks[0])
        .map(AbiParam::new)
        .collect();
    func.signature.returns.push(AbiParam::new(I32));

    // Chance seldom makes a deep nest. In one, the first half are headers and the rest latches.
    let is_nest = rng.u8(..4) == 0;
    for (index, &block) in blocks.iter().enumerate() {
        let shape = rng.u8(..20);
        let mut planned = Vec::new();
        if is_nest && index + 1 < count {
            let level = index.min(count - 1 - index);
            let outward = rng.usize(..=level);
            planned.push(match rng.u8(..8) {
                0 => blocks[rng.usize(1..count)],
                1..4 => blocks[outward.max(1)],
                _ => blocks[count - 1 - outward],
            });
            planned.extend((level < index).then_some(blocks[level]));
            planned.push(blocks[index + 1]);
        }
        let mut target = || match rng.u8(..100) {
            _ if !planned.is_empty() => planned.pop().unwrap(),
            _ if is_nest => blocks[count - 1],
            n if n < backward && index > 0 => blocks[rng.usize(1..=index)],
            ..65 => blocks[rng.usize(index + 1..count.min(index + 3))],
            _ => blocks[rng.usize(index + 1..count)],
        };
        let operand = func.dfg.block_params(block)[0];
        let mut pos = FuncCursor::new(&mut func).at_bottom(block);
        if shape == 0 && !is_nest || index + 1 == count {
            pos.ins().return_(&[operand]);
        } else if shape < 5 {
            pos.ins().jump(target(), &[]);
        } else if shape < 17 {
            pos.ins().brif(operand, target(), &[], target(), &[]);
        } else {
            let pool = &mut pos.func.dfg.value_lists;
            let calls = (0..2 * shape - 33).map(|_| BlockCall::new(target(), [], pool));
            let calls: Vec<_> = calls.collect();
            let table = pos
                .func
                .create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
            pos.ins().br_table(operand, table);
        }
    }
    func
}

fn fill(func: &mut Function, rng: &mut Rng, block: Block, values: &mut Vec<Value>) {
    let last = func.layout.last_inst(block).unwrap();
    let edges: Vec<Edge> = Edge::leaving(func, block).collect();
    let own = func.dfg.block_params(block)[0];
    values.extend(func.dfg.block_params(block));
    let mut pos = FuncCursor::new(func).at_inst(last);
    let factor = pos.ins().iconst(I32, i64::from(rng.u32(..) | 1));
    let wide = pos.ins().uextend(I64, own);
    values.push(wide);
    let mut pick = |func: &Function, values: &[Value], ty: Type| {
        let fitting = values
            .iter()
            .filter(|&&value| func.dfg.value_type(value) == ty);
        *rng.choice(fitting.collect::<Vec<_>>()).unwrap()
    };

    let [narrow, wide] = [I32, I64].map(|ty| pick(pos.func, values, ty));
    let terms = [narrow, pos.ins().ireduce(I32, wide), factor];
    let sum = terms
        .into_iter()
        .fold(own, |sum, term| pos.ins().iadd(sum, term));
    let hash = pos.ins().imul(sum, factor);
    values.push(hash);
    let shift = pos
        .ins()
        .iconst(I32, if edges.len() == 2 { 31 } else { 29 });
    let choice = pos.ins().ushr(hash, shift);
    func.dfg.inst_args_mut(last).fill(choice);
    for edge in edges {
        let types = func.dfg.block_param_types(edge.target(func)).skip(1);
        let args: Vec<Value> = types.map(|ty| pick(func, values, ty)).collect();
        let args = [hash].into_iter().chain(args);
        edge.edit(func, |call, pool| call.extend(args, pool));
    }
}
