//! The entry point for Cranelift frontends.

use crate::{Error, Host, Options, Report};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::OptLevel;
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

    /// Runs the early passes on `func`, for `isa`, which must be the one that then compiles it or
    /// is given to [`finish`](Self::finish).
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

    /// After [`run`](Self::run), runs Cranelift's optimizer as `isa` sets it and then the late
    /// passes, and adds those to `report`.
    ///
    /// Compile the result with [`lowering_isa`]: any other optimizes it again, which is correct but
    /// undoes the late passes. If one of them fails, `func` can still be compiled.
    pub fn finish(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        host: &dyn Host,
        report: &mut Report,
    ) -> Result<(), Error> {
        self.pipeline.finish(func, isa, host, report)
    }

    #[cfg(feature = "_seam")]
    pub(crate) fn pipeline(&mut self) -> &mut Pipeline {
        &mut self.pipeline
    }

    /// Optimizes the function in `ctx`, and defines it in `module` as `id`.
    ///
    /// If the module's `opt_level` is `none`, this runs Cranelift's optimizer and the late passes
    /// too. Otherwise the module runs that optimizer last, and the late passes are left out.
    pub fn define_function<M: Module + ?Sized>(
        &mut self,
        module: &mut M,
        id: FuncId,
        ctx: &mut Context,
        host: &dyn Host,
    ) -> Result<Report, Error> {
        // With no name of its own it would pass for the module's first function.
        if ctx.func.name == UserFuncName::default() {
            ctx.func.name = UserFuncName::user(0, id.as_u32());
        }
        let report = match middle_isa(module.isa(), self.pipeline.options())? {
            Some(isa) => {
                let mut report = self.run(&mut ctx.func, &*isa, host)?;
                self.finish(&mut ctx.func, &*isa, host, &mut report)?;
                report
            }
            None => self.run(&mut ctx.func, module.isa(), host)?,
        };
        module
            .define_function(id, ctx)
            .map_err(|error| Error::Backend(Box::new(error)))?;
        Ok(report)
    }
}

/// A twin of `isa` that compiles what [`Optimizer::finish`] leaves, and optimizes nothing again.
pub fn lowering_isa(isa: &dyn TargetIsa) -> Result<OwnedTargetIsa, Error> {
    twin(isa, OptLevel::None)
}

/// The twin for the passes and Cranelift's optimizer, if a module with `isa` leaves room for the late
/// passes. The module canonicalizes NaNs, if it is set to.
pub(crate) fn middle_isa(
    isa: &dyn TargetIsa,
    options: &Options,
) -> Result<Option<OwnedTargetIsa>, Error> {
    let only_lowers = isa.flags().opt_level() == OptLevel::None;
    (only_lowers && options.has_late_passes())
        .then(|| twin(isa, OptLevel::Speed))
        .transpose()
}

/// `isa` at another level, and without NaN canonicalization, which is wanted only once.
fn twin(isa: &dyn TargetIsa, level: OptLevel) -> Result<OwnedTargetIsa, Error> {
    let level = level.to_string();
    let changes = [
        ("opt_level", &*level),
        ("enable_nan_canonicalization", "false"),
    ];
    flyjib_passes::twin(isa, &changes)
}
