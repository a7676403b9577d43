//! Puts loops into closed SSA form (LCSSA): a value of a loop reaches other code only through
//! parameters of exit blocks.
//!
//! Outside a loop, a value can change its name only at a *border*: a block whose immediate
//! dominator is in the loop. Every other block uses the name of the border that dominates it.

use crate::ir::flow::{Edge, Flow, Loop, defining_block};
use crate::ir::insts::{self, is_scalar_constant};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use rustc_hash::FxHashMap;

/// The limit, for one loop, on the number of escaping values times the number of borders.
const MAX_NEW_PARAMS: usize = 4096;

/// Closes `loops`, which have dedicated exits, and sorts them into those within the budget and the rest.
pub(super) fn close(func: &mut Function, flow: &Flow, loops: Vec<Loop>) -> (Vec<Loop>, Vec<Loop>) {
    let escapes = escaping_uses(func, &loops);
    let (mut closed, mut unclosed) = (Vec::new(), Vec::new());
    for (lp, mut uses) in loops.into_iter().zip(escapes) {
        let children = lp.blocks().iter().flat_map(|&b| flow.domtree.children(b));
        let mut closer = Closer {
            flow,
            lp: &lp,
            borders: children.filter(|&child| !lp.contains(child)).collect(),
            names: FxHashMap::default(),
            unfilled: Vec::new(),
        };
        uses.sort_unstable();
        uses.dedup();
        if uses.chunk_by(|a, b| a.0 == b.0).count() * closer.borders.len() > MAX_NEW_PARAMS {
            unclosed.push(lp);
            continue;
        }
        for (value, user, block) in uses {
            let name = closer.name_for(func, value, user, block);
            func.dfg
                .map_inst_values(user, |used| if used == value { name } else { used });
        }
        closed.push(lp);
    }
    (closed, unclosed)
}

/// For each loop, its values with the instructions outside it that use them.
fn escaping_uses(func: &Function, loops: &[Loop]) -> Vec<Vec<(Value, Inst, Block)>> {
    let mut loop_of = SecondaryMap::<Block, Option<usize>>::new();
    for (index, lp) in loops.iter().enumerate() {
        for &block in lp.blocks() {
            loop_of[block] = Some(index);
        }
    }
    let mut uses = vec![Vec::new(); loops.len()];
    for block in func.layout.blocks() {
        for inst in func.layout.block_insts(block) {
            insts::visit_operands(func, inst, |value| {
                let home = defining_block(func, value).and_then(|home| loop_of[home]);
                if let Some(index) = home.filter(|_| home != loop_of[block]) {
                    uses[index].push((value, inst, block));
                }
            });
        }
    }
    uses
}

struct Closer<'a> {
    flow: &'a Flow,
    lp: &'a Loop,
    borders: Vec<Block>,
    /// The parameter that stands for a value at a border.
    names: FxHashMap<(Value, Block), Value>,
    /// Edges that still lack the argument for the value at hand.
    unfilled: Vec<Edge>,
}

impl Closer<'_> {
    /// What `user`, in `block`, should use in place of `value`.
    fn name_for(&mut self, func: &mut Function, value: Value, user: Inst, block: Block) -> Value {
        // A constant is better repeated than hidden behind a parameter.
        if let Some(inst) = func.dfg.value_def(value).inst()
            && is_scalar_constant(func, inst)
        {
            let copy = func.dfg.clone_inst(inst);
            func.layout.insert_inst(copy, user);
            return func.dfg.first_result(copy);
        }
        let name = self.name_in(func, value, block);
        while let Some(edge) = self.unfilled.pop() {
            let arg = self.name_in(func, value, edge.source);
            edge.edit(func, |call, pool| call.append_argument(arg, pool));
        }
        name
    }

    fn name_in(&mut self, func: &mut Function, value: Value, block: Block) -> Value {
        if self.lp.contains(block) {
            return value;
        }
        let mut borders = self.borders.iter().copied();
        let border = borders.find(|&border| self.flow.dominates(border, block));
        let border = border.expect("a definition dominates its uses");
        *self.names.entry((value, border)).or_insert_with(|| {
            self.unfilled.extend(self.flow.incoming(border));
            let ty = func.dfg.value_type(value);
            func.dfg.append_block_param(border, ty)
        })
    }
}
