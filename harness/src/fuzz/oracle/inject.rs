//! Faults that the harness adds to the passes' output, to show that the oracle and the reducer work.

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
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
        let is_fuel = func.dfg.insts[inst].memflags().is_some_and(|flags| {
            let region = func.dfg.mem_flags[flags].alias_region();
            region.is_some_and(|r| func.dfg.alias_regions[r].description == "VMStoreContext+0x0")
        });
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
