//! Turns variables that are assigned in many places into SSA values.
//!
//! This is the method of Cytron, Ferrante, Rosen, Wegman and Zadeck, in two steps so that a pass
//! can still decline after the first. [`Joins`] finds the blocks at which a variable needs a
//! parameter. [`rename`] adds those, and shows its caller each block with the value that each
//! variable has there. [`Leftovers::prune`] then removes the parameters that nothing uses.
//! [`params::simplify`] does that too, after a longer search for parameters that are redundant.

mod joins;
pub(crate) mod params;
mod prune;

pub(crate) use joins::Joins;
pub(crate) use prune::Leftovers;

use crate::ir::flow::{Edge, Flow};
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Block, Function, Type, Value};
use smallvec::SmallVec;

/// Something that is assigned and read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Variable(u32);
entity_impl!(Variable, "var");

/// The variables of one function.
pub(crate) struct Variables {
    current: PrimaryMap<Variable, Value>,
    params: SecondaryMap<Block, SmallVec<[(Variable, Type); 8]>>,
    /// What each assignment on the path down the dominator tree replaced.
    undo: Vec<(Variable, Value)>,
}

impl Variables {
    /// With room for `count` variables.
    pub fn new(func: &Function, count: usize) -> Self {
        Self {
            current: PrimaryMap::with_capacity(count),
            params: SecondaryMap::with_capacity(func.dfg.num_blocks()),
            undo: Vec::with_capacity(2 * count),
        }
    }

    /// The variable that the next declaration makes. Those after it have the next indexes.
    pub fn next(&self) -> Variable {
        self.current.next_key()
    }

    /// A variable that starts as `initial`, a value that dominates all its reads.
    pub fn declare(&mut self, ty: Type, initial: Value, joins: &[Block]) {
        let variable = self.current.push(initial);
        for &block in joins {
            self.params[block].push((variable, ty));
        }
    }

    pub fn get(&self, variable: Variable) -> Value {
        self.current[variable]
    }

    pub fn set(&mut self, variable: Variable, value: Value) {
        let old = std::mem::replace(&mut self.current[variable], value);
        self.undo.push((variable, old));
    }
}

enum Visit {
    Enter(Block),
    Undo(usize),
}

/// Calls `visit` on each block, after its dominators. It reads and assigns variables in the order
/// of the block's instructions, and leaves the edges alone.
///
/// Every block must be reachable, and no two branches may share a jump table.
pub(crate) fn rename(
    func: &mut Function,
    flow: &Flow,
    mut variables: Variables,
    mut visit: impl FnMut(&mut Function, Block, &mut Variables),
) {
    let params = std::mem::take(&mut variables.params);
    let mut steps = Vec::from_iter(func.layout.entry_block().map(Visit::Enter));
    while let Some(step) = steps.pop() {
        match step {
            Visit::Enter(block) => {
                steps.push(Visit::Undo(variables.undo.len()));
                steps.extend(flow.domtree.children(block).map(Visit::Enter));
                for &(variable, ty) in &params[block] {
                    variables.set(variable, func.dfg.append_block_param(block, ty));
                }
                visit(func, block, &mut variables);
                for edge in Edge::leaving(func, block) {
                    let wanted = &params[edge.target(func)];
                    if !wanted.is_empty() {
                        let args = wanted.iter().map(|&(variable, _)| variables.get(variable));
                        edge.edit(func, |call, pool| call.extend(args, pool));
                    }
                }
            }
            Visit::Undo(length) => {
                for (variable, old) in variables.undo.drain(length..).rev() {
                    variables.current[variable] = old;
                }
            }
        }
    }
}
