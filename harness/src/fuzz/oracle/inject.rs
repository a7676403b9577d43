//! Faults that the harness adds to the passes' output, to show that the oracle and the reducer work.

use super::ticks::{EPOCH_REGION, FUEL_REGION, has_region};
use anyhow::{Result, anyhow};
use clap::ValueEnum;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, SourceLoc, TrapCode,
};
use flyjib::{CallSite, Callee, Options, Outcome, Report};
use std::fmt;
use std::str::FromStr;

/// A fault that appears whenever a certain pass runs: `FAULT@PASS`.
#[derive(Clone, Debug)]
pub struct Injection {
    fault: Fault,
    pass: String,
}

#[derive(ValueEnum, Clone, Copy, Debug)]
enum Fault {
    /// `smin` and signed comparisons are unsigned.
    WrongSign,
    /// Stores of bytes are dropped.
    LostStore,
    /// Calls that have no result are dropped.
    LostCall,
    /// References are not released, and values in memory not dropped.
    Leak,
    /// Each release or drop runs twice.
    DoubleFree,
    /// A release or drop comes before the use that it followed.
    EarlyFree,
    /// Fuel is not written back.
    LostFuel,
    /// A poll lets fuel reach zero.
    LatePoll,
    /// A load of the guest's may be moved, and so misses what the host writes at a poll.
    StaleLoad,
    /// A store of the guest's also sets the next word, as if the next iteration had begun.
    EarlyStore,
    /// An epoch poll is repeated for as long as the deadline is due.
    StuckPoll,
    /// Explicit traps have another code.
    WrongTrap,
    /// Explicit traps lose their source location.
    MovedTrap,
    /// A load that extends also reads the next byte.
    OverRead,
    /// A load of a vector writes it back.
    WriteBack,
    /// The function writes to an address near null.
    Crash,
    /// The function does not return.
    Hang,
    /// The function has a block with no end.
    InvalidCode,
    /// The pass charges a tenth of a second for each return, however small the function.
    Waste,
}

impl Injection {
    pub(super) fn apply(&self, func: &mut Function, report: &Report) {
        let mut runs = report.runs().iter();
        if !runs.any(|run| run.pass == self.pass && run.outcome != Outcome::Skipped) {
            return;
        }
        let blocks = func.layout.blocks();
        let insts: Vec<_> = blocks.flat_map(|b| func.layout.block_insts(b)).collect();
        for inst in insts {
            self.fault.plant(func, inst);
        }
    }
}

impl Fault {
    fn plant(self, func: &mut Function, inst: Inst) {
        use InstructionData as Data;
        let opcode = func.dfg.insts[inst].opcode();
        let is_fuel = has_region(func, inst, FUEL_REGION);
        let is_guests = func.dfg.insts[inst].memflags_trap_code(&func.dfg).is_some();
        let has_results = func.dfg.has_results(inst);
        let frees = is_call_of(func, inst, &["rc_release", "mem_drop"]);
        let mut pos = FuncCursor::new(func).at_inst(inst);
        match (self, &mut pos.func.dfg.insts[inst]) {
            (Self::WrongSign, Data::IntCompare { cond, .. }) => *cond = cond.unsigned(),
            (
                Self::WrongSign,
                Data::Binary {
                    opcode: opcode @ Opcode::Smin,
                    ..
                },
            ) => *opcode = Opcode::Umin,
            (Self::LostStore, _) if opcode == Opcode::Istore8 => _ = pos.remove_inst(),
            (Self::LostCall, _) if opcode.is_call() && !opcode.is_terminator() && !has_results => {
                pos.remove_inst();
            }
            (Self::Leak, _) if frees => _ = pos.remove_inst(),
            (Self::DoubleFree, _) if frees => {
                let again = pos.func.dfg.clone_inst(inst);
                pos.insert_inst(again);
            }
            (Self::EarlyFree, _) if frees => {
                let is_use = |&before: &Inst| {
                    is_call_of(pos.func, before, &["rc_use", "mem_read"])
                        && pos.func.dfg.inst_args(before) == pos.func.dfg.inst_args(inst)
                };
                if let Some(user) = pos.func.layout.prev_inst(inst).filter(is_use) {
                    pos.func.layout.remove_inst(inst);
                    pos.func.layout.insert_inst(inst, user);
                }
            }
            (Self::LostFuel, Data::Store { .. }) if is_fuel => _ = pos.remove_inst(),
            (
                Self::LatePoll,
                Data::IntCompare {
                    cond: cond @ IntCC::SignedGreaterThanOrEqual,
                    ..
                },
            ) => *cond = IntCC::SignedGreaterThan,
            (Self::StaleLoad, &mut Data::Load { arg, offset, .. }) if is_guests => {
                let flags = MemFlagsData::new()
                    .with_notrap()
                    .with_readonly()
                    .with_can_move();
                let ty = pos.func.dfg.ctrl_typevar(inst);
                if opcode == Opcode::Load {
                    pos.func.replace(inst).load(ty, flags, arg, offset);
                }
            }
            (
                Self::EarlyStore,
                &mut Data::Store {
                    args,
                    flags,
                    offset,
                    ..
                },
            ) if is_guests => {
                let flags = pos.func.dfg.mem_flags[flags];
                pos.ins()
                    .store(flags, args[0], args[1], i32::from(offset).wrapping_add(4));
            }
            (Self::StuckPoll, Data::Load { .. }) => repeat_poll(pos.func, inst),
            (Self::WrongTrap, Data::Trap { code, .. } | Data::CondTrap { code, .. }) => {
                *code = TrapCode::INTEGER_OVERFLOW;
            }
            (Self::MovedTrap, Data::Trap { .. } | Data::CondTrap { .. }) => {
                pos.func.set_srcloc(inst, SourceLoc::default());
            }
            (Self::OverRead, &mut Data::Load { arg, offset, .. })
                if matches!(opcode, Opcode::Uload8 | Opcode::Sload8) =>
            {
                pos.ins().load(
                    I8,
                    MemFlagsData::new(),
                    arg,
                    i32::from(offset).wrapping_add(1),
                );
            }
            (
                Self::WriteBack,
                &mut Data::Load {
                    arg, flags, offset, ..
                },
            ) if opcode == Opcode::Load => {
                let (loaded, flags) = (
                    pos.func.dfg.first_result(inst),
                    pos.func.dfg.mem_flags[flags],
                );
                if pos.func.dfg.value_type(loaded).is_vector() {
                    pos.after_inst(inst).ins().store(flags, loaded, arg, offset);
                }
            }
            (Self::Crash, _) if opcode == Opcode::Return => {
                let address = pos.ins().iconst(I64, 64);
                pos.ins()
                    .store(MemFlagsData::trusted(), address, address, 0);
            }
            (Self::Hang, _) if opcode == Opcode::Return => {
                let spin = pos.func.dfg.make_block();
                pos.func.replace(inst).jump(spin, &[]);
                pos.func.layout.append_block(spin);
                pos.at_bottom(spin).ins().jump(spin, &[]);
            }
            (Self::InvalidCode, _) if opcode == Opcode::Return => _ = pos.remove_inst(),
            (Self::Waste, _) if opcode == Opcode::Return => super::probe::note_work(10_000_000),
            _ => {}
        }
    }
}

/// If `load` reads the epoch, has the call of its poll go on until the new deadline is not due.
fn repeat_poll(func: &mut Function, load: Inst) {
    let first_target = |block| func.block_successors(block).next();
    let slow_path = std::iter::successors(func.layout.inst_block(load), |&b| first_target(b));
    let mut insts = (slow_path.skip(1).take(2)).flat_map(|block| func.layout.block_insts(block));
    let call = insts.find(|&inst| func.dfg.insts[inst].opcode() == Opcode::Call);
    let Some(call) = call.filter(|_| has_region(func, load, EPOCH_REGION)) else {
        return;
    };
    let (epoch, deadline) = (func.dfg.first_result(load), func.dfg.first_result(call));
    let block = func.layout.inst_block(call).expect("it was found in one");
    let jump = func.layout.last_inst(block).expect("it holds the call");
    let rest = func.dfg.make_block();
    func.layout.split_block(rest, jump);
    let mut pos = FuncCursor::new(func).at_bottom(block);
    let is_due = (pos.ins()).icmp(IntCC::UnsignedGreaterThanOrEqual, epoch, deadline);
    pos.ins().brif(is_due, block, &[], rest, &[]);
}

fn is_call_of(func: &Function, inst: Inst, names: &[&str]) -> bool {
    let callee = CallSite::of(func, inst).and_then(|site| site.callee);
    matches!(callee, Some(Callee::Named(name)) if names.contains(&&*name))
}

impl fmt::Display for Injection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let fault = self.fault.to_possible_value().ok_or(fmt::Error)?;
        write!(f, "{}@{}", fault.get_name(), self.pass)
    }
}

impl FromStr for Injection {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.split_once('@');
        let parts =
            parts.and_then(|(fault, pass)| Some((Fault::from_str(fault, false).ok()?, pass)));
        let (fault, pass) = parts.ok_or_else(|| {
            let faults = Fault::value_variants()
                .iter()
                .filter_map(Fault::to_possible_value);
            let names: Vec<_> = faults.map(|fault| fault.get_name().to_owned()).collect();
            anyhow!("expected FAULT@PASS; the faults are: {}", names.join(", "))
        })?;
        let _known = Options::default().only([pass])?;
        Ok(Self {
            fault,
            pass: pass.to_owned(),
        })
    }
}
