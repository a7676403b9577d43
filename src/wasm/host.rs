//! What the passes may know of Wasmtime's memories and polls.
//!
//! Every fact comes from the function and the target, which the cache key covers. None comes from
//! an engine, since any engine may be the one that asks, and any may load the artifact.
//!
//! Wasmtime names the alias region of each field that it loads, and only a linear memory's base has
//! the region `VMMemoryDefinition+0x0`. The definition is reached in one of three ways:
//!
//! ```text
//! base = load vmctx+N                          defined here, never shared
//! base = load (load vmctx+N)   VMMemoryImport  imported: shared or not, the function does not say
//! base = load (load vmctx+N)   VMContext       defined here, and shared
//! ```

use super::appendix;
use super::guards::Guards;
use crate::{Bulk, CallSite, Callee, FunctionProfile, Heap, Host, Poll, Report, Sandbox};
use cranelift_codegen::ir::{
    AliasRegionData, ArgumentPurpose, Function, Inst, InstructionData, Opcode, Value,
};
use cranelift_codegen::isa::TargetIsa;
use wasmtime_environ::{BuiltinFunctionIndex, FuncKey};

pub(super) const BASE_REGION: &str = "VMMemoryDefinition+0x0";
pub(super) const FUEL_REGION: &str = "VMStoreContext+0x0";
pub(super) const EPOCH_REGION: &str = "EpochCounter+0x0";

/// The region of a memory's length. That is the field after the base, and a field's offset is the low
/// part of its region's id.
pub(super) fn length_region(base: &AliasRegionData, pointer_bytes: u8) -> AliasRegionData {
    AliasRegionData {
        user_id: base.user_id + u32::from(pointer_bytes),
        // The passes ask this of every access, so it must not allocate.
        description: match pointer_bytes {
            4 => "VMMemoryDefinition+0x4".into(),
            _ => "VMMemoryDefinition+0x8".into(),
        },
    }
}

/// The poll whose counter has this region: the fuel that a store has used, or the engine's epoch.
fn poll_of(region: &str) -> Option<Poll> {
    match region {
        FUEL_REGION => Some(Poll::Fuel),
        EPOCH_REGION => Some(Poll::Epoch),
        _ => None,
    }
}

/// A guest can write a branch around a call, where Wasmtime stores the fuel too. But it can compare
/// neither the fuel nor the epoch.
pub(super) fn poll(func: &Function, branch: Inst) -> Option<Poll> {
    Poll::by_shape(func, branch, poll_of)
}

/// The facts of one function.
#[derive(Clone, Debug)]
pub(super) struct WasmtimeHost {
    pub guards: Guards,
    /// Whether it checks fuel or epochs.
    pub polls: bool,
    pub profile: Option<FunctionProfile>,
    pub rehearses: bool,
    /// Whether a fast copy gets a frame of its own, which is taken only if the stack has room.
    has_scratch: bool,
    spectre_guards: bool,
    pointer_bytes: u8,
}

impl WasmtimeHost {
    pub fn of(func: &Function, isa: &dyn TargetIsa) -> Self {
        let mut regions = func.dfg.alias_regions.iter();
        Self {
            guards: Guards::of(func),
            polls: regions.any(|(_, region)| poll_of(&region.description).is_some()),
            profile: None,
            rehearses: false,
            has_scratch: appendix::is_possible(func, isa)
                && flyjib_passes::stack_limit(func).is_some()
                && func.sized_stack_slots.is_empty(),
            spectre_guards: isa.flags().enable_heap_access_spectre_mitigation(),
            pointer_bytes: isa.pointer_bytes(),
        }
    }

    /// The facts of a fast copy that has left the function, whose blocks the profile does not name.
    pub fn of_copy(&self) -> Self {
        Self {
            profile: None,
            ..*self
        }
    }

    /// Whether the calls of its polls get stubs, after the passes of `report`.
    pub fn wants_stubs(&self, report: &Report) -> bool {
        self.polls && report.has_run("cheap-polls")
    }
}

impl Host for WasmtimeHost {
    fn sandbox(&self) -> Option<Sandbox> {
        let mut sandbox = Sandbox::new(self.guards.reserved_bytes);
        sandbox.spectre_guards = self.spectre_guards;
        Some(sandbox)
    }

    fn allows_scratch(&self) -> bool {
        self.has_scratch
    }

    fn heap(&self, func: &Function, load: Inst) -> Option<Heap> {
        let (definition, region) = heap_definition(func, load)?;
        let mut heap = Heap::new(self.pointer_bytes.into());
        heap.length_region = Some(length_region(region, self.pointer_bytes));
        heap.concurrent = func.special_param(ArgumentPurpose::VMContext) != Some(definition);
        Some(heap)
    }

    fn poll(&self, func: &Function, branch: Inst) -> Option<Poll> {
        poll(func, branch)
    }

    fn profile(&self) -> Option<&FunctionProfile> {
        self.profile.as_ref()
    }

    fn rehearses(&self) -> bool {
        self.rehearses
    }

    /// The key does not cover a callee's name. But only these two builtins are given the address of
    /// a heap, which the passes require, and their signatures differ.
    fn bulk(&self, call: &CallSite) -> Option<Bulk> {
        let Some(Callee::User(name)) = &call.callee else {
            return None;
        };
        let is = |builtin| {
            FuncKey::WasmToBuiltinTrampoline(builtin).into_raw_parts()
                == (name.namespace, name.index)
        };
        let fill = is(BuiltinFunctionIndex::memory_fill()).then_some(Bulk::Fill);
        fill.or(is(BuiltinFunctionIndex::memory_copy()).then_some(Bulk::Copy))
    }
}

/// The memory definition that `load` reads, and the load's region, if it gives a memory's base.
pub(super) fn heap_definition(func: &Function, load: Inst) -> Option<(Value, &AliasRegionData)> {
    as_load(func, load).filter(|(_, region)| region.description == BASE_REGION)
}

/// The address operand and the region of a plain load.
pub(super) fn as_load(func: &Function, inst: Inst) -> Option<(Value, &AliasRegionData)> {
    let data = &func.dfg.insts[inst];
    let InstructionData::Load {
        opcode: Opcode::Load,
        arg,
        ..
    } = *data
    else {
        return None;
    };
    let region = data.memflags_data(&func.dfg)?.alias_region()?;
    Some((
        func.dfg.resolve_aliases(arg),
        &func.dfg.alias_regions[region],
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;
    use crate::wasm::{EngineBuilder, Tap, target};
    use std::sync::mpsc;
    use wasmtime::Config;

    /// The first function of `wat` as the passes see it, with its host.
    fn translate(config: &Config, wat: &str) -> (WasmtimeHost, Function) {
        translate_all(config, wat).swap_remove(0)
    }

    fn translate_all(config: &Config, wat: &str) -> Vec<(WasmtimeHost, Function)> {
        let _ = Tap::new().install();
        let (sender, funcs) = mpsc::channel();
        let engine = EngineBuilder::new(config, Options::default().no_passes())
            .instrument(move |func, _| sender.send(func.clone()).unwrap())
            .build()
            .unwrap();
        let isa = target::isa_of(&engine.precompile_module(wat.as_bytes()).unwrap()).unwrap();
        let with_host = |func| (WasmtimeHost::of(&func, &*isa), func);
        funcs.try_iter().map(with_host).collect()
    }

    fn insts(func: &Function) -> impl Iterator<Item = Inst> {
        let blocks = func.layout.blocks();
        blocks.flat_map(|block| func.layout.block_insts(block))
    }

    fn heaps(host: &WasmtimeHost, func: &Function) -> Vec<(Inst, Heap)> {
        let heaps = insts(func).filter_map(|inst| Some((inst, host.heap(func, inst)?)));
        heaps.collect()
    }

    fn memory_input(name: &str) -> String {
        let root = env!("CARGO_MANIFEST_DIR");
        std::fs::read_to_string(format!("{root}/tests/seam/inputs/memories/{name}.wat")).unwrap()
    }

    #[test]
    fn a_memory_behind_a_pointer_may_be_shared_whatever_the_engine_allows() {
        for (name, accesses, concurrent) in [
            ("defined", 2, false),
            ("exported", 2, false),
            ("mem64", 2, false),
            ("multi", 3, false),
            ("imported", 2, true),
            ("imported_shared", 2, true),
            ("shared", 2, true),
        ] {
            for allow in [false, true] {
                let (host, func) =
                    translate(Config::new().shared_memory(allow), &memory_input(name));
                let found = heaps(&host, &func)
                    .into_iter()
                    .map(|(_, heap)| heap.concurrent);
                assert_eq!(
                    found.collect::<Vec<_>>(),
                    vec![concurrent; accesses],
                    "{name}"
                );
            }
        }
    }

    #[test]
    fn the_length_is_where_wasmtime_checks_it() {
        for target in ["pulley32", "pulley64", "aarch64-unknown-linux-gnu"] {
            for name in ["defined", "imported", "mem64", "multi"] {
                let mut config = Config::new();
                config.target(target).unwrap().memory_reservation(0);
                // An index that is known to be zero needs no check.
                let wat = memory_input(name).replace("(result i64 i64) (local ", "(param ");
                let (host, func) = translate(&config, &wat.replace("(i64.const 777)", ""));
                let offset = |inst| func.dfg.insts[inst].load_store_offset().unwrap();
                let heaps = heaps(&host, &func);
                assert!(!heaps.is_empty());
                for (base, heap) in heaps {
                    let reads_length = |inst| {
                        as_load(&func, inst).map(|(_, region)| region)
                            == heap.length_region.as_ref()
                            && offset(inst) == offset(base) + heap.length_offset
                    };
                    assert!(insts(&func).any(reads_length), "{name} on {target}");
                }
            }
        }
    }

    #[test]
    fn tables_globals_and_the_gc_heap_are_no_heaps() {
        let wat = "(module (type $bytes (array (mut i8))) (memory 1) (table 1 funcref)
            (global (mut i32) (i32.const 0))
            (func (param (ref $bytes)) (result i32 funcref i32)
              (array.get_u $bytes (local.get 0) (global.get 0))
              (table.get (global.get 0))
              (memory.size)))";
        let (host, func) = translate(Config::new().wasm_gc(true), wat);
        assert!(func.to_string().contains("GcHeap"));
        assert_eq!(heaps(&host, &func), []);
    }

    #[test]
    fn only_an_unchecked_access_proves_a_guard() {
        const GIB: u64 = 1 << 30;
        let reserved = |config: &Config, memory: &str, access: &str| {
            let wat = format!("(module (memory {memory}) (func (param i32 i32) {access}))");
            translate(config, &wat).0.sandbox().unwrap().reserved_bytes
        };
        let word = "(drop (i32.load (local.get 0)))";
        let byte = "(i32.store8 (local.get 0) (local.get 1))";
        for (access, proved) in [
            (word, 4 * GIB + 4096),
            (byte, 4 * GIB),
            ("(drop (v128.load8_splat (local.get 0)))", 4 * GIB),
            (
                "(v128.store8_lane 0 (local.get 0) (v128.const i64x2 0 0))",
                4 * GIB,
            ),
            (
                "(drop (i32.load8_u offset=1 (local.get 0)))",
                4 * GIB + 4096,
            ),
            ("(drop (i32.load (i32.const 8)))", 0),
            (
                "(memory.copy (local.get 0) (local.get 1) (i32.const 16))",
                0,
            ),
            ("", 0),
        ] {
            assert_eq!(reserved(&Config::new(), "1", access), proved, "{access}");
        }
        let wide = "(drop (i32.load (i64.extend_i32_u (local.get 0))))";
        let both = format!("{word} {byte}");
        for spectre in ["true", "false"] {
            let mut config = Config::new();
            // SAFETY: the code is not run.
            unsafe { config.cranelift_flag_set("enable_heap_access_spectre_mitigation", spectre) };
            assert_eq!(reserved(&config, "i64 1", wide), 0);
            assert_eq!(reserved(config.memory_guard_size(0), "1", &both), 4 * GIB);
            assert_eq!(reserved(config.memory_reservation(GIB), "1", &both), 0);
            assert_eq!(reserved(config.memory_reservation(0), "1 1", &both), 0);
        }
        assert_eq!(
            reserved(Config::new().signals_based_traps(false), "1", &both),
            0
        );
    }

    /// The polls of the largest function, in the order of its blocks: `F` for fuel, `E` for epochs.
    fn polls(config: &mut Config, (fuel, epochs): (bool, bool), wat: &str) -> String {
        let funcs = translate_all(config.consume_fuel(fuel).epoch_interruption(epochs), wat);
        let largest = funcs.iter().max_by_key(|(_, func)| insts(func).count());
        let (host, func) = largest.unwrap();
        let kinds = insts(func).filter_map(|inst| host.poll(func, inst));
        let letters = kinds.map(|kind| if kind == Poll::Fuel { 'F' } else { 'E' });
        letters.collect()
    }

    fn assert_polls(config: &mut Config, wat: &str, places: usize) {
        for (setting, each) in [
            ((false, false), ""),
            ((true, false), "F"),
            ((false, true), "E"),
            ((true, true), "FE"),
        ] {
            assert_eq!(polls(config, setting, wat), each.repeat(places), "{wat}");
        }
    }

    #[test]
    fn entries_loops_and_large_bulk_operations_poll() {
        let (x, y) = ("(local.get 0)", "(local.get 1)");
        for (body, places) in [
            (String::new(), 1),
            ("(loop (br 0))".to_owned(), 2),
            (format!("(loop (loop (br_if 0 {x})) (br_if 0 {y}))"), 3),
            (format!("(memory.fill {x} {x} {y})"), 2),
            (format!("(memory.copy {x} {y} (i32.const 4096))"), 2),
            (format!("(memory.copy {x} {y} (i32.const 16))"), 1),
        ] {
            let wat = format!("(module (memory 1) (func (param i32 i32) {body}))");
            assert_polls(&mut Config::new(), &wat, places);
            assert_polls(Config::new().target("pulley32").unwrap(), &wat, places);
        }
    }

    #[test]
    fn inlined_polls_are_found_unless_a_handler_covers_them() {
        let module = |body: &str| {
            format!(
                "(module (func $spin (param i32) (loop (br_if 0 (local.get 0))))
                   (func (param i32) {body}))"
            )
        };
        let mut config = Config::new();
        config
            .compiler_inlining(wasmtime::Inlining::Yes)
            .wasm_exceptions(true);
        let call = "(call $spin (local.get 0))";
        assert_polls(&mut config, &module(call), 3);
        let covered = format!("(block (try_table (catch_all 0) {call}))");
        assert_polls(&mut config, &module(&covered), 1);
    }

    #[test]
    fn a_guest_cannot_forge_a_poll() {
        for test in [
            "(i64.ge_s (local.get 0) (i64.const 0))",
            "(i64.ge_u (i64.load (i32.const 0)) (local.get 0))",
            "(i64.ge_u (global.get 0) (local.get 0))",
        ] {
            let wat = format!(
                r#"(module (import "" "" (func $runtime)) (memory 1) (global (mut i64) (i64.const 0))
                     (func (param i64) (if {test} (then (call $runtime)))))"#
            );
            assert_polls(&mut Config::new(), &wat, 1);
        }
    }

    #[test]
    fn checks_show_in_the_function() {
        let wat = "(module (memory 1) (func (param i32) (drop (i32.load (local.get 0)))))";
        let has_checks = |config: &Config| translate(config, wat).0.guards.has_checks;
        assert!(!has_checks(&Config::new()));
        assert!(!has_checks(Config::new().consume_fuel(true)));
        assert!(has_checks(Config::new().memory_reservation(0)));
        assert!(has_checks(Config::new().signals_based_traps(false)));
    }
}
