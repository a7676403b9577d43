//! Gathers edges with several targets into one block, which sends each on to its own.
//!
//! ```text
//! brif v0, block1(v1), block2        brif v0, block3(1, v1), block3(0, 0)
//!                                block3(v2: i8, v3: i64):
//!                                    brif v2, block1(v3), block2
//! ```
//!
//! Each edge says where it was going: with a flag for each target but the last, or, where that
//! would take too many, with an index for a `br_table`. Its arguments ride in [`Carriers`]. No code
//! is copied and no old block gains a parameter, so any kind of edge will do.
//!
//! A hub adds paths that are never taken. Its caller must see that definitions still dominate
//! their uses.

mod call;
mod carriers;
mod constants;
mod pass;
mod refusal;

pub(crate) use call::{Call, fixed_args};
pub(crate) use carriers::Carriers;
pub(crate) use constants::Constants;
pub(crate) use pass::{Rerouting, reroute, run};
pub(crate) use refusal::Refusal;

use crate::budget::Budget;
use crate::ir::flow::Edge;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I8, I32};
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Function, InstBuilder, JumpTableData, Type,
};
use rustc_hash::FxHashMap;

/// A step is about one block visited or one argument written. These are enough for a nest a
/// thousand deep with a way out from every level, and they bound the memory of the arguments.
const BASE_STEPS: usize = 1 << 22;
const STEPS_PER_INST: usize = 64;

/// Builds the hubs of one function. After an error that function is fit only to be dropped.
pub(crate) struct Router {
    pub constants: Constants,
    pub budget: Budget,
    flag_limit: usize,
}

/// The calls that have one target.
struct Route {
    target: Block,
    /// Their positions among all.
    calls: Vec<usize>,
    /// For each parameter of the target, how it gets its argument.
    args: Vec<Passage>,
}

#[derive(Clone, Copy)]
enum Passage {
    /// All edges pass this value of the entry block, so the hub can pass it for them. This keeps an
    /// outer hub's flags from piling up in the hubs within.
    Fixed(BlockArg),
    /// In the hub's parameter at this position.
    Carried(usize),
}

impl Router {
    /// Hubs with at most `flag_limit` targets will use flags.
    pub fn new(func: &Function, budget: &Budget, flag_limit: u32) -> Self {
        let steps = STEPS_PER_INST.saturating_mul(func.dfg.num_insts());
        Self {
            constants: Constants::default(),
            budget: budget.share(steps.saturating_add(BASE_STEPS)),
            flag_limit: flag_limit as usize,
        }
    }

    /// Leads `edges`, which have several targets, through a new hub.
    pub fn hub(&mut self, func: &mut Function, edges: &[Edge]) -> Result<(), Refusal> {
        let mut calls: Vec<Call> = edges.iter().map(|&edge| Call::of(func, edge)).collect();
        self.gather(func, &mut calls)?;
        for (call, &edge) in calls.iter().zip(edges) {
            call.write(func, edge);
        }
        Ok(())
    }

    /// Builds a hub for `calls`, which have several targets, and leads them to its first block.
    pub fn gather(&mut self, func: &mut Function, calls: &mut [Call]) -> Result<Block, Refusal> {
        let mut routes = routes(calls);
        let hub = block_after(func, calls[calls.len() - 1].source);
        let is_cold = |block| func.layout.is_cold(block);
        if calls.iter().all(|call| is_cold(call.source))
            || routes.iter().all(|route| is_cold(route.target))
        {
            func.layout.set_cold(hub);
        }

        let uses_flags = routes.len() <= self.flag_limit;
        let last = routes.len() - 1;
        let (ty, count) = if uses_flags { (I8, last) } else { (I32, 1) };
        for _ in 0..count {
            func.dfg.append_block_param(hub, ty);
        }
        let mut carriers = Carriers::new(hub);
        for route in &mut routes {
            route.args = passages(func, route, calls, &mut carriers);
        }

        for (index, route) in routes.iter().enumerate() {
            let choice = match (uses_flags, index < last) {
                (true, true) => Some((index, self.constants.int(func, I8, 1))),
                (true, false) => None,
                (false, _) => Some((0, self.constants.int(func, I32, index))),
            };
            for &position in &route.calls {
                let call = &mut calls[position];
                call.target = hub;
                let args = route.args.iter().zip(std::mem::take(&mut call.args));
                let carried = args.filter_map(|(passage, arg)| match *passage {
                    Passage::Carried(position) => Some((position, arg)),
                    Passage::Fixed(_) => None,
                });
                let choice = choice.map(|(position, value)| (position, value.into()));
                self.complete(func, call, carried.chain(choice))?;
            }
        }

        if uses_flags {
            test_flags(func, hub, &routes);
        } else {
            look_up_index(func, hub, &routes);
        }
        Ok(hub)
    }

    /// Leads `edge` to `block`, with `args` at the given positions and zeros at the others.
    pub fn redirect(
        &mut self,
        func: &mut Function,
        edge: Edge,
        block: Block,
        args: impl IntoIterator<Item = (usize, BlockArg)>,
    ) -> Result<(), Refusal> {
        let mut call = Call {
            source: edge.source,
            target: block,
            args: Vec::new(),
        };
        self.complete(func, &mut call, args)?;
        call.write(func, edge);
        Ok(())
    }

    /// Gives `call` the arguments that it lacks: `args` at the given positions, and zeros.
    pub fn complete(
        &mut self,
        func: &mut Function,
        call: &mut Call,
        args: impl IntoIterator<Item = (usize, BlockArg)>,
    ) -> Result<(), Refusal> {
        let known = call.args.len();
        let mut more = vec![None; func.dfg.num_block_params(call.target) - known];
        self.budget.spend(more.len())?;
        for (position, arg) in args {
            more[position - known] = Some(arg);
        }
        for (position, arg) in (known..).zip(more) {
            let ty = func
                .dfg
                .value_type(func.dfg.block_params(call.target)[position]);
            let arg = arg.unwrap_or_else(|| self.constants.zero(func, ty).into());
            call.args.push(arg);
        }
        Ok(())
    }
}

/// A new block, placed after `previous`.
pub(crate) fn block_after(func: &mut Function, previous: Block) -> Block {
    let block = func.dfg.make_block();
    func.layout.insert_block_after(block, previous);
    block
}

/// A new block that goes on with the work of `previous`, and is as cold.
pub(crate) fn continuation(func: &mut Function, previous: Block) -> Block {
    let block = block_after(func, previous);
    if func.layout.is_cold(previous) {
        func.layout.set_cold(block);
    }
    block
}

fn routes(calls: &[Call]) -> Vec<Route> {
    let mut routes = Vec::new();
    let mut positions = FxHashMap::default();
    for (index, &Call { target, .. }) in calls.iter().enumerate() {
        let position = *positions.entry(target).or_insert_with(|| {
            routes.push(Route {
                target,
                calls: Vec::new(),
                args: Vec::new(),
            });
            routes.len() - 1
        });
        routes[position].calls.push(index);
    }
    routes
}

fn passages(
    func: &mut Function,
    route: &Route,
    calls: &[Call],
    carriers: &mut Carriers,
) -> Vec<Passage> {
    let fixed = fixed_args(func, route.calls.iter().map(|&at| &calls[at].args[..]));
    let types = func.dfg.block_param_types(route.target).zip(&fixed);
    let types: Vec<Type> = types
        .filter_map(|(ty, fixed)| fixed.is_none().then_some(ty))
        .collect();
    let mut carried = carriers.assign(func, &types).into_iter();
    let passage = |fixed: Option<BlockArg>| match fixed {
        Some(value) => Some(Passage::Fixed(value)),
        None => carried.next().map(Passage::Carried),
    };
    fixed.into_iter().filter_map(passage).collect()
}

impl Route {
    /// What `hub` passes to the target.
    fn args_from(&self, func: &Function, hub: Block) -> Vec<BlockArg> {
        let args = self.args.iter().map(|passage| match *passage {
            Passage::Fixed(arg) => arg,
            Passage::Carried(position) => func.dfg.block_params(hub)[position].into(),
        });
        args.collect()
    }
}

fn test_flags(func: &mut Function, hub: Block, routes: &[Route]) {
    let mut block = hub;
    for (index, route) in routes[..routes.len() - 1].iter().enumerate() {
        let (other, other_args) = match &routes[index + 1..] {
            [last] => (last.target, last.args_from(func, hub)),
            _ => (continuation(func, block), Vec::new()),
        };
        let (flag, args) = (
            func.dfg.block_params(hub)[index],
            route.args_from(func, hub),
        );
        let mut pos = FuncCursor::new(func).at_bottom(block);
        pos.ins()
            .brif(flag, route.target, &args, other, &other_args);
        block = other;
    }
}

fn look_up_index(func: &mut Function, hub: Block, routes: &[Route]) {
    let call = |route: &Route| {
        let args = route.args_from(func, hub);
        BlockCall::new(route.target, args, &mut func.dfg.value_lists)
    };
    let calls: Vec<BlockCall> = routes.iter().map(call).collect();
    let last = calls.len() - 1;
    let table = func.create_jump_table(JumpTableData::new(calls[last], &calls[..last]));
    let index = func.dfg.block_params(hub)[0];
    let mut pos = FuncCursor::new(func).at_bottom(hub);
    pos.ins().br_table(index, table);
}
