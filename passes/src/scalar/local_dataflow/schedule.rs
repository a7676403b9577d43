//! Reorders the code between two calls where it needs more registers than there are.
//!
//! The e-graph places each pure instruction just before its first user, depth first. In a hash
//! function that computes one output at a time, and keeps all that the others share. We try two
//! list schedules, by source location and by deadline, and keep the order that spills least.
//! Effects stay in their order.

use crate::analysis::machine::{Machine, PerClass, class_of};
use crate::ir::insts;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The shortest stretch that is reordered. A shorter one cannot need many more registers than there
/// are.
const MIN_LENGTH: usize = 32;
/// The registers that copies and values from outside the stretch are taken to need.
const RESERVED: usize = 2;

/// Reorders the stretches that need too many registers, and returns how many.
pub(super) fn relieve(
    func: &mut Function,
    counts: &SecondaryMap<Value, u32>,
    machine: Machine,
) -> usize {
    let mut all = Vec::new();
    let mut reordered = 0;
    for block in Vec::from_iter(func.layout.blocks()) {
        all.clear();
        all.extend(func.layout.block_insts(block));
        let ends = |&inst: &Inst| {
            let op = insts::opcode(func, inst);
            op.is_call() || op.is_terminator()
        };
        let long = all.split_inclusive(ends).filter(|s| s.len() > MIN_LENGTH);
        for stretch in Vec::from_iter(long) {
            if let Some((&end, body)) = stretch.split_last()
                && let graph = Graph::of(func, body, counts)
                && let Some(order) = graph.better_order(func, machine)
            {
                graph.apply(func, body, &order, end);
                reordered += 1;
            }
        }
    }
    reordered
}

/// An instruction that becomes machine code. What lowering folds into it goes along.
struct Node {
    inst: Inst,
    reads: SmallVec<[usize; 3]>,
    writes: SmallVec<[usize; 1]>,
    /// The nodes that must come later: its users, and the next effect.
    followers: SmallVec<[usize; 3]>,
    leaders: u32,
}

/// A value that needs a register.
#[derive(Default)]
struct Register {
    class: usize,
    writer: Option<usize>,
    readers: SmallVec<[usize; 3]>,
    /// Whether it is still wanted after the stretch.
    outlives: bool,
}

struct Graph {
    nodes: Vec<Node>,
    registers: Vec<Register>,
    folded: FxHashSet<Inst>,
}

impl Graph {
    fn of(func: &Function, body: &[Inst], counts: &SecondaryMap<Value, u32>) -> Self {
        let mut folded = FxHashMap::<Value, Inst>::default();
        let mut local_uses = FxHashMap::<Value, u32>::default();
        let mut addresses = FxHashSet::default();
        for &inst in body {
            let args = func.dfg.inst_args(inst);
            args.iter()
                .for_each(|&arg| *local_uses.entry(arg).or_default() += 1);
            addresses.extend(insts::address_position(func, inst).map(|at| args[at]));
        }
        let mut graph = Self {
            nodes: Vec::new(),
            registers: Vec::new(),
            folded: FxHashSet::default(),
        };
        let mut numbers = FxHashMap::default();
        let mut last_effect = None;
        for &inst in body {
            let (op, results) = (insts::opcode(func, inst), func.dfg.inst_results(inst));
            let is_shallow = || {
                func.dfg.inst_args(inst).iter().all(|arg| {
                    folded.get(arg).is_none_or(|&def| {
                        insts::is_constant(func, def)
                            || insts::opcode(func, def) == Opcode::Ireduce && op != Opcode::Ireduce
                    })
                })
            };
            let folds = insts::is_constant(func, inst)
                || matches!(op, Opcode::Icmp | Opcode::Ireduce)
                || op == Opcode::Iadd && addresses.contains(&results[0]);
            if folds && is_shallow() {
                folded.insert(results[0], inst);
                graph.folded.insert(inst);
                continue;
            }

            let id = graph.nodes.len();
            let mut register = |graph: &mut Self, value: Value| {
                *numbers.entry(value).or_insert_with(|| {
                    graph.registers.push(Register {
                        class: class_of(func.dfg.value_type(value)),
                        outlives: counts[value] > local_uses.get(&value).copied().unwrap_or(0),
                        ..Register::default()
                    });
                    graph.registers.len() - 1
                })
            };
            let mut reads = SmallVec::<[usize; 3]>::new();
            let mut pending = SmallVec::<[Value; 8]>::from_slice(func.dfg.inst_args(inst));
            while let Some(value) = pending.pop() {
                match folded.get(&value) {
                    Some(&def) => pending.extend_from_slice(func.dfg.inst_args(def)),
                    None => reads.push(register(&mut graph, value)),
                }
            }
            reads.sort_unstable();
            reads.dedup();
            let writes: SmallVec<_> = results.iter().map(|&v| register(&mut graph, v)).collect();
            writes
                .iter()
                .for_each(|&r: &usize| graph.registers[r].writer = Some(id));
            reads
                .iter()
                .for_each(|&r| graph.registers[r].readers.push(id));

            let earlier_effect = (!insts::is_pure(func, inst)).then(|| last_effect.replace(id));
            let writers = reads.iter().filter_map(|&r| graph.registers[r].writer);
            let mut leaders = 0;
            for leader in writers.chain(earlier_effect.flatten()) {
                graph.nodes[leader].followers.push(id);
                leaders += 1;
            }
            graph.nodes.push(Node {
                inst,
                reads,
                writes,
                followers: SmallVec::new(),
                leaders,
            });
        }
        graph
    }

    fn better_order(&self, func: &Function, machine: Machine) -> Option<Vec<usize>> {
        let present = self.traffic(&Vec::from_iter(0..self.nodes.len()), machine.registers);
        if present == 0 {
            return None;
        }
        let by_source = self
            .nodes
            .iter()
            .map(|node| i64::from(func.srcloc(node.inst).bits()));
        let orders = [Vec::from_iter(by_source), self.deadlines()].map(|keys| self.list(&keys));
        let costed = orders.map(|order| (self.traffic(&order, machine.registers), order));
        let (traffic, order) = costed.into_iter().min_by_key(|&(traffic, _)| traffic)?;
        (traffic < present - present / 32).then_some(order)
    }

    /// For each node, the latest step at which it does not delay the end. The last step is 0.
    fn deadlines(&self) -> Vec<i64> {
        let mut deadlines = vec![0; self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate().rev() {
            let waits = |&next: &usize| {
                let is_user = node
                    .writes
                    .iter()
                    .any(|r| self.nodes[next].reads.contains(r));
                deadlines[next] - i64::from(is_user)
            };
            deadlines[id] = node.followers.iter().map(waits).min().unwrap_or(0);
        }
        deadlines
    }

    /// A list schedule, which takes the ready node with the least key, but first any that frees as
    /// many registers as it takes.
    fn list(&self, keys: &[i64]) -> Vec<usize> {
        let mut leaders = Vec::from_iter(self.nodes.iter().map(|node| node.leaders));
        let mut readers = Vec::from_iter(self.registers.iter().map(|r| r.readers.len()));
        let mut placed = vec![false; self.nodes.len()];
        let roots = (0..self.nodes.len()).filter(|&id| leaders[id] == 0);
        let mut ready = BinaryHeap::from_iter(roots.map(|id| Reverse((true, keys[id], id))));
        let mut order = Vec::with_capacity(self.nodes.len());
        while let Some(Reverse((_, _, id))) = ready.pop() {
            if std::mem::replace(&mut placed[id], true) {
                continue;
            }
            order.push(id);
            let node = &self.nodes[id];
            let mut woken = SmallVec::<[usize; 8]>::from_slice(&node.followers);
            node.followers.iter().for_each(|&next| leaders[next] -= 1);
            for &register in &node.reads {
                readers[register] -= 1;
                if readers[register] == 1 {
                    woken.extend(
                        self.registers[register]
                            .readers
                            .iter()
                            .copied()
                            .filter(|&r| !placed[r]),
                    );
                }
            }
            for next in woken.into_iter().filter(|&next| leaders[next] == 0) {
                let Node { reads, writes, .. } = &self.nodes[next];
                let freed = reads
                    .iter()
                    .filter(|&&r| readers[r] == 1 && !self.registers[r].outlives);
                let can_wait = freed.count() < writes.len();
                ready.push(Reverse((can_wait, keys[next], next)));
            }
        }
        order
    }

    /// The spills and reloads that `order` needs, if the value that is wanted last makes room.
    fn traffic(&self, order: &[usize], limit: PerClass) -> usize {
        let mut wanted = vec![SmallVec::<[usize; 4]>::new(); self.registers.len()];
        for (step, &id) in order.iter().enumerate().rev() {
            (self.nodes[id].reads.iter()).for_each(|&register| wanted[register].push(step));
        }
        let mut held = [Vec::new(), Vec::new()];
        let mut stored = vec![false; self.registers.len()];
        let mut traffic = 0;
        for node in order.iter().map(|&id| &self.nodes[id]) {
            for (operands, is_read) in [(&node.reads[..], true), (&node.writes[..], false)] {
                for &register in operands {
                    let class = self.registers[register].class;
                    let held = &mut held[class];
                    if held.contains(&register) {
                        continue;
                    }
                    traffic += usize::from(is_read && stored[register]);
                    let next_use = |&at: &usize| wanted[held[at]].last().map_or(usize::MAX, |&s| s);
                    if held.len() >= limit[class] as usize - RESERVED
                        && let Some(victim) = (0..held.len()).max_by_key(next_use)
                    {
                        let victim: usize = held.swap_remove(victim);
                        traffic += usize::from(!std::mem::replace(&mut stored[victim], true));
                    }
                    held.push(register);
                }
                for &register in operands {
                    let Register {
                        class, outlives, ..
                    } = self.registers[register];
                    if is_read {
                        wanted[register].pop();
                    }
                    if wanted[register].is_empty() && !outlives {
                        held[class].retain(|&other| other != register);
                    }
                }
            }
        }
        traffic
    }

    /// Lays the nodes out before `end`, each after what is folded into it.
    fn apply(&self, func: &mut Function, body: &[Inst], order: &[usize], end: Inst) {
        body.iter().for_each(|&inst| func.layout.remove_inst(inst));
        let nodes = order.iter().map(|&id| self.nodes[id].inst);
        let mut stack = Vec::new();
        for root in nodes.chain(body.iter().copied()) {
            stack.push(root);
            while let Some(&inst) = stack.last() {
                let args = func.dfg.inst_args(inst).iter();
                let mut defs = args.filter_map(|&arg| func.dfg.value_def(arg).inst());
                let is_placed = |inst| func.layout.inst_block(inst).is_some();
                match defs.find(|&def| self.folded.contains(&def) && !is_placed(def)) {
                    Some(def) => stack.push(def),
                    None if is_placed(inst) => drop(stack.pop()),
                    None => func.layout.insert_inst(inst, end),
                }
            }
        }
    }
}

/// Moves the only user of a load up to it, since x86-64 fuses the two only if no other effect lies
/// between them. Returns how many.
pub(super) fn pair_loads(func: &mut Function, counts: &SecondaryMap<Value, u32>) -> usize {
    use Opcode::*;
    let mut paired = 0;
    for user in Vec::from_iter(insts::all(func)) {
        let (Iadd | Isub | Imul | Band | Bor | Bxor | Fadd | Fsub | Fmul | Fdiv) =
            insts::opcode(func, user)
        else {
            continue;
        };
        // Lowering fuses nothing below a value that has several users.
        if counts[func.dfg.first_result(user)] != 1 {
            continue;
        }
        let block = func.layout.inst_block(user);
        let args = func.dfg.inst_args(user).iter();
        let defs = args.filter_map(|&arg| func.dfg.value_def(arg).inst());
        let local = defs.filter(|&def| func.layout.inst_block(def) == block);
        if let Some(load) = local.max_by(|&a, &b| func.layout.pp_cmp(a, b))
            && insts::opcode(func, load) == Load
            && counts[func.dfg.first_result(load)] == 1
            && let Some(place) = func.layout.next_inst(load).filter(|&next| next != user)
        {
            insts::move_before(func, user, place);
            paired += 1;
        }
    }
    paired
}
