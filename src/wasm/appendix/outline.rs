//! Turns a region into a function of its own, and into a call of that.
//!
//! The callee preserves every register and has no parameter. Values pass through a *record* at the
//! bottom of the caller's frame. So the call asks nothing of the caller's register allocation.
//!
//! ```text
//! caller:  store the inputs                 callee:  load the inputs
//!          call callee()                             the region
//!          load the number of the exit               store the exit's number and arguments
//!          load its arguments, and take it           return
//! ```

use super::regions::{Exit, Region};
use crate::wasm::release;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    self, Block, BlockArg, BlockCall, FuncRef, Function, Inst, InstBuilder, InstructionData,
    MemFlags, MemFlagsData, Signature, StackSlot, StackSlotData, StackSlotKind, Value, ValueList,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::packed_option::PackedOption;

/// A region, and where its values lie in the record. The number of the exit comes first.
pub(super) struct Outline {
    region: Region,
    /// The inputs that are not constants.
    inputs: Vec<(Value, i32)>,
    /// For each exit, the place of each argument that the region defines.
    outputs: Vec<Vec<Option<i32>>>,
    pub record_bytes: u32,
}

/// From a frame pointer to the caller's frame, past the saved frame pointer and the return address.
const LINKAGE: i64 = 16;

/// The instruction that gives `value`, if it is a constant.
fn constant(func: &Function, value: Value) -> Option<Inst> {
    use InstructionData::*;
    let inst = func.dfg.value_def(value).inst()?;
    let data = func.dfg.insts[inst];
    let is_constant = matches!(
        data,
        UnaryImm { .. } | UnaryIeee32 { .. } | UnaryIeee64 { .. } | UnaryConst { .. }
    );
    is_constant.then_some(inst)
}

impl Outline {
    pub fn of(func: &Function, region: Region) -> Self {
        let place = |end: &mut u32, value| {
            let size = func.dfg.value_type(value).bytes();
            *end = end.next_multiple_of(size) + size;
            (*end - size).cast_signed()
        };
        let mut end = I32.bytes();
        let passed = (region.inputs.iter()).filter(|&&value| constant(func, value).is_none());
        let inputs = Vec::from_iter(passed.map(|&value| (value, place(&mut end, value))));

        // The outputs follow the inputs, which the callee may therefore load at any time.
        let mut record_bytes = end;
        let places = |exit: &Exit| {
            let mut end = end;
            let args = exit.args.iter();
            let places = args.map(|&(value, is_own)| is_own.then(|| place(&mut end, value)));
            let places = Vec::from_iter(places);
            record_bytes = record_bytes.max(end);
            places
        };
        let outputs = region.exits.iter().map(places).collect();
        Self {
            region,
            inputs,
            outputs,
            record_bytes,
        }
    }

    /// Whether `slot` goes with the region.
    pub fn takes(&self, slot: StackSlot) -> bool {
        self.region.slots.contains(&slot)
    }

    /// The region as a function. Its blocks keep their numbers, for those who read listings.
    pub fn callee(&self, func: &Function) -> Function {
        let signature = Signature::new(CallConv::PreserveAll);
        let mut callee = Function::with_name_signature(func.name.clone(), signature);
        callee.params.ensure_base_srcloc(func.params.base_srcloc());
        let highest = self.region.blocks.iter().max().expect("an entry");
        while callee.dfg.make_block() < *highest {}
        let mut copier = Copier {
            from: func,
            to: callee,
            values: SecondaryMap::new(),
            slots: Vec::new(),
            exits: Vec::new(),
        };
        let record = self.load_inputs(&mut copier);
        for &slot in &self.region.slots {
            let data = func.sized_stack_slots[slot].clone();
            (copier.slots).push((slot, copier.to.create_sized_stack_slot(data)));
        }
        for &block in &self.region.blocks {
            copier.to.layout.append_block(block);
            for &param in func.dfg.block_params(block) {
                let ty = func.dfg.value_type(param);
                copier.values[param] = copier.to.dfg.append_block_param(block, ty).into();
            }
        }
        // Each `return` would restore all the registers.
        let end = copier.to.dfg.make_block();
        for (number, exit) in self.region.exits.iter().enumerate() {
            let block = self.store_outputs(func, &mut copier.to, (record, end), number);
            copier.exits.push((exit, block));
        }
        copier.to.layout.append_block(end);
        FuncCursor::new(&mut copier.to)
            .at_bottom(end)
            .ins()
            .return_(&[]);
        for &block in &self.region.blocks {
            (func.layout.block_insts(block)).for_each(|inst| copier.copy(inst, block));
        }
        copier.to
    }

    /// Writes the callee's entry block, and returns the address of the record.
    fn load_inputs(&self, copier: &mut Copier) -> Value {
        let (func, entry) = (copier.from, copier.to.dfg.make_block());
        copier.to.layout.append_block(entry);
        let inputs = self.region.inputs.iter();
        (inputs.filter_map(|&value| constant(func, value)))
            .for_each(|inst| copier.copy(inst, entry));

        let pos = &mut FuncCursor::new(&mut copier.to).at_bottom(entry);
        let frame = pos.ins().get_frame_pointer(I64);
        let record = pos.ins().iadd_imm_s(frame, LINKAGE);
        let flags = release::constant_load();
        for &(value, offset) in &self.inputs {
            let ty = func.dfg.value_type(value);
            copier.values[value] = pos.ins().load(ty, flags, record, offset).into();
        }
        pos.ins().jump(self.region.blocks[0], &[]);
        record
    }

    /// Writes the block of the callee that goes to its `end` by an exit. It takes the region's own arguments.
    fn store_outputs(
        &self,
        func: &Function,
        callee: &mut Function,
        (record, end): (Value, Block),
        exit: usize,
    ) -> Block {
        let block = callee.dfg.make_block();
        callee.layout.append_block(block);
        let pos = &mut FuncCursor::new(callee).at_bottom(block);
        let args = self.region.exits[exit].args.iter().zip(&self.outputs[exit]);
        for (value, offset) in args.filter_map(|(arg, &place)| Some((arg.0, place?))) {
            let param = (pos.func.dfg).append_block_param(block, func.dfg.value_type(value));
            (pos.ins()).store(MemFlagsData::trusted(), param, record, offset);
        }
        if self.outputs.len() > 1 {
            let number = pos.ins().iconst(I32, exit as i64);
            (pos.ins()).store(MemFlagsData::trusted(), number, record, 0);
        }
        pos.ins().jump(end, &[]);
        block
    }

    /// Puts a call of `callee` in the region's place. `before` writes what comes first.
    pub fn replace(
        &self,
        func: &mut Function,
        callee: FuncRef,
        before: impl FnOnce(&mut FuncCursor),
    ) {
        let entry = self.region.blocks[0];
        let first = func.layout.first_inst(entry).expect("a terminator");
        let srcloc = func.srcloc(first);
        for &block in &self.region.blocks {
            while let Some(inst) = func.layout.first_inst(block) {
                func.layout.remove_inst(inst);
            }
            if block != entry {
                func.layout.remove_block(block);
            }
        }
        for &slot in &self.region.slots {
            func.sized_stack_slots[slot] = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 0);
        }

        let pos = &mut FuncCursor::new(func).with_srcloc(srcloc).at_bottom(entry);
        before(pos);
        let record = pos.ins().get_stack_pointer(I64);
        for &(value, offset) in &self.inputs {
            (pos.ins()).store(MemFlagsData::trusted(), value, record, offset);
        }
        pos.ins().call(callee, &[]);
        self.take_exit(pos, record);
    }

    fn take_exit(&self, pos: &mut FuncCursor, record: Value) {
        let load = |pos: &mut FuncCursor, ty, offset| {
            pos.ins().load(ty, MemFlagsData::trusted(), record, offset)
        };
        let taken = load(pos, I32, 0);
        // The tests' failures are found first, and are the rarest.
        for (number, exit) in self.region.exits.iter().enumerate().rev() {
            let mut next = None;
            if number > 0 {
                let [this, other] = [(); 2].map(|()| pos.func.dfg.make_block());
                let is_other = pos.ins().icmp_imm_u(IntCC::NotEqual, taken, number as i64);
                pos.ins().brif(is_other, other, &[], this, &[]);
                for block in [other, this] {
                    (pos.func.layout).insert_block_after(block, self.region.blocks[0]);
                    pos.func.layout.set_cold(block);
                }
                pos.goto_bottom(this);
                next = Some(other);
            }
            let args = exit.args.iter().zip(&self.outputs[number]);
            let args = args.map(|(&(value, _), place)| {
                let ty = pos.func.dfg.value_type(value);
                BlockArg::from(place.map_or(value, |offset| load(pos, ty, offset)))
            });
            let args = Vec::from_iter(args);
            // Cranelift reports a trap that a branch leads straight to at the branch.
            pos.set_srcloc(pos.func.srcloc(exit.branch));
            pos.ins().jump(exit.target, &args);
            next.inspect(|&next| pos.goto_bottom(next));
        }
    }
}

/// Copies instructions from one function to another, definitions first.
struct Copier<'a> {
    from: &'a Function,
    to: Function,
    values: SecondaryMap<Value, PackedOption<Value>>,
    slots: Vec<(StackSlot, StackSlot)>,
    /// Each exit, and the block that returns by it.
    exits: Vec<(&'a Exit, Block)>,
}

impl Copier<'_> {
    fn copy(&mut self, old: Inst, block: Block) {
        let from = self.from;
        let data = from.dfg.insts[old].map(&mut *self);
        let new = self.to.dfg.make_inst(data);
        (self.to.dfg).make_inst_results(new, from.dfg.ctrl_typevar(old));
        self.to.layout.append_inst(new, block);
        self.to.srclocs[new] = from.srclocs[old];
        let results = from.dfg.inst_results(old).iter();
        for (&old, &new) in results.zip(self.to.dfg.inst_results(new)) {
            self.values[old] = new.into();
        }
    }
}

impl InstructionMapper for Copier<'_> {
    fn map_value(&mut self, value: Value) -> Value {
        self.values[self.from.dfg.resolve_aliases(value)].expect("a definition before its use")
    }

    fn map_block_call(&mut self, call: BlockCall) -> BlockCall {
        let dfg = &self.from.dfg;
        let target = call.block(&dfg.value_lists);
        let args = call.args(&dfg.value_lists).filter_map(|arg| arg.as_value());
        let args = Vec::from_iter(args.map(|value| dfg.resolve_aliases(value)));
        let mut exits = self.exits.iter();
        let (target, args) = match exits.find(|own| own.0.is(target, args.iter().copied())) {
            Some((exit, block)) => {
                let own = exit.args.iter().filter(|arg| arg.1);
                (*block, own.map(|arg| arg.0).collect())
            }
            None => (target, args),
        };
        let args = Vec::from_iter(args.into_iter().map(|value| self.map_value(value).into()));
        self.to.dfg.block_call(target, &args)
    }

    fn map_stack_slot(&mut self, slot: StackSlot) -> StackSlot {
        let pair = self.slots.iter().find(|pair| pair.0 == slot);
        pair.expect("a slot of the region").1
    }

    fn map_constant(&mut self, constant: ir::Constant) -> ir::Constant {
        let data = self.from.dfg.constants.get(constant);
        self.to.dfg.constants.insert(data.clone())
    }

    fn map_immediate(&mut self, immediate: ir::Immediate) -> ir::Immediate {
        let data = &self.from.dfg.immediates[immediate];
        self.to.dfg.immediates.push(data.clone())
    }

    fn map_mem_flags(&mut self, flags: MemFlags) -> MemFlags {
        let (from, to) = (&self.from.dfg, &mut self.to.dfg);
        let data = from.mem_flags[flags];
        let region = data.alias_region();
        let region = region.map(|own| to.alias_regions.insert(from.alias_regions[own].clone()));
        let flags = to.mem_flags.insert(data.with_alias_region(region));
        flags.expect("fewer flags than the caller has")
    }

    // A region holds no instruction that has any of these.

    fn map_value_list(&mut self, _: ValueList) -> ValueList {
        unreachable!()
    }

    fn map_global_value(&mut self, _: ir::GlobalValue) -> ir::GlobalValue {
        unreachable!()
    }

    fn map_jump_table(&mut self, _: ir::JumpTable) -> ir::JumpTable {
        unreachable!()
    }

    fn map_exception_table(&mut self, _: ir::ExceptionTable) -> ir::ExceptionTable {
        unreachable!()
    }

    fn map_block(&mut self, _: Block) -> Block {
        unreachable!()
    }

    fn map_func_ref(&mut self, _: FuncRef) -> FuncRef {
        unreachable!()
    }

    fn map_sig_ref(&mut self, _: ir::SigRef) -> ir::SigRef {
        unreachable!()
    }

    fn map_dynamic_stack_slot(&mut self, _: ir::DynamicStackSlot) -> ir::DynamicStackSlot {
        unreachable!()
    }
}
