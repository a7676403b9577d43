//! `OptimizingModule`, as a frontend meets it.

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, SourceLoc};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{
    DataDescription, FuncId, Linkage, Module, ModuleError, default_libcall_names,
};
use flyjib::{CallSite, CalleeFacts, Extent, Facts, Host, NoHost, OptimizingModule, Options};
use flyjib_passes::{BottomUp, Unit};
use std::borrow::Cow;
use std::sync::mpsc;

/// Each function reads a symbol of its own, which is the first that it names.
const SYMBOLS: &str = "
function u0:0(i64) -> i64 system_v {
    ss0 = explicit_slot 8
    gv0 = symbol u1:0
    fn0 = u0:1(i64) -> i64 system_v
block0(v0: i64):
    v1 = stack_addr.i64 ss0
    store v0, v1
    v2 = call fn0(v1)
    v3 = symbol_value.i64 gv0
    v4 = load.i64 v3
    v5 = iadd v2, v4
    return v5
}

function u0:1(i64) -> i64 system_v {
    gv0 = symbol u1:1
block0(v0: i64):
    v1 = symbol_value.i64 gv0
    v2 = load.i64 v1
    v3 = load.i64 v0
@0077 v4 = sdiv v2, v3
    return v4
}";

fn parse(text: &str) -> Vec<Function> {
    cranelift_reader::parse_functions(text).unwrap()
}

fn jit(level: &str) -> JITModule {
    JITModule::new(
        JITBuilder::with_flags(&[("opt_level", level)], default_libcall_names()).unwrap(),
    )
}

/// Declares [`SYMBOLS`], whose data are 1 and 600, and defines its functions in `order`.
fn define(module: &mut impl Module, linkage: Linkage, order: [usize; 2]) -> FuncId {
    for value in [1_u64, 600] {
        let mut data = DataDescription::new();
        data.define(value.to_ne_bytes().into());
        let id = module.declare_anonymous_data(false, false).unwrap();
        module.define_data(id, &data).unwrap();
    }
    let functions = parse(SYMBOLS);
    let ids = ["outer", "inner"].map(|name| {
        module
            .declare_function(name, linkage, &functions[0].signature)
            .unwrap()
    });
    for at in order {
        let mut context = Context::for_function(functions[at].clone());
        context.func.name = Default::default();
        module.define_function(ids[at], &mut context).unwrap();
    }
    ids[0]
}

#[test]
fn a_final_callee_is_inlined_with_its_own_symbols_in_any_order() {
    for (level, linkage, order, inlined) in [
        ("speed", Linkage::Export, [0, 1], 1),
        ("none", Linkage::Local, [1, 0], 1),
        ("speed", Linkage::Preemptible, [1, 0], 0),
    ] {
        let (sender, reports) = mpsc::channel();
        let mut module = OptimizingModule::new(jit(level))
            .on_report(move |_, report| sender.send(report.clone()).unwrap());
        let outer = define(&mut module, linkage, order);
        module.flush().unwrap().finalize_definitions().unwrap();
        // SAFETY: the function has this signature, and the module outlives the call.
        let outer = unsafe {
            std::mem::transmute::<*const u8, extern "C" fn(i64) -> i64>(
                module.get_finalized_function(outer),
            )
        };
        assert_eq!(outer(20), 31);
        let runs = Vec::from_iter(reports.try_iter().flat_map(|report| report.runs().to_vec()));
        assert_eq!(
            runs.iter()
                .filter_map(|run| run.stats.get("calls inlined"))
                .sum::<u64>(),
            inlined
        );
        assert_eq!(
            runs.iter().any(|run| run.pass == "local-dataflow"),
            level == "none"
        );
    }
}

#[test]
fn a_bad_definition_is_refused_at_once() {
    let mut module = OptimizingModule::new(jit("speed"));
    let outer = define(&mut module, Linkage::Local, [0, 1]);
    let func = parse(SYMBOLS).remove(0);
    let import = module
        .declare_function("import", Linkage::Import, &func.signature)
        .unwrap();
    let mut error = |id, func: &Function| {
        module
            .define_function(id, &mut Context::for_function(func.clone()))
            .unwrap_err()
    };
    assert!(matches!(
        error(outer, &func),
        ModuleError::DuplicateDefinition(_)
    ));
    assert!(matches!(
        error(import, &func),
        ModuleError::InvalidImportDefinition(_)
    ));
    let invalid = parse("function %f() -> i64 {\nblock0:\nreturn\n}").remove(0);
    assert!(matches!(
        error(outer, &invalid),
        ModuleError::Compilation(_)
    ));
}

fn optimize(mut functions: Vec<Function>, threads: usize) -> Vec<Function> {
    let mut units = Vec::from_iter(functions.iter_mut().map(|func| Unit {
        func,
        is_final: true,
    }));
    let results = BottomUp::new(Options::default().verify_each(true), threads).run(
        &mut units,
        jit("speed").isa(),
        &NoHost,
    );
    assert!(results.iter().all(Result::is_ok), "{results:?}");
    functions
}

#[test]
fn an_inlined_trap_keeps_its_source_location() {
    let outer = optimize(parse(SYMBOLS), 1).remove(0);
    let mut insts = outer
        .layout
        .blocks()
        .flat_map(|block| outer.layout.block_insts(block));
    let division = insts
        .find(|&inst| outer.dfg.insts[inst].opcode().can_trap())
        .unwrap();
    assert_eq!(outer.srcloc(division), SourceLoc::new(0x77));
}

#[test]
fn the_output_is_the_same_on_any_number_of_threads() {
    // A tree of calls, whose leaves call the root again.
    let function = |number: u32| {
        let [left, right] = [1, 2].map(|side| {
            Some(2 * number + side)
                .filter(|&callee| callee < 2000)
                .unwrap_or(0)
        });
        format!(
            "function u0:{number}(i64) -> i64 {{
                fn0 = u0:{left}(i64) -> i64
                fn1 = u0:{right}(i64) -> i64
            block0(v0: i64):
                v1 = iconst.i64 {number}
                v2 = iadd v0, v1
                v3 = call fn0(v2)
                v4 = call fn1(v3)
                return v4
            }}\n"
        )
    };
    let functions = parse(&String::from_iter((0..2000).map(function)));
    let alone = optimize(functions.clone(), 1);
    assert!(alone != functions);
    assert!(alone == optimize(functions, 4));
}

/// Knows `%fill` by its second argument, and `%show` at every call.
struct Generic;

impl Host for Generic {
    fn callee(&self, call: &CallSite) -> Option<Cow<'_, CalleeFacts>> {
        Some(Cow::Owned(match call.args {
            [_, size] => CalleeFacts::new().initializes(0, Extent::first(size.as_u32())),
            _ => CalleeFacts::new().takes(0, CalleeFacts::REST),
        }))
    }

    fn accesses_never_trap(&self) -> bool {
        true
    }
}

#[test]
fn a_host_s_answers_are_printed_where_they_agree() {
    let functions = parse(
        "function %f(i64, i64, i64) {
            fn0 = %fill(i64, i64)
            fn1 = %show(i64)
        block0(v0: i64, v1: i64, v2: i64):
            call fn0(v0, v1)
            call fn0(v0, v2)
            call fn1(v0)
            call fn1(v1)
            return
        }",
    );
    let printed = Facts::of(&Generic, &functions).to_string();
    assert_eq!(
        printed,
        "; host: accesses-never-trap\n; callee %show: takes(0)\n"
    );

    let text = include_str!("filetests/cheap-polls/fuel.clif");
    let facts = Facts::parse(text).unwrap();
    assert!(facts.to_string().contains("; poll "));
    assert_eq!(Facts::of(&facts, &parse(text)), facts);
}
