//! Arranges a loop's updates so that its back edge needs no moves.
//!
//! regalloc2 gives a parameter and its next value one register only if their live ranges do not
//! overlap. The e-graph often makes them: it repeats `i + 1` after the loop, and orders updates as
//! it meets them.

use crate::analysis::frequency::BlockFrequency;
use crate::ir::flow::{Edge, Flow};
use crate::ir::insts::{self, constant};
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, MemFlagsData, Opcode, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How many instructions may lie between a comparison and its branch.
const MAX_UPDATES: usize = 16;

/// Lets counters with the same start and step take the same next value, which makes them duplicate
/// parameters.
pub(super) fn align_twins(func: &mut Function, flow: &Flow, frequency: &BlockFrequency) {
    for lp in frequency.forest.outermost_first() {
        let header = frequency.forest.header(lp);
        let &[entry, latch] = flow.incoming(header) else {
            continue;
        };
        let mut next = Vec::from_iter(latch.args(func));
        let mut seen = FxHashMap::default();
        let params = func.dfg.block_params(header).iter();
        for ((&param, start), next) in params.zip(entry.args(func)).zip(&mut next) {
            if let (Some(start), Some(step)) = (start.as_value(), step(func, param, *next)) {
                let start = constant::signed(func, start).ok_or(start);
                let counter = (func.dfg.value_type(param), start, step);
                *next = *seen.entry(counter).or_insert(*next);
            }
        }
        latch.set_args(func, next);
    }
}

fn step(func: &Function, param: Value, next: BlockArg) -> Option<i64> {
    let (rest, step) = insts::as_sum(func, next.as_value()?)?;
    (rest == param).then_some(step)
}

/// Ends each parameter's range where its next value's begins, if it can. Returns how many it could.
pub(super) fn separate(func: &mut Function, flow: &Flow, frequency: &BlockFrequency) -> usize {
    let mut updates = Vec::new();
    let mut users = FxHashMap::<Value, SmallVec<[Inst; 4]>>::default();
    for lp in frequency.forest.outermost_first() {
        let header = frequency.forest.header(lp);
        let is_latch = |edge: &&Edge| flow.dominates(header, edge.source);
        for latch in flow.incoming(header).iter().filter(is_latch) {
            for (&param, next) in func.dfg.block_params(header).iter().zip(latch.args(func)) {
                if let Some(update) = next.as_value().and_then(|v| func.dfg.value_def(v).inst())
                    && insts::is_pure(func, update)
                    && func.dfg.inst_args(update).contains(&param)
                {
                    updates.push((param, update));
                    users.insert(param, SmallVec::new());
                    users.insert(func.dfg.first_result(update), SmallVec::new());
                }
            }
        }
    }
    if updates.is_empty() {
        return 0;
    }
    for inst in insts::all(func) {
        insts::visit_operands(func, inst, |value| {
            if let Some(users) = users.get_mut(&value)
                && users.last() != Some(&inst)
            {
                users.push(inst);
            }
        });
    }

    let mut separated = 0;
    for (param, update) in updates {
        let next = func.dfg.first_result(update);
        // Taking the lists leaves each value to one update, which keeps the work linear.
        let (Some(old), Some(new)) = (users.remove(&param), users.remove(&next)) else {
            continue;
        };
        let update = Update {
            param,
            inst: update,
            flow,
            frequency,
        };
        separated += usize::from(update.delay(func, &old, &new) | update.rebase(func, &old));
    }
    separated
}

/// The instruction that computes a parameter's next value from it.
struct Update<'a> {
    param: Value,
    inst: Inst,
    flow: &'a Flow,
    frequency: &'a BlockFrequency,
}

impl Update<'_> {
    fn block(&self, func: &Function) -> Block {
        (func.layout.inst_block(self.inst)).expect("an update stays in the layout")
    }

    fn precedes(&self, func: &Function, user: Inst) -> bool {
        user != self.inst && self.flow.domtree.dominates(self.inst, user, &func.layout)
    }

    /// Moves the update down its block, past users of the old value, up to the first of the new.
    fn delay(&self, func: &mut Function, old: &[Inst], new: &[Inst]) -> bool {
        let block = Some(self.block(func));
        let is_here = |&inst: &Inst| func.layout.inst_block(inst) == block;
        let order = |a: &Inst, b: &Inst| func.layout.pp_cmp(*a, *b);
        let end = block.and_then(|block| func.layout.last_inst(block));
        let limit = new.iter().copied().filter(is_here).chain(end).min_by(order);
        let passable = (old.iter().copied().filter(is_here))
            .filter(|user| limit.is_some_and(|limit| order(user, &limit).is_lt()));
        let last = passable.max_by(order).filter(|&u| self.precedes(func, u));
        let place = last.and_then(|last| func.layout.next_inst(last));
        if let Some(place) = place {
            insts::move_before(func, self.inst, place);
        }
        place.is_some()
    }

    /// The one of `users` that compares for the branch after the update, and that branch.
    fn exit_test(&self, func: &Function, users: &[Inst]) -> Option<(Inst, Inst)> {
        let block = self.block(func);
        let branch = func.layout.last_inst(block)?;
        (insts::opcode(func, branch) == Opcode::Brif).then_some(())?;
        let condition = func.dfg.inst_args(branch)[0];
        let test = insts::defined_by(func, condition, Opcode::Icmp)?;
        let mut between = std::iter::successors(func.layout.next_inst(test), |&inst| {
            func.layout.next_inst(inst)
        })
        .take(MAX_UPDATES);
        let is_free = |inst: Inst| !func.dfg.inst_values(inst).any(|value| value == condition);
        let is_near = between.find(|&inst| !is_free(inst)) == Some(branch);
        (is_near && users.contains(&test)).then_some((test, branch))
    }

    /// For a counter, computes from the new value what its later users want of the old.
    fn rebase(&self, func: &mut Function, old: &[Inst]) -> bool {
        let next = func.dfg.first_result(self.inst);
        let Some(step) = step(func, self.param, next.into()) else {
            return false;
        };
        let own_sum = |func: &Function, user: Inst| match func.dfg.inst_results(user) {
            &[result] => insts::as_sum(func, result).map(|(_, term)| term),
            _ => None,
        };
        // Lowering compares at the branch, wherever the comparison stands.
        let test = self.exit_test(func, old);
        if let Some((test, branch)) = test {
            insts::move_before(func, test, branch);
        }
        let later = Vec::from_iter(old.iter().copied().filter(|&u| self.precedes(func, u)));
        let weight = self.frequency.weight(self.block(func));
        let is_cheap = |&user: &Inst| {
            let block = func.layout.inst_block(user);
            own_sum(func, user).is_some()
                || test.is_some_and(|test| test.0 == user)
                || block.is_some_and(|b| self.frequency.weight(b) < weight)
        };
        if later.is_empty() || !later.iter().all(is_cheap) {
            return false;
        }
        let ty = func.dfg.value_type(next);
        for user in later {
            if !func.dfg.inst_values(user).any(|value| value == self.param) {
                continue;
            }
            let term = own_sum(func, user);
            let mut pos = insts::before(func, user);
            // Lowering would fold the two constants, and read the old value after all.
            let hidden = insts::opaque(&mut pos, next);
            let distance = term.unwrap_or(0).wrapping_sub(step);
            let constant = insts::iconst(&mut pos, ty, distance);
            match term {
                Some(_) if distance == 0 => {
                    func.replace(user).bitcast(ty, MemFlagsData::new(), next);
                }
                Some(_) => drop(func.replace(user).iadd(hidden, constant)),
                None => {
                    let again = pos.ins().iadd(hidden, constant);
                    let swap = |value| if value == self.param { again } else { value };
                    func.dfg.map_inst_values(user, swap);
                }
            }
        }
        true
    }
}
