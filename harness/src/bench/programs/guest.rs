//! Calls into a library that was built to be driven from JavaScript.

use super::inputs::Inputs;
use super::trace::{self, Trace};
use crate::bench::case::Run;
use crate::bench::clock::timed;
use crate::bench::engines::new_store;
use anyhow::{Context, Result, ensure};
use std::time::Duration;
use wasmtime::{Caller, ExternType, Instance, Linker, Memory, Module, Store, Val};

/// A library's conventions, and what to do with it.
pub(in crate::bench) struct Library {
    /// The name of the exported memory, unless it is imported.
    pub(super) memory: &'static str,
    /// The export that must run first.
    pub(super) constructor: Option<&'static str>,
    pub(super) malloc: &'static str,
    /// The imports that the workload reaches. All others trap.
    pub(super) imports: &'static [(&'static str, Import)],
    /// Returns all that the library computed.
    pub(super) workload: fn(&mut Guest) -> Result<Vec<u8>>,
}

/// What stands in for a function of the JavaScript side.
#[derive(Clone, Copy, Debug)]
pub(super) enum Import {
    /// Emscripten's request for a memory of at least so many bytes.
    ResizeHeap,
    /// Emscripten's `memcpy` for large blocks.
    Memcpy,
    /// Does nothing and returns zero, which keeps clocks and the environment out of the output.
    Zero,
    /// A system call that fails.
    Denied,
}

type HostState = Option<Memory>;

impl Library {
    pub fn run(&self, module: &Module, inputs: Inputs) -> Result<Run> {
        let (guest, output) = self.drive(module, inputs, None)?;
        let time = guest.time;
        Ok(Run { time, output })
    }

    /// What the workload does to `module`.
    pub(super) fn trace(&self, module: &Module) -> Result<Trace> {
        let (mut guest, _) = self.drive(module, Inputs::Measured, Some(Trace::default()))?;
        let mut trace = guest.trace.take().expect("the guest keeps its trace");
        trace.checksum = trace::checksum(guest.tail(0));
        Ok(trace)
    }

    fn drive(
        &self,
        module: &Module,
        inputs: Inputs,
        trace: Option<Trace>,
    ) -> Result<(Guest, Vec<u8>)> {
        let mut store = new_store(module.engine(), None)?;
        let instance = self
            .link(&mut store, module)?
            .instantiate(&mut store, module)?;
        let memory = instance
            .get_memory(&mut store, self.memory)
            .or(*store.data());
        *store.data_mut() = memory;
        let mut guest = Guest {
            memory: memory.context("the module has no memory")?,
            store,
            instance,
            malloc: self.malloc,
            time: Duration::ZERO,
            inputs,
            trace,
        };
        if let Some(constructor) = self.constructor {
            guest.call(constructor, &[])?;
        }
        let output = (self.workload)(&mut guest)?;
        ensure!(!output.is_empty(), "the workload has no output");
        Ok((guest, output))
    }

    fn link(&self, store: &mut Store<HostState>, module: &Module) -> Result<Linker<HostState>> {
        let mut linker = Linker::new(module.engine());
        for import in module.imports() {
            let (from, name) = (import.module(), import.name());
            let known = self.imports.iter().find(|(known, _)| *known == name);
            match (import.ty(), known.map(|&(_, import)| import)) {
                (ExternType::Memory(ty), _) => {
                    let memory = Memory::new(&mut *store, ty)?;
                    *store.data_mut() = Some(memory);
                    linker.define(&*store, from, name, memory)?
                }
                (_, Some(Import::ResizeHeap)) => linker.func_wrap(from, name, resize_heap)?,
                (_, Some(Import::Memcpy)) => linker.func_wrap(from, name, memcpy)?,
                (ExternType::Func(ty), Some(stub)) => {
                    let result = match stub {
                        Import::Denied => Some(Val::I32(-1)),
                        _ => ty.results().next().and_then(|ty| Val::default_for_ty(&ty)),
                    };
                    linker.func_new(from, name, ty, move |_, _, results| {
                        results.copy_from_slice(result.as_slice());
                        Ok(())
                    })?
                }
                _ => continue,
            };
        }
        linker.define_unknown_imports_as_traps(module)?;
        Ok(linker)
    }
}

fn resize_heap(mut caller: Caller<HostState>, bytes: u32) -> u32 {
    let Some(memory) = *caller.data() else {
        return 0;
    };
    let pages = u64::from(bytes).div_ceil(memory.page_size(&caller));
    let missing = pages.saturating_sub(memory.size(&caller));
    memory.grow(&mut caller, missing).is_ok().into()
}

fn memcpy(mut caller: Caller<HostState>, to: u32, from: u32, len: u32) -> wasmtime::Result<()> {
    let [to, from, len] = [to, from, len].map(|n| n as usize);
    let memory = *caller.data();
    let data = memory.map_or(&mut [][..], |memory| memory.data_mut(&mut caller));
    wasmtime::ensure!(
        to.max(from) + len <= data.len(),
        "`memcpy` is out of bounds"
    );
    data.copy_within(from..from + len, to);
    Ok(())
}

/// An instance of a library. Only the time inside its exports counts.
pub(super) struct Guest {
    pub inputs: Inputs,
    store: Store<HostState>,
    instance: Instance,
    memory: Memory,
    malloc: &'static str,
    time: Duration,
    trace: Option<Trace>,
}

impl Guest {
    /// Calls an export that takes `i32`s. The result is 0 unless it is an `i32` too.
    pub fn call(&mut self, name: &str, args: &[u32]) -> Result<u32> {
        let func = self.instance.get_func(&mut self.store, name);
        let func = func.with_context(|| format!("the module does not export `{name}`"))?;
        let values: Vec<_> = args.iter().map(|arg| Val::I32(arg.cast_signed())).collect();
        let mut results = vec![Val::I32(0); func.ty(&self.store).results().len()];
        let (result, time) = timed(|| func.call(&mut self.store, &values, &mut results));
        result.map_err(|error| error.context(format!("in `{name}`")))?;
        self.time += time;
        let result = results.first().and_then(Val::i32).unwrap_or(0);
        let result = result.cast_unsigned();
        (self.trace.iter_mut()).for_each(|trace| trace.call(name, args, result));
        Ok(result)
    }

    /// Calls an export that returns 0 on success.
    pub fn call_checked(&mut self, name: &str, args: &[u32]) -> Result<()> {
        let code = self.call(name, args)?;
        ensure!(code == 0, "`{name}` returned the error {code}");
        Ok(())
    }

    pub fn malloc(&mut self, len: u32) -> Result<u32> {
        // Newer versions of wasm-bindgen take an alignment too.
        let malloc = self.instance.get_func(&mut self.store, self.malloc);
        let arity = malloc.map_or(1, |malloc| malloc.ty(&self.store).params().len());
        let address = self.call(self.malloc, &[len, 4][..arity.min(2)])?;
        ensure!(address != 0, "the guest is out of memory");
        Ok(address)
    }

    /// Copies `bytes` into a new allocation, and returns its address and length.
    pub fn pass(&mut self, bytes: &[u8]) -> Result<[u32; 2]> {
        let len = bytes.len().try_into()?;
        let address = self.malloc(len)?;
        self.write(address, bytes)?;
        Ok([address, len])
    }

    pub fn pass_c_string(&mut self, text: &str) -> Result<u32> {
        Ok(self.pass(&[text.as_bytes(), &[0]].concat())?[0])
    }

    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        (self.trace.iter_mut()).for_each(|trace| trace.write(address, bytes));
        Ok(self
            .memory
            .write(&mut self.store, address as usize, bytes)?)
    }

    pub fn read(&self, address: u32, len: u32) -> Result<Vec<u8>> {
        let bytes = self.tail(address).get(..len as usize);
        Ok(bytes.context("a result is out of bounds")?.to_vec())
    }

    pub fn read_u32(&self, address: u32) -> Result<u32> {
        let bytes = self.tail(address).first_chunk();
        Ok(u32::from_le_bytes(
            *bytes.context("a result is out of bounds")?,
        ))
    }

    /// Reads the bytes whose address and length are stored at `pair`.
    pub fn read_slice(&self, pair: u32) -> Result<Vec<u8>> {
        self.read(self.read_u32(pair)?, self.read_u32(pair + 4)?)
    }

    pub fn read_c_string(&self, address: u32) -> Result<String> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.tail(address))?;
        Ok(text.to_string_lossy().into_owned())
    }

    fn tail(&self, address: u32) -> &[u8] {
        let data = self.memory.data(&self.store);
        data.get(address as usize..).unwrap_or_default()
    }
}
