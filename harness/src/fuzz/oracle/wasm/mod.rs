//! Compiles a module with Wasmtime, and watches it run.

mod interrupts;
mod profile;
mod replay;

use super::stores::{self, Memory, Watch};
use super::trace::{self, Action, Event, Location, MAX_EVENTS, Operation, Trace};
use super::{Build, probe, ticks};
use crate::fuzz::case::Input;
use crate::fuzz::image::{self, Image};
use crate::fuzz::settings::{Bounds, Settings};
use anyhow::Result;
use flyjib::wasm::{EngineBuilder, FunctionOutcome, Profile, Profiler};
use interrupts::{Epochs, Leader, Script};
use std::collections::HashMap;
use wasmtime::AsContextMut;
use wasmtime::{
    Config, Engine, Extern, ExternType, Func, GcHeapOutOfMemory, Inlining, Instance, Module,
    OptLevel, PoolingAllocationConfig, ResourceLimiter, Store, StoreContextMut, Trap, Val, ValType,
    WasmBacktrace,
};

const PAGE: u64 = image::SIZE as u64;
const PLENTY_OF_FUEL: u64 = 1 << 40;
/// No memory grows past this. Of one that starts larger, only the first two pages and the last are watched.
const MAX_WATCHED: usize = 16 * image::SIZE;

/// The engines of the latest settings.
#[derive(Default)]
pub struct Engines(HashMap<String, Engine>);

impl Engines {
    pub fn compile(&mut self, text: &str, settings: &Settings, watch: Watch) -> Result<WasmBuild> {
        let binary = flyjib::cli::assemble(None, text)?;
        let key = format!("{settings} {watch:?}");
        let profile = settings
            .profile
            .map(|seed| profile::random(&binary, config(settings), seed));
        let engine = match self.0.get(&key) {
            Some(engine) => engine.clone(),
            None => engine(settings, watch, profile.transpose()?)?,
        };
        if self.0.len() > 12 {
            self.0.clear();
        }
        // An engine counts steps over its whole life, and a profile is of one module.
        if settings.passes.opt_bisect_limit.is_none() && settings.profile.is_none() {
            self.0.insert(key, engine.clone());
        }
        Ok(WasmBuild {
            module: Module::from_binary(&engine, &binary)?,
            binary,
            idle: None,
            settings: settings.clone(),
        })
    }
}

fn engine(settings: &Settings, watch: Watch, profile: Option<Profile>) -> Result<Engine> {
    let config = config(settings);
    let Some(options) = settings.passes.options()? else {
        return Ok(Engine::new(&config)?);
    };
    let (injection, has_ticks) = (settings.inject.clone(), settings.ticks);
    let builder = EngineBuilder::new(config, options.verify_each(true))
        .instrument(move |func, report| {
            probe::instrument(func, report, injection.as_ref());
            if has_ticks {
                ticks::instrument(func);
            }
            if watch == Watch::Stores {
                stores::instrument(func);
            }
        })
        .on_report(|function| match &function.outcome {
            FunctionOutcome::Optimized(report) => probe::note_report(&function.name, report),
            FunctionOutcome::Failed(error) => probe::note_error(&function.name, error),
            _ => {}
        });
    let builder = match profile {
        Some(profile) => builder.profile_use(profile),
        None if settings.counters => builder.profile_generate(&Profiler::new()),
        None => builder,
    };
    Ok(builder.build()?)
}

fn config(settings: &Settings) -> Config {
    let mut config = Config::new();
    config
        .parallel_compilation(false)
        .native_unwind_info(false)
        .memory_init_cow(false)
        .wasm_gc(true)
        .wasm_function_references(true)
        .wasm_exceptions(true)
        .wasm_threads(settings.threads)
        .shared_memory(settings.threads)
        .consume_fuel(settings.fuel)
        .epoch_interruption(settings.epochs)
        .compiler_inlining(if settings.inlining {
            Inlining::Yes
        } else {
            Inlining::No
        })
        .cranelift_nan_canonicalization(settings.canonical_nans)
        .cranelift_debug_verifier(settings.inject.is_some())
        .cranelift_opt_level(if settings.no_egraph {
            OptLevel::None
        } else {
            OptLevel::Speed
        });
    match settings.bounds {
        Bounds::Reserved => &mut config,
        Bounds::ThinGuard => config.memory_guard_size(PAGE),
        Bounds::Fixed => config.memory_reservation(16 * PAGE).memory_may_move(false),
        Bounds::Guarded => config.memory_reservation(0).memory_guard_size(PAGE),
        Bounds::Checked | Bounds::NoSignals => config.memory_reservation(0).memory_guard_size(0),
    };
    config.memory_reservation_for_growth(PAGE);
    if settings.pooling {
        use_pool(&mut config, settings.bounds);
    }
    config.signals_based_traps(settings.bounds != Bounds::NoSignals);

    if settings.check_regalloc {
        // SAFETY: the checker changes no code.
        unsafe { config.cranelift_flag_enable("regalloc_checker") };
    }

    let spectre = settings
        .no_spectre
        .then(|| "enable_heap_access_spectre_mitigation".to_owned());
    for flag in settings.cpu.missing_features().chain(spectre) {
        // SAFETY: code that uses fewer extensions, or no mitigation, does the same.
        unsafe { config.cranelift_flag_set(&flag, "false") };
    }
    config
}

/// A small pool, whose memories may grow as far as any other.
fn use_pool(config: &mut Config, bounds: Bounds) {
    const SLOTS: u32 = 16;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(SLOTS)
        .total_memories(SLOTS)
        .total_gc_heaps(SLOTS)
        .total_tables(4 * SLOTS)
        .total_stacks(SLOTS)
        .max_memories_per_module(4)
        .max_tables_per_module(16)
        .table_elements(1000)
        .max_memory_size(MAX_WATCHED);
    config.allocation_strategy(pool);
    if !matches!(bounds, Bounds::Reserved | Bounds::ThinGuard) {
        config.memory_reservation(MAX_WATCHED as u64);
    }
}

pub struct WasmBuild {
    module: Module,
    binary: Vec<u8>,
    settings: Settings,
    /// An instance that has no state but its memories, which each run overwrites.
    idle: Option<(Store<Watcher>, Vec<Func>)>,
}

#[derive(Default)]
struct Watcher {
    /// The memories, globals and tables that the host can see.
    externs: Vec<Extern>,
    image: Image,
    trace: Trace,
    has_grown: bool,
    is_async: bool,
    script: Script,
}

impl Build for WasmBuild {
    fn run(&mut self, input: &Input) -> Result<Trace> {
        let mut script = self.script(input)?;
        if let Some(seed) = input.interrupts.filter(|_| self.settings.epochs) {
            let (_, Epochs::Count(polls)) = self.call(input, script.with(Epochs::Count(0)))? else {
                unreachable!("the callback keeps its role");
            };
            script.epochs = Epochs::Lead(Leader::new(seed, input, polls));
        }
        Ok(self.call(input, script)?.0)
    }

    fn replay(&mut self, input: &Input, lead: &Trace) -> Result<Trace> {
        if input.interrupts.is_none() || !self.settings.epochs {
            return self.run(input);
        }
        let script = self.script(input)?;
        replay::search(lead, input.image, |mut follower| {
            if self.idle.is_none() {
                follower.charge_for_instance();
            }
            match self.call(input, script.with(Epochs::Follow(follower)))? {
                (trace, Epochs::Follow(follower)) => Ok((trace, follower)),
                _ => unreachable!("the callback keeps its role"),
            }
        })
    }
}

impl WasmBuild {
    /// What the host does about fuel. A first run shows how much the input needs.
    fn script(&mut self, input: &Input) -> Result<Script> {
        let Some(seed) = input.interrupts.filter(|_| self.settings.fuel) else {
            return Ok(Script::quiet(input.fuel.filter(|_| self.settings.fuel)));
        };
        let (trace, _) = self.call(input, Script::default())?;
        let left = trace.last().and_then(|end| end.fuel);
        let used = PLENTY_OF_FUEL.saturating_sub(left.unwrap_or(PLENTY_OF_FUEL));
        Ok(Script::for_fuel(seed, input, used, self.settings.is_async))
    }

    /// One call from a fresh state: its trace, and the epoch callback as it was left.
    fn call(&mut self, input: &Input, script: Script) -> Result<(Trace, Epochs)> {
        let (mut store, functions) = match self.idle.take().map_or_else(|| self.instantiate(), Ok) {
            Ok(instance) => instance,
            Err(error) => return Ok((undefined(format!("no instance: {error}")), script.epochs)),
        };
        let Some(function) = functions.get(input.function % functions.len().max(1)) else {
            return Ok((
                undefined("no function is exported".to_owned()),
                script.epochs,
            ));
        };
        let ty = function.ty(&store);
        let arguments = ty
            .params()
            .zip(input.bits(0))
            .map(|(ty, bits)| argument(&ty, bits));
        let Some(arguments) = arguments.collect::<Option<Vec<_>>>() else {
            return Ok((
                undefined("an argument cannot be made".to_owned()),
                script.epochs,
            ));
        };

        reset(store.as_context_mut(), input, script)?;
        stores::begin(self.memories(&store));
        let mut results = vec![Val::I32(0); ty.results().len()];
        let outcome = match self.settings.is_async {
            true => interrupts::call_async(&mut store, function, &arguments, &mut results),
            false => function.call(&mut store, &arguments, &mut results),
        };
        let action = match outcome {
            Ok(()) => Action::Return(show(&results)),
            Err(error) => self.explain(&error),
        };
        stores::end(&self.memories(&store));
        record(store.as_context_mut(), action);

        let watcher = store.data_mut();
        let trace = std::mem::take(&mut watcher.trace);
        let epochs = std::mem::take(&mut watcher.script.epochs);
        let is_reusable = |item: &Extern| match item {
            // The limiter is not asked when a shared memory grows.
            Extern::SharedMemory(memory) => memory.size() == memory.ty().minimum(),
            item => matches!(item, Extern::Memory(_)),
        };
        if !watcher.has_grown && watcher.externs.iter().all(is_reusable) {
            self.idle = Some((store, functions));
        }
        Ok((trace, epochs))
    }

    fn instantiate(&self) -> Result<(Store<Watcher>, Vec<Func>)> {
        let mut store = Store::new(self.module.engine(), Watcher::default());
        store.limiter(|watcher| watcher);
        store.epoch_deadline_callback(interrupts::on_epoch);
        reset_limits(store.as_context_mut(), Script::default())?;

        let mut memories = HashMap::new();
        let mut imports = Vec::new();
        for (index, import) in self.module.imports().enumerate() {
            let item = match import.ty() {
                ExternType::Func(ty) => host_function(&mut store, ty, index).into(),
                // Two imports of one name and type are one memory.
                ty @ ExternType::Memory(_) => {
                    let key = (import.name(), format!("{ty:?}"));
                    let fresh = ty.default_value(&mut store)?;
                    memories.entry(key).or_insert(fresh).clone()
                }
                ty => ty.default_value(&mut store)?,
            };
            imports.push(item);
        }
        let instance = Instance::new(&mut store, &self.module, &imports)?;
        let exports: Vec<_> = instance
            .exports(&mut store)
            .map(|e| e.into_extern())
            .collect();
        let functions = exports
            .iter()
            .cloned()
            .filter_map(Extern::into_func)
            .collect();
        let externs = imports.into_iter().chain(exports);
        let watcher = store.data_mut();
        watcher.externs = externs
            .filter(|item| !matches!(item, Extern::Func(_)))
            .collect();
        watcher.has_grown = false;
        watcher.is_async = self.settings.is_async;
        Ok((store, functions))
    }

    /// The code cannot know that an imported memory is private.
    fn memories(&self, store: &Store<Watcher>) -> Vec<Memory> {
        let imports = self.module.imports();
        let imported = imports.filter(|item| item.ty().func().is_none()).count();
        let memory = |(index, item): (usize, &Extern)| {
            let (start, size, is_private) = match item {
                Extern::Memory(own) => (
                    own.data_ptr(store).addr(),
                    own.data_size(store),
                    index >= imported,
                ),
                Extern::SharedMemory(own) => (own.data().as_ptr().addr(), own.data_size(), false),
                _ => return None,
            };
            Some(Memory {
                addresses: start..start + size,
                is_private,
            })
        };
        let externs = store.data().externs.iter();
        externs.enumerate().filter_map(memory).collect()
    }

    fn explain(&self, error: &wasmtime::Error) -> Action {
        let trap = error.downcast_ref::<Trap>();
        if trap == Some(&Trap::StackOverflow) || error.is::<GcHeapOutOfMemory<()>>() {
            return Action::Undefined(error.root_cause().to_string());
        }
        let frames = error
            .downcast_ref::<WasmBacktrace>()
            .map_or(&[][..], |b| b.frames());
        let mut offsets = frames.iter().map(|frame| frame.module_offset());
        let location = offsets.next().flatten().map(|offset| Location {
            offset,
            operation: operation(&self.binary[offset.min(self.binary.len())..]),
        });
        let callers: String = offsets
            .map(|at| format!(", under {:#x}", at.unwrap_or(0)))
            .collect();
        let cause = trap.map_or_else(
            || error.root_cause().to_string(),
            |trap| format!("{trap:?}"),
        );
        Action::Trap(cause + &callers, location)
    }
}

/// Classifies the instruction with which `code` starts, by the opcodes of the binary format.
fn operation(code: &[u8]) -> Operation {
    match code {
        [0x28..=0x35, ..] | [0xfd, 0x00..=0x0a | 0x54..=0x57 | 0x5c | 0x5d, ..] => Operation::Load,
        [0xfd, 0x0b | 0x58..=0x5b, ..] => Operation::Other,
        [0x04 | 0x0d | 0x1b | 0x1c | 0x45..=0xc4 | 0xfd, ..] | [0xfc, 0..=7, ..] => {
            Operation::Computation
        }
        _ => Operation::Other,
    }
}

fn undefined(cause: String) -> Trace {
    vec![Event {
        action: Action::Undefined(cause),
        fuel: None,
        state: Vec::new(),
        memory: Vec::new(),
    }]
}

fn host_function(store: &mut Store<Watcher>, ty: wasmtime::FuncType, index: usize) -> Func {
    let result_types: Vec<_> = ty.results().collect();
    Func::new(store, ty, move |mut caller, arguments, results| {
        host_call(
            caller.as_context_mut(),
            format!("import {index} with {}", show(arguments)),
        )?;
        // A deadline that was moved ahead may come due.
        caller.engine().increment_epoch();
        for (result, ty) in results.iter_mut().zip(&result_types) {
            *result = argument(ty, 1).ok_or_else(|| wasmtime::format_err!("no such result"))?;
        }
        Ok(())
    })
}

fn host_call(mut store: StoreContextMut<Watcher>, call: String) -> wasmtime::Result<()> {
    record(store.as_context_mut(), Action::Call(call));
    let events = store.data().trace.iter();
    let calls = events.filter(|event| matches!(event.action, Action::Call(_)));
    wasmtime::ensure!(calls.count() < MAX_EVENTS, "too many calls");
    Ok(())
}

fn argument(ty: &ValType, bits: u64) -> Option<Val> {
    match ty {
        ValType::I32 => Some(Val::I32(bits as i32)),
        ValType::I64 => Some(Val::I64(bits as i64)),
        ValType::F32 => Some(Val::F32(bits as u32)),
        ValType::F64 => Some(Val::F64(bits)),
        ValType::V128 => Some(Val::V128(
            (u128::from(bits) << 64 | u128::from(!bits)).into(),
        )),
        ValType::Ref(_) => ty.default_value(),
    }
}

/// A reference shows only whether it is null.
fn bits(value: &Val) -> u128 {
    match *value {
        Val::I32(value) => (value as u32).into(),
        Val::I64(value) => (value as u64).into(),
        Val::F32(bits) => bits.into(),
        Val::F64(bits) => bits.into(),
        Val::V128(value) => value.as_u128(),
        _ => (*value).ref_().is_some_and(|r| !r.is_null()).into(),
    }
}

fn show(values: &[Val]) -> String {
    let values: Vec<_> = values
        .iter()
        .map(|value| format!("{:#x}", bits(value)))
        .collect();
    format!("({})", values.join(", "))
}

fn reset_limits(mut store: StoreContextMut<Watcher>, script: Script) -> Result<()> {
    store.set_epoch_deadline(matches!(script.epochs, Epochs::Ignore).into());
    if store.engine().get_consume_fuel() {
        if store.data().is_async {
            store
                .fuel_async_yield_interval(script.yields.as_ref().map(|yields| yields.interval))?;
        }
        store.set_fuel(script.fuel.unwrap_or(PLENTY_OF_FUEL))?;
    }
    store.data_mut().script = script;
    Ok(())
}

fn reset(mut store: StoreContextMut<Watcher>, input: &Input, script: Script) -> Result<()> {
    store.data_mut().image = input.image;
    for_each_page(&mut store, |_, _, page| {
        page.copy_from_slice(input.image.bytes())
    });
    reset_limits(store, script)
}

fn record(mut store: StoreContextMut<Watcher>, action: Action) {
    let (image, mut memory) = (store.data().image, Vec::new());
    for_each_page(&mut store, |index, address, page| {
        trace::find_changes(&mut memory, index, address, page, image);
    });
    let event = Event {
        action,
        state: state(&mut store),
        fuel: store.get_fuel().ok(),
        memory,
    };
    store.data_mut().trace.push(event);
}

/// The globals, and the sizes of tables and memories.
fn state(store: &mut StoreContextMut<Watcher>) -> Vec<u128> {
    let externs = store.data().externs.clone();
    let state = externs.iter().map(|item| match item {
        Extern::Global(global) => bits(&global.get(&mut *store)),
        Extern::Table(table) => table.size(&*store).into(),
        Extern::Memory(memory) => memory.size(&*store).into(),
        Extern::SharedMemory(memory) => memory.size().into(),
        _ => 0,
    });
    state.collect()
}

/// Visits each watched page, with the number of its memory and its address.
fn for_each_page(
    store: &mut StoreContextMut<Watcher>,
    mut visit: impl FnMut(usize, usize, &mut [u8]),
) {
    for (index, item) in store.data().externs.clone().iter().enumerate() {
        let bytes = match item {
            Extern::Memory(memory) => memory.data_mut(&mut *store),
            Extern::SharedMemory(memory) => {
                let cells = memory.data();
                // SAFETY: the cells may be written, and no other thread has the memory.
                unsafe {
                    std::slice::from_raw_parts_mut(cells.as_ptr().cast_mut().cast(), cells.len())
                }
            }
            _ => continue,
        };
        let pages = bytes.len() / image::SIZE;
        // An access a little beyond the first page must not leave a trace for the next run.
        let watched = match bytes.len() {
            ..=MAX_WATCHED => Vec::from_iter(0..pages),
            _ => vec![0, 1, pages - 1],
        };
        for page in watched {
            let bytes = &mut bytes[page * image::SIZE..][..image::SIZE];
            visit(index, page * image::SIZE, bytes);
        }
    }
}

impl ResourceLimiter for Watcher {
    fn memory_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.has_grown = true;
        let is_instantiating = self.externs.is_empty();
        Ok(is_instantiating || desired <= MAX_WATCHED)
    }

    fn table_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(desired <= 1000)
    }
}
