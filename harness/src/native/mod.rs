//! Compiles a set of CLIF functions for this machine, and calls them with [`DataValue`]s.
//!
//! Functions call one another by name, `%name` or `u0:1`. A name that none of them has must be
//! among the caller's symbols, or be `%__cranelift_throw`, which raises an exception.

mod code_map;
pub(crate) mod link;
mod runtime;
pub(crate) mod trampoline;

pub use code_map::{CodeMap, CompiledFunction, Site};
pub use link::Hook;

use crate::isolate::{self, Crash};
use crate::panics;
use anyhow::{Context, Result, anyhow, ensure};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings;
use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use std::time::Duration;
use trampoline::Slots;

/// Address space for one program. In one piece, it keeps every function within a call's reach.
const ARENA_BYTES: usize = 1 << 28;

/// A call of one of a program's functions.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The function's position in the program.
    pub function: usize,
    /// One value for each parameter.
    pub args: &'a [DataValue],
}

/// Functions in executable memory.
pub struct Program {
    map: CodeMap,
    handlers: Vec<code_map::Handler>,
    _memory: Memory,
}

struct Memory(Option<JITModule>);

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: a call borrows the program, so none is under way.
            unsafe { module.free_memory() }
        }
    }
}

impl Program {
    /// Compiles `functions`, each after `hook` has had its way with a copy of it.
    ///
    /// `symbols` gives the addresses of other callees, by their names in CLIF with or without the
    /// `%`. A panic in the hook or in Cranelift is an error.
    pub fn compile(
        isa: OwnedTargetIsa,
        functions: &[Function],
        symbols: &[(&str, *const u8)],
        hook: &mut Hook,
    ) -> Result<Self> {
        if let Some(lack) = host_lacks(&*isa) {
            return Err(anyhow!("this machine lacks {lack}"));
        }
        ensure!(!isa.flags().is_pic(), "cannot run code with `is_pic` set");
        let mut builder = JITBuilder::with_isa(isa, cranelift_module::default_libcall_names());
        let arena = ArenaMemoryProvider::new_with_size(ARENA_BYTES);
        builder.memory_provider(Box::new(arena.context("cannot reserve memory for code")?));
        let mut imports = Vec::new();
        for &(name, address) in runtime::symbols().iter().chain(symbols) {
            let name = name.trim_start_matches('%');
            builder.symbol(name, address);
            imports.push(name);
        }

        let mut memory = Memory(None);
        let module = memory.0.insert(JITModule::new(builder));
        let defined = link::define(module, functions, &imports, hook)?;
        panics::catch(|| module.finalize_definitions().map_err(anyhow::Error::from))
            .map_err(|message| anyhow!("cannot link: {message}"))??;
        let map = defined.place(|id| module.get_finalized_function(id).addr());
        Ok(Self {
            handlers: map.handlers().collect(),
            map,
            _memory: memory,
        })
    }

    /// Where each function lies, with its traps and source locations.
    pub fn map(&self) -> &CodeMap {
        &self.map
    }

    /// Makes a call in this process. The error is for arguments that do not fit the signature.
    ///
    /// # Safety
    ///
    /// The function must be sound to run on these arguments. Nothing here catches a trap.
    pub unsafe fn call(&self, call: Call) -> Result<Vec<DataValue>> {
        let (function, mut slots) = self.map.prepare(call)?;
        // SAFETY: the caller's promise.
        unsafe { self.enter(function, &mut slots) };
        Ok(function.results(slots.bytes()))
    }

    /// Makes the calls in a child process, each with `limit` of processor time.
    pub fn call_isolated(
        &self,
        calls: &[Call],
        limit: Duration,
    ) -> Result<Vec<Result<Vec<DataValue>, Crash>>> {
        let prepared = calls.iter().map(|&call| self.map.prepare(call));
        let mut prepared = prepared.collect::<Result<Vec<_>>>()?;
        let outputs = isolate::run_each(calls.len(), limit, |index| {
            let (function, slots) = &mut prepared[index];
            // SAFETY: whatever the code does, it does to a process that is thrown away.
            unsafe { self.enter(function, slots) };
            slots.bytes().to_vec()
        })?;
        Ok(self.map.decode(calls, outputs))
    }

    /// # Safety
    ///
    /// As for [`call`](Self::call), with both arguments from this program's `prepare`.
    unsafe fn enter(&self, function: &CompiledFunction, slots: &mut Slots) {
        type Trampoline = unsafe extern "C" fn(callee: usize, slots: *mut u8);
        runtime::with_handlers(&self.handlers, || {
            // SAFETY: the trampoline has this type, and there is a slot for each value.
            unsafe {
                let trampoline = std::mem::transmute::<usize, Trampoline>(function.trampoline);
                trampoline(function.range.start, slots.as_mut_ptr());
            }
        });
    }
}

/// The architecture or the feature of `isa` that this machine does not have, if there is one.
pub fn host_lacks(isa: &dyn TargetIsa) -> Option<String> {
    let flags = settings::Flags::new(settings::builder());
    let host = cranelift_native::builder().ok();
    let host = host.and_then(|builder| builder.finish(flags).ok());
    let Some(host) = host.filter(|host| host.name() == isa.name()) else {
        return Some(isa.triple().architecture.to_string());
    };
    let mut pairs = isa.isa_flags().into_iter().zip(host.isa_flags());
    let (wanted, _) = pairs.find(|(wanted, present)| {
        wanted.name.starts_with("has_")
            && wanted.as_bool() == Some(true)
            && present.as_bool() == Some(false)
    })?;
    Some(wanted.name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use cranelift_codegen::ir::{SourceLoc, TrapCode};

    const TEXT: &str = "
        test run
        function %divide(i32, i32) -> i32 {
            fn0 = colocated %twice(i32) -> i32
        block0(v0: i32, v1: i32):
        @0010 v2 = call fn0(v0)
        @0020 v3 = udiv v2, v1
        @0030 return v3
        }";

    extern "C" fn twice(x: i32) -> i32 {
        2 * x
    }

    fn compile(symbols: &[(&str, *const u8)]) -> Result<Program> {
        let flags = settings::Flags::new(settings::builder());
        let isa = cranelift_native::builder().unwrap().finish(flags).unwrap();
        let functions = cranelift_reader::parse_functions(TEXT).unwrap();
        Program::compile(isa, &functions, symbols, &mut |_, _| Ok(()))
    }

    #[test]
    fn a_trap_is_traced_to_its_code_and_source() {
        let program = compile(&[("%twice", twice as *const u8)]).unwrap();
        let args = [[21, 0], [21, 7]].map(|args| args.map(DataValue::I32));
        let calls = args.each_ref().map(|args| Call { function: 0, args });
        let results = program.call_isolated(&calls, Duration::from_secs(10));
        let results = results.unwrap();
        let Err(Crash::Fault { pc, .. }) = results[0] else {
            panic!("no fault: {results:?}");
        };
        let site = program.map().locate(pc).unwrap();
        assert_eq!(site.trap, Some(TrapCode::INTEGER_DIVISION_BY_ZERO));
        assert_eq!(site.srcloc, SourceLoc::new(0x20));
        assert_eq!(results[1], Ok(vec![DataValue::I32(6)]));
    }

    #[test]
    fn a_missing_callee_is_named() {
        let error = compile(&[]).err().unwrap();
        assert!(format!("{error:#}").contains("`%twice`"), "{error:#}");
    }
}
