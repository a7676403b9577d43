//! A `Module` that optimizes all its functions together.

use crate::optimizer::middle_isa;
use crate::{Error, Host, NoHost, Options, Report};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValue, Signature, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleError, ModuleReloc,
    ModuleResult,
};
use flyjib_passes::{BottomUp, Unit};
use std::fmt;
use std::num::NonZero;
use std::ops::Deref;
use std::sync::LazyLock;

/// Wraps a frontend's own [`Module`], and holds each function back until [`flush`](Self::flush) or
/// [`finish`](Self::finish). It then optimizes them together, callees first, and defines them.
///
/// So `define_function` compiles nothing yet, and leaves no code in its `Context`. The host knows each
/// function as `u0:ID`, whatever name it had. The late passes run as in
/// [`Optimizer::define_function`](crate::Optimizer::define_function).
pub struct OptimizingModule<M, H = NoHost> {
    inner: M,
    host: H,
    passes: BottomUp,
    pending: Vec<(FuncId, Function)>,
    defined: EntitySet<FuncId>,
    listener: Option<Listener>,
}

type Listener = Box<dyn FnMut(FuncId, &Report) + Send>;

impl<M: Module> OptimizingModule<M> {
    /// Wraps `inner`, with the standard passes and no facts.
    pub fn new(inner: M) -> Self {
        Self::with(inner, Options::default(), NoHost)
    }
}

impl<M: Module, H: Host + Sync> OptimizingModule<M, H> {
    /// Wraps `inner`. The host need describe only the callees that are not defined here.
    pub fn with(inner: M, options: Options, host: H) -> Self {
        // Asking reads files, which takes as long as compiling a small function.
        static THREADS: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        Self {
            inner,
            host,
            passes: BottomUp::new(options, *THREADS),
            pending: Vec::new(),
            defined: EntitySet::new(),
            listener: None,
        }
    }

    /// Calls `listener` for each function that has been optimized, in the order of definition.
    #[must_use]
    pub fn on_report(mut self, listener: impl FnMut(FuncId, &Report) + Send + 'static) -> Self {
        self.listener = Some(Box::new(listener));
        self
    }

    /// The host, for facts that become known along the way.
    pub fn host_mut(&mut self) -> &mut H {
        &mut self.host
    }

    /// Optimizes and defines the functions that wait, and lends out the wrapped module. Later
    /// functions may still inline these.
    ///
    /// A function on which a pass fails is defined as it came. The first error is returned once
    /// all others are defined.
    pub fn flush(&mut self) -> Result<&mut M, Error> {
        let middle = middle_isa(self.inner.isa(), self.passes.pipeline().options())?;
        let mut pending = std::mem::take(&mut self.pending);
        let declarations = self.inner.declarations();
        let mut units = Vec::from_iter(pending.iter_mut().map(|(id, func)| Unit {
            is_final: declarations.get_function_decl(*id).linkage.is_final(),
            func,
        }));
        let isa = middle.as_deref().unwrap_or(self.inner.isa());
        let results = self.passes.run(&mut units, isa, &self.host);
        let (mut context, mut outcome) = (Context::new(), Ok(()));
        for ((id, func), result) in pending.into_iter().zip(results) {
            context.clear();
            context.func = func;
            let result = result.and_then(|mut report| {
                if let Some(isa) = middle.as_deref() {
                    (self.passes.pipeline()).finish(
                        &mut context.func,
                        isa,
                        &self.host,
                        &mut report,
                    )?;
                }
                self.listener
                    .iter_mut()
                    .for_each(|listener| listener(id, &report));
                Ok(())
            });
            let defined = self.inner.define_function(id, &mut context);
            let defined = defined.map_err(|error| Error::Backend(Box::new(error)));
            outcome = outcome.and(result).and(defined);
        }
        outcome.map(|()| &mut self.inner)
    }

    /// Flushes, and gives the wrapped module back.
    pub fn finish(mut self) -> Result<M, Error> {
        self.flush()?;
        Ok(self.inner)
    }

    /// Refuses what the wrapped module would, while the caller can still tell which call it was.
    #[expect(clippy::result_large_err, reason = "it is the error of `Module`")]
    fn claim(&mut self, id: FuncId) -> ModuleResult<()> {
        let declaration = self.inner.declarations().get_function_decl(id);
        let name = || declaration.linkage_name(id).into_owned();
        if !declaration.linkage.is_definable() {
            return Err(ModuleError::InvalidImportDefinition(name()));
        }
        match self.defined.insert(id) {
            true => Ok(()),
            false => Err(ModuleError::DuplicateDefinition(name())),
        }
    }
}

impl<M: Module, H: Host + Sync> Module for OptimizingModule<M, H> {
    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        _: &mut ControlPlane,
    ) -> ModuleResult<()> {
        ctx.verify_if(self.inner.isa())?;
        self.claim(id)?;
        let mut func = ctx.func.clone();
        func.name = UserFuncName::user(0, id.as_u32());
        self.pending.push((id, func));
        Ok(())
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.claim(id)?;
        self.inner
            .define_function_bytes(id, alignment, bytes, relocs)
    }

    fn isa(&self) -> &dyn TargetIsa {
        self.inner.isa()
    }

    fn declarations(&self) -> &ModuleDeclarations {
        self.inner.declarations()
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        self.inner.declare_function(name, linkage, signature)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        self.inner.declare_anonymous_function(signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        self.inner.declare_data(name, linkage, writable, tls)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        self.inner.declare_anonymous_data(writable, tls)
    }

    fn declare_func_in_func(&mut self, id: FuncId, func: &mut Function) -> FuncRef {
        self.inner.declare_func_in_func(id, func)
    }

    fn declare_data_in_func(&self, id: DataId, func: &mut Function) -> GlobalValue {
        self.inner.declare_data_in_func(id, func)
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        self.inner.define_data(id, data)
    }
}

impl<M, H> Deref for OptimizingModule<M, H> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}

impl<M, H> fmt::Debug for OptimizingModule<M, H> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("OptimizingModule");
        fields
            .field("pending", &self.pending.len())
            .finish_non_exhaustive()
    }
}
