//! Runs the modules and calls of a `.wast` script. `wasmtime-wast` has no release for this Wasmtime.

use std::collections::HashMap;
use wasmtime::error::Context;
use wasmtime::{Engine, ExternRef, Instance, Linker, Module, Result, Store, Val};
use wast::core::{AbstractHeapType, HeapType, WastArgCore};
use wast::lexer::Lexer;
use wast::parser::{self, ParseBuffer};
use wast::token::Id;
use wast::{Wast, WastArg, WastDirective, WastExecute, WastInvoke};

/// What the scripts import.
const SPECTEST: &str = r#"(module
    (func (export "print")) (func (export "print_i32") (param i32)) (func (export "print_i64") (param i64))
    (func (export "print_f32") (param f32)) (func (export "print_f64") (param f64))
    (func (export "print_i32_f32") (param i32 f32)) (func (export "print_f64_f64") (param f64 f64))
    (global (export "global_i32") i32 (i32.const 666)) (global (export "global_i64") i64 (i64.const 666))
    (global (export "global_f32") f32 (f32.const 666.6)) (global (export "global_f64") f64 (f64.const 666.6))
    (table (export "table") 10 20 funcref) (table (export "table64") i64 10 20 funcref) (memory (export "memory") 1 2))"#;

struct Session {
    store: Store<()>,
    linker: Linker<()>,
    /// By name. The latest is also under none.
    instances: HashMap<Option<String>, Instance>,
}

/// The results or the error of each directive that runs something.
pub fn run(engine: &Engine, text: &str) -> Result<Vec<Result<String, String>>> {
    let mut lexer = Lexer::new(text);
    lexer.allow_confusing_unicode(true);
    let buffer = ParseBuffer::new_with_lexer(lexer)?;
    // Some scripts of old proposals are in a syntax that has changed since.
    let directives = parser::parse::<Wast>(&buffer).map_or(Vec::new(), |script| script.directives);

    let (mut linker, mut store) = (Linker::new(engine), Store::new(engine, ()));
    let spectest = Instance::new(&mut store, &Module::new(engine, SPECTEST)?, &[])?;
    linker
        .allow_shadowing(true)
        .instance(&mut store, "spectest", spectest)?;
    let mut session = Session {
        store,
        linker,
        instances: HashMap::new(),
    };
    let outcomes = directives
        .into_iter()
        .filter_map(|directive| session.follow(directive));
    Ok(Vec::from_iter(outcomes.map(|outcome| {
        outcome.map_err(|error| error.root_cause().to_string())
    })))
}

impl Session {
    fn follow(&mut self, directive: WastDirective) -> Option<Result<String>> {
        use WastDirective::*;
        Some(match directive {
            Module(mut module) => self.instantiate(module.name(), &module.encode().ok()?),
            Register { name, module, .. } => self.register(name, module),
            Invoke(call) | AssertExhaustion { call, .. } => self.invoke(call),
            AssertReturn { exec, .. } | AssertTrap { exec, .. } | AssertException { exec, .. } => {
                match exec {
                    WastExecute::Invoke(call) => self.invoke(call),
                    WastExecute::Wat(mut module) => self.instantiate(None, &module.encode().ok()?),
                    WastExecute::Get { .. } => return None,
                }
            }
            _ => return None,
        })
    }

    fn instantiate(&mut self, name: Option<Id>, binary: &[u8]) -> Result<String> {
        let module = Module::new(self.store.engine(), binary)?;
        let instance = self.linker.instantiate(&mut self.store, &module)?;
        self.instances
            .extend([None, name].map(|name| (name.map(|id| id.name().to_owned()), instance)));
        Ok(String::new())
    }

    fn instance(&self, name: Option<Id>) -> Result<Instance> {
        self.instances
            .get(&name.map(|id| id.name().to_owned()))
            .copied()
            .context("no such instance")
    }

    fn register(&mut self, name: &str, module: Option<Id>) -> Result<String> {
        let instance = self.instance(module)?;
        self.linker
            .instance(&mut self.store, name, instance)
            .map(|_| String::new())
    }

    fn invoke(&mut self, call: WastInvoke) -> Result<String> {
        let func = self
            .instance(call.module)?
            .get_func(&mut self.store, call.name)
            .context("no such function")?;
        let args = call
            .args
            .iter()
            .map(|arg| self.value(arg))
            .collect::<Result<Vec<_>>>()?;
        let mut results = vec![Val::I32(0); func.ty(&self.store).results().len()];
        func.call(&mut self.store, &args, &mut results)?;
        let text = |value: &Val| match value.ref_() {
            Some(reference) => format!("null: {} ", reference.is_null()),
            None => format!("{value:?} "),
        };
        Ok(results.iter().map(text).collect())
    }

    fn value(&mut self, arg: &WastArg) -> Result<Val> {
        let WastArg::Core(arg) = arg else {
            wasmtime::bail!("a component's value");
        };
        Ok(match arg {
            WastArgCore::I32(value) => Val::I32(*value),
            WastArgCore::I64(value) => Val::I64(*value),
            WastArgCore::F32(value) => Val::F32(value.bits),
            WastArgCore::F64(value) => Val::F64(value.bits),
            WastArgCore::V128(value) => Val::V128(u128::from_le_bytes(value.to_le_bytes()).into()),
            WastArgCore::RefExtern(value) => {
                Val::ExternRef(Some(ExternRef::new(&mut self.store, *value)?.into()))
            }
            WastArgCore::RefNull(HeapType::Abstract {
                ty: AbstractHeapType::Func,
                ..
            }) => Val::FuncRef(None),
            WastArgCore::RefNull(HeapType::Abstract {
                ty: AbstractHeapType::Extern,
                ..
            }) => Val::ExternRef(None),
            WastArgCore::RefNull(_) | WastArgCore::RefHost(_) => Val::AnyRef(None),
        })
    }
}
