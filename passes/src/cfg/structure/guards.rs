//! Builds the guards that let a path skip a merge block which is not its target.
//!
//! Every path that falls out of the code before a merge arrives in front of it. If some are bound
//! for later merges, all go through a *guard*: a hub that tests a label for this one merge, and has
//! one edge onward for the rest. That edge stands for all of them at the next merge, so each edge is
//! rerouted once, and the guards are at most as many as the merges.

use crate::cfg::hub::{Carriers, Refusal, Router, block_after};
use crate::ir::flow::Edge;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, BlockArg, Function, InstBuilder, Type, Value};

/// An edge that has left the ifs around it, and has not yet reached its merge.
pub(super) enum Waiting {
    Direct(Edge),
    /// A guard's edge onward, which has no target yet, and the number of edges that it stands for.
    Onward(Edge, Carriers, usize),
}

impl Waiting {
    pub fn weight(&self) -> usize {
        match self {
            Self::Direct(_) => 1,
            Self::Onward(_, _, weight) => *weight,
        }
    }

    /// Leads this to `merge`, which is the target of every edge that it stands for.
    pub fn arrive(
        self,
        func: &mut Function,
        router: &mut Router,
        merge: Block,
    ) -> Result<(), Refusal> {
        let Self::Onward(edge, mut carriers, _) = self else {
            return Ok(());
        };
        let args = unload(func, edge.source, &mut carriers, merge);
        router.redirect(func, edge, merge, args.into_iter().enumerate())
    }

    /// The edge, with the label of its target and the arguments that it carries.
    fn cargo(&self, func: &mut Function, router: &mut Router) -> Cargo {
        match *self {
            Self::Direct(edge) => Cargo {
                edge,
                label: label(func, router, edge.target(func)),
                types: func.dfg.block_param_types(edge.target(func)).collect(),
                args: edge.args(func).collect(),
            },
            Self::Onward(edge, ..) => {
                let params = func.dfg.block_params(edge.source);
                Cargo {
                    edge,
                    label: params[0],
                    types: func.dfg.block_param_types(edge.source).skip(1).collect(),
                    args: params[1..].iter().map(|&param| param.into()).collect(),
                }
            }
        }
    }
}

struct Cargo {
    edge: Edge,
    label: Value,
    types: Vec<Type>,
    args: Vec<BlockArg>,
}

pub(super) struct Guard {
    pub condition: Value,
    pub to_merge: Edge,
    pub onward: Edge,
    pub carriers: Carriers,
}

impl Guard {
    /// Leads all of `waiting` to a new guard of `merge`.
    pub fn build(
        func: &mut Function,
        router: &mut Router,
        waiting: &[Waiting],
        merge: Block,
    ) -> Result<Self, Refusal> {
        let cargoes: Vec<Cargo> = waiting.iter().map(|w| w.cargo(func, router)).collect();
        let block = block_after(func, cargoes[cargoes.len() - 1].edge.source);
        let found = func.dfg.append_block_param(block, I32);
        let mut carriers = Carriers::new(block);
        let positions = cargoes.iter().map(|c| carriers.assign(func, &c.types));
        let positions: Vec<Vec<usize>> = positions.collect();
        for (cargo, positions) in cargoes.into_iter().zip(positions) {
            let args = positions.into_iter().zip(cargo.args);
            router.redirect(
                func,
                cargo.edge,
                block,
                args.chain([(0, cargo.label.into())]),
            )?;
        }

        let wanted = label(func, router, merge);
        let args = unload(func, block, &mut carriers, merge);
        let mut pos = FuncCursor::new(func).at_bottom(block);
        let condition = pos.ins().icmp(IntCC::Equal, found, wanted);
        let inst = pos.ins().brif(condition, merge, &args, block, &[]);
        let [to_merge, onward] = [0, 1].map(|index| Edge {
            source: block,
            inst,
            index,
        });
        Ok(Self {
            condition,
            to_merge,
            onward,
            carriers,
        })
    }
}

fn label(func: &mut Function, router: &mut Router, merge: Block) -> Value {
    router.constants.int(func, I32, merge.index())
}

/// The parameters of `guard` that hold the arguments for `merge`.
fn unload(
    func: &mut Function,
    guard: Block,
    carriers: &mut Carriers,
    merge: Block,
) -> Vec<BlockArg> {
    let types: Vec<Type> = func.dfg.block_param_types(merge).collect();
    let positions = carriers.assign(func, &types);
    let params = func.dfg.block_params(guard);
    positions.iter().map(|&at| params[at].into()).collect()
}
