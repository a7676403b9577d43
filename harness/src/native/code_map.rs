//! What is known of compiled code: where it lies, where it traps and where it catches.

use super::Call;
use super::trampoline::{self, Slots};
use crate::isolate::Crash;
use anyhow::{Context, Result};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, Signature, SourceLoc, TrapCode};
use cranelift_codegen::{
    CompiledCode, Final, FinalizedMachExceptionHandler as MachHandler, MachSrcLoc, MachTrap,
};
use std::ops::Range;

/// The functions of a program, in the order given.
#[derive(Debug)]
pub struct CodeMap {
    /// One entry for each function.
    pub functions: Vec<CompiledFunction>,
}

/// One function's machine code.
#[derive(Debug)]
pub struct CompiledFunction {
    /// Its name in CLIF, such as `%main`.
    pub name: String,
    /// Its parameters and results.
    pub signature: Signature,
    /// The addresses of its code.
    pub range: Range<usize>,
    /// The instructions that may trap, by offset from the start.
    pub traps: Vec<MachTrap>,
    /// The source location of each run of instructions, by offset from the start.
    pub srclocs: Vec<MachSrcLoc<Final>>,
    /// The address of the trampoline for its signature.
    pub(crate) trampoline: usize,
    /// With offsets from the start for addresses.
    handlers: Vec<Handler>,
}

/// What an address in compiled code stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The function's position in the program.
    pub function: usize,
    /// The trap that a fault here means, if one is expected.
    pub trap: Option<TrapCode>,
    /// The source location, or the default if there is none.
    pub srcloc: SourceLoc,
}

/// One entry of a `try_call`'s exception table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Handler {
    pub return_address: usize,
    /// None catches every tag.
    pub tag: Option<u32>,
    pub address: usize,
    /// How far the stack pointer is below the frame pointer there.
    pub frame_size: usize,
}

impl CompiledFunction {
    /// The record of `code`, as if it lay at address zero.
    pub(super) fn new(func: &Function, code: &CompiledCode) -> Self {
        let mut handlers = Vec::new();
        for site in code.buffer.call_sites() {
            for handler in site.exception_handlers {
                let (tag, offset) = match *handler {
                    MachHandler::Tag(tag, offset) => (Some(tag.as_u32()), offset),
                    MachHandler::Default(offset) => (None, offset),
                    MachHandler::Context(_) => continue,
                };
                handlers.push(Handler {
                    return_address: site.ret_addr as usize,
                    tag,
                    address: offset as usize,
                    frame_size: site.frame_offset.unwrap_or(0) as usize,
                });
            }
        }
        Self {
            name: func.name.to_string(),
            signature: func.signature.clone(),
            range: 0..code.code_buffer().len(),
            traps: code.buffer.traps().to_vec(),
            srclocs: code.buffer.get_srclocs_sorted().to_vec(),
            trampoline: 0,
            handlers,
        }
    }

    /// The values that a call of this function left in its slots.
    pub(super) fn results(&self, slots: &[u8]) -> Vec<DataValue> {
        trampoline::read_values(&self.signature.returns, slots)
    }
}

impl CodeMap {
    /// The instruction at `pc`, if it is in one of the functions.
    pub fn locate(&self, pc: usize) -> Option<Site> {
        let function = self.functions.iter().position(|f| f.range.contains(&pc))?;
        let code = &self.functions[function];
        let offset = (pc - code.range.start) as u32;
        let trap = code.traps.iter().find(|trap| trap.offset == offset);
        let mut runs = code.srclocs.iter();
        let run = runs.find(|run| (run.start..run.end).contains(&offset));
        Some(Site {
            function,
            trap: trap.map(|trap| trap.code),
            srcloc: run.map(|run| run.loc).unwrap_or_default(),
        })
    }

    /// Tells of a crash in the program's terms: `trapped with int_divz in %f at @0020`.
    pub fn explain(&self, crash: &Crash) -> String {
        let site = match crash {
            Crash::Fault { pc, .. } => self.locate(*pc),
            _ => None,
        };
        let Some(site) = site else {
            return crash.to_string();
        };
        let name = &self.functions[site.function].name;
        let event = match site.trap {
            Some(code) => format!("trapped with {code} in {name}"),
            None => format!("{crash} in {name}"),
        };
        match site.srcloc.is_default() {
            true => event,
            false => format!("{event} at {}", site.srcloc),
        }
    }

    /// Every handler, with those of one call in the order in which they are tried.
    pub(crate) fn handlers(&self) -> impl Iterator<Item = Handler> {
        self.functions.iter().flat_map(|function| {
            function.handlers.iter().map(|handler| Handler {
                return_address: function.range.start + handler.return_address,
                address: function.range.start + handler.address,
                ..*handler
            })
        })
    }

    /// The callee of `call`, and slots that hold its arguments.
    pub(crate) fn prepare(&self, call: Call) -> Result<(&CompiledFunction, Slots)> {
        let function = self.functions.get(call.function);
        let function = function.with_context(|| format!("no function {}", call.function))?;
        let slots = Slots::new(&function.signature, call.args)
            .with_context(|| format!("cannot call {}", function.name))?;
        Ok((function, slots))
    }

    /// Reads the slots that each of `calls` left.
    pub(crate) fn decode(
        &self,
        calls: &[Call],
        outputs: Vec<Result<Vec<u8>, Crash>>,
    ) -> Vec<Result<Vec<DataValue>, Crash>> {
        let pairs = calls.iter().zip(outputs);
        pairs
            .map(|(call, slots)| Ok(self.functions[call.function].results(&slots?)))
            .collect()
    }
}
