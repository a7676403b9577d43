//! Instantiates a program and calls its entry point.
//!
//! The guest runs asynchronously. That gives it a stack of the size that `-W` asks for, lets a
//! timeout end it while it waits, and is what async components need.

use super::guest::Guest;
use super::invoke;
use std::thread;
use wasmtime::component::Component;
use wasmtime::error::Context;
use wasmtime::{Error, Module, Result, Store, Trap, ensure};
use wasmtime_cli_flags::CommonOptions;
use wasmtime_wasi::{I32Exit, p2, p3};

pub enum Program {
    Module(Module),
    Component(Component),
}

/// One run of a guest. Its methods return the text of the results.
pub struct Launch<'a> {
    pub store: Store<Guest>,
    pub flags: &'a CommonOptions,
    /// Each module, and the name under which it serves imports.
    pub preloads: &'a [(&'a str, Module)],
    pub invoke: Option<&'a str>,
    pub args: &'a [String],
}

impl Launch<'_> {
    /// The timeout starts now.
    pub fn run(mut self, program: &Program) -> Result<String> {
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(async {
            let Some(timeout) = self.flags.wasm.timeout else {
                return self.start(program).await;
            };
            // A new epoch ends a guest that computes, and Tokio's timer one that waits.
            let engine = self.store.engine().clone();
            thread::spawn(move || {
                thread::sleep(timeout);
                engine.increment_epoch();
            });
            let result = tokio::time::timeout(timeout, self.start(program)).await;
            let result = result.unwrap_or_else(|_| Err(Error::new(Trap::Interrupt)));
            result.map_err(|error| match error.downcast_ref() {
                Some(Trap::Interrupt) => error.context(format!("timed out after {timeout:?}")),
                _ => error,
            })
        });
        // Dropping the runtime would wait for a call that blocks on the guest's behalf.
        runtime.shutdown_background();
        result
    }

    async fn start(&mut self, program: &Program) -> Result<String> {
        match program {
            Program::Module(module) => self.module(module).await,
            Program::Component(component) => self.component(component).await,
        }
    }

    async fn module(&mut self, main: &Module) -> Result<String> {
        let (store, flags) = (&mut self.store, &self.flags.wasm);
        let mut linker = Guest::module_linker(main.engine(), &self.flags.wasi)?;
        linker.allow_unknown_exports(flags.unknown_exports_allow == Some(true));
        for (name, module) in self.preloads {
            let result = linker.module_async(&mut *store, name, module).await;
            result.with_context(|| format!("cannot preload `{name}`"))?;
        }
        if flags.unknown_imports_trap == Some(true) {
            linker.define_unknown_imports_as_traps(main)?;
        }
        if flags.unknown_imports_default == Some(true) {
            linker.define_unknown_imports_as_default_values(&mut *store, main)?;
        }

        let instance = linker.instantiate_async(&mut *store, main).await?;
        if let Some(initialize) = instance.get_func(&mut *store, "_initialize") {
            let initialize = initialize.typed::<(), ()>(&*store);
            let initialize = initialize.context("cannot call `_initialize`")?;
            initialize.call_async(&mut *store, ()).await?;
        }
        let is_exported = |name: &&str| instance.get_func(&mut *store, name).is_some();
        let entry = ["", "_start"].into_iter().find(is_exported);
        match self.invoke.or(entry) {
            Some(name) => invoke::core(store, instance, name, self.args).await,
            // Instantiation may be all there is to it, as with a `start` function.
            None => Ok(String::new()),
        }
    }

    async fn component(&mut self, component: &Component) -> Result<String> {
        let (store, flags) = (&mut self.store, &self.flags.wasm);
        for (name, flag) in [
            ("unknown-exports-allow", flags.unknown_exports_allow),
            ("unknown-imports-default", flags.unknown_imports_default),
        ] {
            ensure!(
                flag != Some(true),
                "`-W {name}` is for modules, and this is a component"
            );
        }
        let mut linker = Guest::component_linker(component.engine(), &self.flags.wasi)?;
        if flags.unknown_imports_trap == Some(true) {
            linker.define_unknown_imports_as_traps(component)?;
        }

        let instance = linker.instantiate_async(&mut *store, component).await?;
        if let Some(call) = self.invoke {
            return invoke::component(store, component, instance, call, self.args).await;
        }
        let status = match p3::bindings::Command::new(&mut *store, &instance) {
            Ok(command) if self.flags.wasi.p3 != Some(false) => {
                let run = async |store: &_| command.wasi_cli_run().call_run(store).await;
                store.run_concurrent(run).await??
            }
            _ => {
                let command = p2::bindings::Command::new(&mut *store, &instance);
                let command = command.context("not a WASI command, so it needs `--invoke`")?;
                command.wasi_cli_run().call_run(store).await?
            }
        };
        match status {
            Ok(()) => Ok(String::new()),
            Err(()) => Err(I32Exit(1).into()),
        }
    }
}
