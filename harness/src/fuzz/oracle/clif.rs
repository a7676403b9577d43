//! Compiles CLIF for this machine, and watches it run on a buffer between inaccessible pages.

use super::stores::{self, Memory, Watch};
use super::trace::{self, Action, Event, Location, MAX_EVENTS, Operation, Trace};
use super::{Build, contain, counted, frame, probe};
use crate::fuzz::case::Input;
use crate::fuzz::image::{self, Image};
use crate::fuzz::settings::Settings;
use crate::isolate::Crash;
use crate::native::{Call, Program};
use crate::stages::Stages;
use anyhow::{Result, anyhow, ensure};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, SourceLoc, TrapCode, Type};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use flyjib::{Facts, Host};
use std::cell::RefCell;

thread_local! {
    /// The run that is under way.
    static RUN: RefCell<(Image, Trace)> = RefCell::default();
}

pub struct ClifBuild {
    program: Program,
    /// By source location.
    operations: Vec<Operation>,
    /// Whether the host has promised that no access faults.
    accesses_never_trap: bool,
}

pub fn compile(text: &str, settings: &Settings, watch: Watch) -> Result<ClifBuild> {
    let mut functions = flyjib::cli::parse_clif(text)?;
    ensure!(!functions.is_empty(), "there is no function");
    let operations = number_instructions(&mut functions);
    let facts = Facts::parse(text)?;
    let options = settings.passes.options()?;
    let is_stock = options.is_none();
    let options = options.map(|options| options.verify_each(true));
    let mut stages = Stages::new(options, isa(settings)?);
    let isa = stages.lowering_isa()?;
    let together = settings
        .module
        .then(|| stages.together(&mut functions, &facts));
    let mut reports = together.transpose()?.into_iter().flatten();
    let mut optimize = |func: &mut Function, isa: &dyn TargetIsa| {
        let mut report = reports
            .next()
            .map_or_else(|| stages.early(func, &facts), Ok)?;
        probe::instrument(func, &report, settings.inject.as_ref());
        if watch == Watch::Stores {
            stores::instrument(func);
        }
        // This is how the reducer asks whether a program is still well defined.
        if settings.passes.opt_bisect_limit == Some(0) {
            frame::scramble(func);
        }
        let verdict = match is_stock || settings.inject.is_some() {
            true => cranelift_codegen::verify_function(func, isa),
            false => Ok(()),
        };
        if verdict.is_ok() {
            stages.late(func, &facts, &mut report)?;
        }
        probe::note_report(&func.name.to_string(), &report);
        verdict?;
        frame::expand_big_endian(func);
        Ok(())
    };
    let mut symbols = counted::symbols();
    symbols.push(("observe", observe as *const u8));
    Ok(ClifBuild {
        program: Program::compile(isa, &functions, &symbols, &mut optimize)?,
        operations,
        accesses_never_trap: facts.accesses_never_trap(),
    })
}

fn isa(settings: &Settings) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    flags.set(
        "opt_level",
        if settings.no_egraph { "none" } else { "speed" },
    )?;
    flags.set(
        "enable_nan_canonicalization",
        &settings.canonical_nans.to_string(),
    )?;
    // Checking once is enough. Cranelift would check after each of its own steps.
    flags.set("enable_verifier", "false")?;
    flags.set("regalloc_checker", &settings.check_regalloc.to_string())?;
    // A throw follows the frame pointers.
    flags.enable("preserve_frame_pointers")?;
    let mut isa = cranelift_native::builder().map_err(|message| anyhow!(message))?;
    for feature in settings.cpu.missing_features() {
        isa.set(&feature, "false")?;
    }
    Ok(isa.finish(settings::Flags::new(flags))?)
}

/// Gives each instruction its position in the file as its source location.
pub(super) fn number_instructions(functions: &mut [Function]) -> Vec<Operation> {
    let mut operations = Vec::new();
    for func in functions {
        let blocks = func.layout.blocks();
        let insts: Vec<_> = blocks.flat_map(|b| func.layout.block_insts(b)).collect();
        for inst in insts {
            func.set_srcloc(inst, SourceLoc::new(operations.len() as u32));
            operations.push(match func.dfg.insts[inst].opcode() {
                opcode if opcode.can_store() || opcode.is_call() => Operation::Other,
                opcode if opcode.can_load() => Operation::Load,
                _ => Operation::Computation,
            });
        }
    }
    operations
}

impl Build for ClifBuild {
    fn run(&mut self, input: &Input) -> Result<Trace> {
        let arena = contain::arena()?;
        // SAFETY: both are that long, and nothing else uses the arena now.
        unsafe { arena.copy_from(input.image.bytes().as_ptr(), image::SIZE) };
        RUN.set((input.image, Trace::new()));
        stores::begin(vec![Memory {
            addresses: arena.addr()..arena.addr() + image::SIZE,
            is_private: false,
        }]);

        let functions = &self.program.map().functions;
        let function = input.function % functions.len();
        let parameters = functions[function].signature.params.iter();
        let pairs = parameters.zip(input.bits(arena.expose_provenance() as u64));
        let args: Vec<_> = pairs
            .map(|(param, bits)| argument(param.value_type, bits))
            .collect();
        let call = Call {
            function,
            args: &args,
        };
        let mut results = Ok(Vec::new());
        // SAFETY: the code can harm only this worker, whose death is a finding. A fault leaks the
        // buffer for the arguments, and no more.
        let fault = unsafe { contain::call(&mut || results = self.program.call(call)) }?;
        if let Some(digest) = counted::finish(fault.is_none())? {
            let summary = format!("the counting runtime, whose uses and probes sum to {digest:#x}");
            record(Action::Call(summary));
        }
        record(match fault {
            Some(fault) => self.explain(&fault),
            None => returned(&results?),
        });
        Ok(RUN.take().1)
    }
}

pub(super) fn argument(ty: Type, bits: u64) -> DataValue {
    DataValue::read_from_slice_le(&u128::from(bits).to_le_bytes(), ty)
}

pub(super) fn returned(results: &[DataValue]) -> Action {
    let results: Vec<_> = results.iter().map(DataValue::to_string).collect();
    Action::Return(format!("({})", results.join(", ")))
}

/// `operations` are as [`number_instructions`] gave them.
pub(super) fn trapped(code: TrapCode, srcloc: SourceLoc, operations: &[Operation]) -> Action {
    let offset = srcloc.bits() as usize;
    let location = operations
        .get(offset)
        .map(|&operation| Location { offset, operation });
    Action::Trap(code.to_string(), location)
}

impl ClifBuild {
    fn explain(&self, &contain::Fault { signal, pc }: &contain::Fault) -> Action {
        let site = self.program.map().locate(pc);
        let Some((code, srcloc)) = site.and_then(|site| Some((site.trap?, site.srcloc))) else {
            let crash = self.program.map().explain(&Crash::Fault { signal, pc });
            return Action::Undefined(format!("a run that {crash}"));
        };
        if self.accesses_never_trap && code == TrapCode::HEAP_OUT_OF_BOUNDS {
            return Action::Undefined("a fault that the host has ruled out".to_owned());
        }
        trapped(code, srcloc, &self.operations)
    }
}

extern "C" fn observe(value: u64) {
    if RUN.with_borrow(|(_, trace)| trace.len() < MAX_EVENTS) {
        record(Action::Call(format!("%observe with {value:#x}")));
    }
}

fn record(action: Action) {
    RUN.with_borrow_mut(|(image, trace)| {
        let mut memory = Vec::new();
        if let Ok(arena) = contain::arena() {
            // SAFETY: the arena is that long, and the compiled code is not running.
            let bytes = unsafe { std::slice::from_raw_parts(arena, image::SIZE) };
            trace::find_changes(&mut memory, 0, 0, bytes, *image);
        }
        trace.push(Event {
            action,
            fuel: None,
            state: Vec::new(),
            memory,
        });
    });
}
