//! Finds the stack slots that can live in registers, where indirect operands reach them.
//!
//! A slot qualifies if it is small, and if its address is only moved about, displaced, compared
//! with its like and used by plain loads and stores. Every access to it is then known, and no
//! program can tell that its address is not one of memory.

use super::Options;
use super::isa::REGISTER_BYTES;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, StackSlot, Value};

/// The slots that are in registers, from the first register on. Each has its lanes side by side.
pub(super) struct RegisterSlots {
    /// Where in the register file the first lane has each.
    starts: SecondaryMap<StackSlot, Option<u32>>,
    /// The slot of each load and store, whether or not it found room.
    accessed: SecondaryMap<Inst, Option<StackSlot>>,
    pub registers: u32,
}

impl RegisterSlots {
    /// Chooses the slots to keep in registers. The answer still holds after `structurize`, whose
    /// placeholders would only confuse the search.
    pub fn choose(func: &Function, options: &Options) -> Self {
        let mut survey = Survey {
            func,
            pointees: pointees(func),
            escaped: EntitySet::new(),
            accessed: SecondaryMap::new(),
        };
        super::inline::insts(func).for_each(|inst| survey.inspect(inst));

        let used = survey.accessed.values().flatten().copied();
        let mut slots: Vec<_> = used.filter(|&s| !survey.escaped.contains(s)).collect();
        let size = |slot| u64::from(func.sized_stack_slots[slot].size);
        slots.sort_unstable_by_key(|&slot| (size(slot), slot));
        slots.dedup();
        let (mut starts, mut end) = (SecondaryMap::new(), 0);
        for slot in slots {
            let next = u64::from(end) + size(slot) * u64::from(options.width.lanes());
            if next <= u64::from(options.slot_registers() * REGISTER_BYTES) {
                starts[slot] = Some(std::mem::replace(&mut end, next as u32));
            }
        }
        Self {
            starts,
            accessed: survey.accessed,
            registers: end.div_ceil(REGISTER_BYTES),
        }
    }

    pub fn start(&self, slot: StackSlot) -> Option<u32> {
        self.starts[slot]
    }

    /// The slot in registers that `inst` loads from or stores to.
    pub fn accessed_by(&self, inst: Inst) -> Option<StackSlot> {
        self.accessed[inst].filter(|&slot| self.starts[slot].is_some())
    }
}

/// Each argument of each edge of `inst`, with its parameter.
fn passed(func: &Function, inst: Inst) -> impl Iterator<Item = (Value, Value)> {
    let dfg = &func.dfg;
    let calls = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    calls.iter().flat_map(|call| {
        let params = dfg.block_params(call.block(&dfg.value_lists));
        let pairs = call.args(&dfg.value_lists).zip(params);
        pairs.filter_map(|(arg, &param)| Some((dfg.resolve_aliases(arg.as_value()?), param)))
    })
}

/// For each value, some slot whose address it is derived from.
fn pointees(func: &Function) -> SecondaryMap<Value, Option<StackSlot>> {
    let (dfg, mut work) = (&func.dfg, Vec::new());
    let mut derived = SecondaryMap::<Value, Vec<Value>>::new();
    for inst in super::inline::insts(func).filter(|_| !func.sized_stack_slots.is_empty()) {
        if let InstructionData::StackAddr { stack_slot, .. } = dfg.insts[inst] {
            work.push((dfg.first_result(inst), stack_slot));
        }
        if let Opcode::Iadd | Opcode::Isub | Opcode::Select = dfg.insts[inst].opcode() {
            for &arg in dfg.inst_args(inst) {
                derived[dfg.resolve_aliases(arg)].push(dfg.first_result(inst));
            }
        }
        passed(func, inst).for_each(|(arg, param)| derived[arg].push(param));
    }
    let mut pointees = SecondaryMap::<_, Option<_>>::new();
    while let Some((value, slot)) = work.pop() {
        pointees[value].get_or_insert(slot);
        work.extend(derived[value].drain(..).map(|next| (next, slot)));
    }
    pointees
}

struct Survey<'a> {
    func: &'a Function,
    pointees: SecondaryMap<Value, Option<StackSlot>>,
    escaped: EntitySet<StackSlot>,
    accessed: SecondaryMap<Inst, Option<StackSlot>>,
}

impl Survey<'_> {
    fn inspect(&mut self, inst: Inst) {
        let dfg = &self.func.dfg;
        let pointee = |&arg: &Value| self.pointees[dfg.resolve_aliases(arg)];
        let args: Vec<_> = dfg.inst_args(inst).iter().map(pointee).collect();
        let data = &dfg.insts[inst];
        let is_plain_access = data.load_store_offset().is_some() && data.memflags().is_some();
        match (data.opcode(), &args[..]) {
            (Opcode::Iadd, [None, _] | [_, None]) | (Opcode::Isub, [_, None]) => {}
            (Opcode::Icmp, [a, b]) | (Opcode::Select, [None, a, b]) if a == b => {}
            (_, &([slot] | [None, slot])) if is_plain_access => self.accessed[inst] = slot,
            _ => self.escaped.extend(args.into_iter().flatten()),
        }
        for (arg, param) in passed(self.func, inst) {
            let ends = [self.pointees[arg], self.pointees[param]];
            if ends[0] != ends[1] {
                self.escaped.extend(ends.into_iter().flatten());
            }
        }
    }
}
