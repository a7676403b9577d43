//! Chooses instructions for structured CLIF.
//!
//! Each value gets a variable, and each constant becomes an immediate. An instruction whose values
//! are all uniform runs once, ignoring the mask; any other runs for the active lanes.

mod builder;
mod float;
mod integer;
mod memory;
mod slots;

use super::isa::{Cond, Kernel, Op, Operand, Param, Predicate, Ty};
use super::program::{Bank, Program};
use super::slots::RegisterSlots;
use super::uniformity::Uniformity;
use super::{CompileError, Options};
use builder::{Builder, Scope};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, StackSlot, Value};
use flyjib_passes::structure::Step;

pub(super) fn run(
    func: &Function,
    steps: &[Step],
    uniformity: &Uniformity,
    register_slots: &RegisterSlots,
    options: &Options,
) -> Result<Program, CompileError> {
    let (scratch_slots, slot_bytes) = slots::lay_out(func, register_slots)?;
    let params = func.signature.params.iter().enumerate();
    let params = params.map(|(index, param)| Param {
        ty: param.value_type,
        uniform: options.uniform.contains(&index),
    });
    let name = func.name.to_string();
    let kernel = Kernel {
        name: name.replace(|c: char| c.is_whitespace() || c == ';', "_"),
        width: options.width,
        registers: options.registers,
        slot_bytes,
        params: params.collect(),
        results: func
            .signature
            .returns
            .iter()
            .map(|r| r.value_type)
            .collect(),
        ..Kernel::empty()
    };
    let mut selector = Selector {
        func,
        uniformity,
        b: Builder::new(kernel, register_slots.registers),
        scratch_slots,
        register_slots,
        slot_starts: SecondaryMap::new(),
        homes: SecondaryMap::new(),
        mailboxes: SecondaryMap::new(),
        flags: Default::default(),
    };
    selector.locate_register_slots();
    steps.iter().try_for_each(|&step| selector.step(step))?;
    Ok(selector.b.program)
}

/// The bits of the constant that `inst` makes, if it makes one.
pub(super) fn constant(func: &Function, inst: Inst) -> Option<u64> {
    match func.dfg.insts[inst] {
        InstructionData::UnaryImm { imm, .. } => Some(imm.bits() as u64),
        InstructionData::UnaryIeee32 { imm, .. } => Some(imm.bits().into()),
        InstructionData::UnaryIeee64 { imm, .. } => Some(imm.bits()),
        _ => None,
    }
}

struct Selector<'a> {
    func: &'a Function,
    uniformity: &'a Uniformity,
    b: Builder,
    scratch_slots: SecondaryMap<StackSlot, u32>,
    register_slots: &'a RegisterSlots,
    /// Where in the register file each lane has such a slot.
    slot_starts: SecondaryMap<StackSlot, Option<Operand>>,
    homes: SecondaryMap<Value, Option<Operand>>,
    /// Where edges leave the argument for a block's parameter, which takes it at the block's start.
    /// A uniform parameter written on the edge would be lost to the lanes that take another way,
    /// so it is its own mailbox only if none of them reads it.
    mailboxes: SecondaryMap<Value, Option<Operand>>,
    /// The comparisons of the current block. Flags are too few to keep them longer.
    flags: std::collections::BTreeMap<Value, Predicate>,
}

impl Selector<'_> {
    fn step(&mut self, step: Step) -> Result<(), CompileError> {
        let func = self.func;
        match step {
            Step::Block(block) => {
                self.enter(block);
                for inst in func.layout.block_insts(block) {
                    if !func.dfg.insts[inst].opcode().is_terminator() {
                        self.inst(inst)?;
                    }
                }
            }
            Step::Transfer(transfer) => {
                let params = func.dfg.block_params(transfer.target(func));
                for (arg, &param) in transfer.args(func).zip(params) {
                    let (mailbox, arg) = (self.mailbox(param), self.home(arg));
                    self.compute(param);
                    self.b.assign(mailbox, arg);
                }
            }
            Step::If(condition) => {
                self.compute(condition);
                let predicate = self.truth(condition);
                self.b.control(Op::If, Some(predicate));
            }
            Step::Else => self.b.control(Op::Else, None),
            Step::EndIf => self.b.control(Op::EndIf, None),
            Step::Loop => self.b.control(Op::Do, None),
            Step::EndLoop => self.b.control(Op::Loop, None),
            Step::Break => self.b.control(Op::Break, None),
            Step::Continue => self.b.control(Op::Continue, None),
            Step::Leave(inst) => self.inst(inst)?,
        }
        Ok(())
    }

    fn enter(&mut self, block: Block) {
        self.flags.clear();
        for (index, &param) in (0..).zip(self.func.dfg.block_params(block)) {
            let home = self.home(param);
            self.compute(param);
            if self.func.layout.entry_block() == Some(block) {
                self.b.emit(Op::Arg, home, &[Operand::imm(index, Ty::Ud)]);
            } else {
                let mailbox = self.mailbox(param);
                if mailbox != home {
                    self.b.assign(home, mailbox);
                }
            }
        }
    }

    /// Makes what follows run as often as `value` needs.
    fn compute(&mut self, value: Value) {
        self.b.scope = Scope::for_uniform(self.uniformity.is_uniform(value));
        self.b.origin = Some(value);
    }

    fn variable(&mut self, value: Value) -> Operand {
        let ty = self.ty(value);
        let bank = match self.uniformity.is_uniform(value) {
            true => Bank::Scalar,
            false => Bank::for_lanes(ty),
        };
        self.b.variable(bank, ty, Some(value))
    }

    fn ty(&self, value: Value) -> Ty {
        Ty::of(self.func.dfg.value_type(value)).expect("types are checked before inlining")
    }

    fn home(&mut self, value: Value) -> Operand {
        let inst = self.func.dfg.value_def(value).inst();
        if let Some(bits) = inst.and_then(|inst| constant(self.func, inst)) {
            return Operand::imm(bits, self.ty(value));
        }
        let home = self.homes[value].unwrap_or_else(|| self.variable(value));
        *self.homes[value].insert(home)
    }

    fn mailbox(&mut self, param: Value) -> Operand {
        if self.uniformity.is_uniform(param) && !self.uniformity.outlasts_an_edge(param) {
            return self.home(param);
        }
        let mailbox = self.mailboxes[param].unwrap_or_else(|| self.variable(param));
        *self.mailboxes[param].insert(mailbox)
    }

    /// Holds where `value` is not zero.
    fn truth(&mut self, value: Value) -> Predicate {
        match (self.flags.get(&value).copied(), self.home(value)) {
            (Some(flag), _) => flag,
            (None, source) if source.is_scalar() => Predicate {
                source,
                negated: false,
            },
            (None, source) => self.b.compare(Cond::NE, source, source.like(0)),
        }
    }

    fn comparison(&mut self, inst: Inst, cond: Cond, a: Operand, b: Operand) {
        let result = self.func.dfg.first_result(inst);
        let dst = self.home(result);
        if self.b.scope == Scope::Thread {
            return self.b.emit(Op::Cmp(cond), dst, &[a, b]);
        }
        let flag = self.b.compare(cond, a, b);
        self.b.select(flag, dst, dst.like(1), dst.like(0));
        self.flags.insert(result, flag);
    }

    fn inst(&mut self, inst: Inst) -> Result<(), CompileError> {
        let func = self.func;
        if constant(func, inst).is_some() {
            return Ok(());
        }
        let (values, results) = (func.dfg.inst_args(inst), func.dfg.inst_results(inst));
        self.b.scope = Scope::for_uniform(self.uniformity.is_scalar(func, inst));
        self.b.origin = results.first().copied();
        self.b.srcloc = func.srcloc(inst);
        let args: Vec<_> = values.iter().map(|&value| self.home(value)).collect();
        let dsts: Vec<_> = results.iter().map(|&value| self.home(value)).collect();

        let data = &func.dfg.insts[inst];
        let trap = data.trap_code().map(Op::Trap);
        match (data.opcode(), &dsts[..], &args[..], trap) {
            (Opcode::Nop | Opcode::SequencePoint | Opcode::Fence, ..) => {}
            // Inlining has left no other call.
            (Opcode::Call, ..) => self.b.control(Op::Barrier, None),
            (Opcode::Return, ..) => {
                self.b.scope = Scope::Lanes;
                for (index, &arg) in (0..).zip(&args) {
                    self.b
                        .effect(Op::Result, &[Operand::imm(index, Ty::Ud), arg]);
                }
                self.b.control(Op::Halt, None);
            }
            (Opcode::Trap, .., Some(trap)) => self.b.control(trap, None),
            (opcode @ (Opcode::Trapz | Opcode::Trapnz), .., Some(trap)) => {
                let truth = self.truth(values[0]);
                let holds = if opcode == Opcode::Trapz {
                    !truth
                } else {
                    truth
                };
                self.b.control(trap, Some(holds));
            }
            (Opcode::Select | Opcode::SelectSpectreGuard, &[dst], &[_, a, b], _) => {
                let truth = self.truth(values[0]);
                self.b.select(truth, dst, a, b);
            }
            (Opcode::Bmask, &[dst], ..) => {
                let truth = self.truth(values[0]);
                self.b.select(truth, dst, dst.like(!0), dst.like(0));
            }
            (Opcode::Bitcast, &[dst], &[a], _) => self.b.assign(dst, a),
            _ => {
                let found = (self.integer(inst, &dsts, &args))
                    .or_else(|| self.float(inst, &dsts, &args))
                    .or_else(|| self.slot_address(inst, &dsts))
                    .or_else(|| self.memory(inst, &dsts, &args));
                let reason = match data.memflags().is_some() || data.opcode() == Opcode::StackAddr {
                    true => "its addresses have 64 bits",
                    false => "it has no such operation",
                };
                found.ok_or_else(|| CompileError::unsupported(func, inst, reason))?;
            }
        }
        Ok(())
    }
}
