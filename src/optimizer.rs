//! The entry point for Cranelift frontends.

use crate::{Error, Host, Options, Report};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_module::{FuncId, Module};
use flyjib_passes::Pipeline;

/// Optimizes one function after another. Keep one for each thread.
#[derive(Debug)]
pub struct Optimizer {
    pipeline: Pipeline,
}

impl Optimizer {
    /// An optimizer with these settings.
    pub fn new(options: Options) -> Self {
        Self {
            pipeline: Pipeline::new(options),
        }
    }

    /// Optimizes `func` for `isa`, which must be the one that then compiles it.
    ///
    /// On an error, `func` is as it was, and can still be compiled.
    pub fn run(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        host: &dyn Host,
    ) -> Result<Report, Error> {
        self.pipeline.run(func, isa, host)
    }

    /// Optimizes the function in `ctx`, and defines it in `module` as `id`.
    pub fn define_function<M: Module + ?Sized>(
        &mut self,
        module: &mut M,
        id: FuncId,
        ctx: &mut Context,
        host: &dyn Host,
    ) -> Result<Report, Error> {
        let report = self.run(&mut ctx.func, module.isa(), host)?;
        module
            .define_function(id, ctx)
            .map_err(|error| Error::Backend(Box::new(error)))?;
        Ok(report)
    }
}
