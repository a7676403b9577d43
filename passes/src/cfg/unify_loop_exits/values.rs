//! Passes the values of a loop through its hub, to their users after it.
//!
//! An exit that also leaves a unified loop further out passes none of them. The users that are left
//! lie in that loop, so no run gets from such an exit to a user but by the definition again.

use super::Plan;
use super::exits::Unification;
use super::plan::User;
use crate::budget::Budget;
use crate::cfg::hub::Refusal;
use crate::ir::flow::{Edge, Flow, defining_block};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, Type, Value};
use rustc_hash::FxHashMap;

pub(super) struct Values<'a> {
    flow: &'a Flow,
    plan: &'a Plan,
    /// The users of each value that no hub has served yet.
    users: FxHashMap<Value, Vec<User>>,
    /// The position of each block in a preorder of the dominator tree.
    numbers: SecondaryMap<Block, u32>,
}

/// The values that go through one hub.
#[derive(Default)]
pub(super) struct Passing {
    /// What each exit passes, and to which of the hub's parameters.
    args: FxHashMap<(Inst, usize), Vec<(usize, BlockArg)>>,
    names: FxHashMap<Value, Value>,
    users: Vec<Inst>,
}

impl<'a> Values<'a> {
    pub fn new(flow: &'a Flow, plan: &'a Plan) -> Self {
        let mut numbers = SecondaryMap::new();
        let entry = flow.domtree.cfg_rpo().next().copied();
        let mut stack = Vec::from_iter(entry.filter(|_| !plan.users.is_empty()));
        for number in 0.. {
            let Some(block) = stack.pop() else { break };
            numbers[block] = number;
            stack.extend(flow.domtree.children(block));
        }
        Self {
            flow,
            plan,
            users: plan.users.clone(),
            numbers,
        }
    }

    /// Gives `hub` parameters for the values of `lp`, whose exits are not yet led there.
    ///
    /// Values that are each used only behind a different exit block share one. Otherwise a loop with
    /// many exits that each use a value of their own would grow with the square of their number.
    pub fn pass_through(
        &mut self,
        func: &mut Function,
        lp: &Unification,
        hub: Block,
        budget: &Budget,
    ) -> Result<Passing, Refusal> {
        let (flow, forest) = (self.flow, &self.plan.forest);
        let doors = self.doors(func, lp);
        let all_exits: Vec<Edge> = lp.exits.iter().map(|exit| exit.edge).collect();
        let (mut taken, mut shared) = (FxHashMap::default(), FxHashMap::default());
        let mut passing = Passing::default();
        for &value in &lp.values {
            let users = self.users.entry(value).or_default();
            budget.spend(users.len())?;
            let outside = users.extract_if(.., |user| !forest.contains(lp.id, user.1));
            let outside: Vec<User> = outside.collect();
            let Some(&(_, first)) = outside.first() else {
                // Only this loop's own exits passed the value to an outer hub, and this hub carries
                // their arguments.
                continue;
            };
            passing.users.extend(outside.iter().map(|user| user.0));

            let before = doors.partition_point(|&door| self.numbers[door] <= self.numbers[first]);
            let door = doors[..before].last().copied();
            let door = door.filter(|&door| outside.iter().all(|u| flow.dominates(door, u.1)));
            let ty: Type = func.dfg.value_type(value);
            let mut new_param = || {
                func.dfg.append_block_param(hub, ty);
                func.dfg.num_block_params(hub) - 1
            };
            let position = match door {
                Some(door) => {
                    let count = taken.entry((door, ty)).or_insert(0usize);
                    *count += 1;
                    *shared.entry((ty, *count)).or_insert_with(new_param)
                }
                None => new_param(),
            };
            (passing.names).insert(value, func.dfg.block_params(hub)[position]);

            let exits = door.map_or(&all_exits[..], |door| flow.incoming(door));
            budget.spend(exits.len())?;
            let home = defining_block(func, value).expect("the value is in the loop");
            for edge in exits.iter().filter(|e| flow.dominates(home, e.source)) {
                let args = passing.args.entry((edge.inst, edge.index)).or_default();
                args.push((position, value.into()));
                if forest.left_by(home, edge.source).next().is_some() {
                    users.push((edge.inst, edge.source));
                }
            }
        }
        Ok(passing)
    }

    /// The exit blocks of `lp` that nothing else leads to, in the order of their numbers.
    fn doors(&self, func: &Function, lp: &Unification) -> Vec<Block> {
        let mut targets: Vec<Block> = lp.exits.iter().map(|e| e.edge.target(func)).collect();
        targets.sort_unstable_by_key(|&target| (self.numbers[target], target));
        let is_door = |run: &&[Block]| run.len() == self.flow.incoming(run[0]).len();
        let runs = targets.chunk_by(|a, b| a == b);
        runs.filter(is_door).map(|run| run[0]).collect()
    }
}

impl Passing {
    pub fn args(&self, exit: Edge) -> impl Iterator<Item = (usize, BlockArg)> {
        let args = self.args.get(&(exit.inst, exit.index));
        args.into_iter().flatten().copied()
    }

    pub fn rename_users(mut self, func: &mut Function, budget: &Budget) -> Result<(), Refusal> {
        self.users.sort_unstable();
        self.users.dedup();
        for inst in self.users {
            budget.spend(func.dfg.inst_values(inst).count())?;
            let rename = |value| self.names.get(&value).copied().unwrap_or(value);
            func.dfg.map_inst_values(inst, rename);
        }
        Ok(())
    }
}
