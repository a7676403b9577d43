//! Takes a function from the early passes to machine code, with all that is appended to that.

use super::Parts;
use super::appendix::{Appendix, Copies, Stubs};
use super::host::WasmtimeHost;
use super::stencil::{self, Parameters, Stencil};
use crate::{Error, Optimizer, Report};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;

pub(super) struct Lowering<'a> {
    pub isa: &'a dyn TargetIsa,
    /// The twin that compiles what the late passes leave, if any run.
    pub twin: Option<&'a dyn TargetIsa>,
    pub host: &'a WasmtimeHost,
    pub optimizer: &'a mut Optimizer,
    pub context: &'a mut Context,
    /// Whether the CLIF is wanted too.
    pub keeps_parts: bool,
}

impl Lowering<'_> {
    /// The blob of `func`, which had the parameters `original` when it came, and the CLIF that this
    /// is made of. The late passes are added to `report`.
    pub fn run(
        &mut self,
        mut func: Function,
        original: &Parameters,
        report: &mut Report,
    ) -> Result<(Vec<u8>, Option<Parts>), Error> {
        let entries = report
            .runs()
            .iter()
            .flat_map(|run| &run.fast_copies)
            .flat_map(|copy| &copy.separable);
        let entries = Vec::from_iter(entries.copied());
        let (copies, kept) = Copies::outline(&mut func, &entries, self.isa, |copy| {
            self.compile_copy(copy, report)
        })
        .unzip();
        if self.twin.is_some() {
            (self.optimizer).finish(&mut func, self.isa, self.host, report)?;
        }
        copies.iter().for_each(|copies| copies.localize(&mut func));
        let wants_stubs = self.host.wants_stubs(report);
        let stubs = wants_stubs.then(|| Stubs::prepare(&mut func, self.isa));
        if Parameters::of(&func) != *original {
            let cause = "a pass changed its callee names or its base source location";
            return Err(Error::Backend(cause.into()));
        }

        let unchecked = (copies.as_ref())
            .and_then(|copies| copies.unchecked(&func, |func| self.compile(func.clone()).ok()));
        let (main, code) = match unchecked {
            Some((func, code)) => (self.keep(&func), code),
            None => (self.keep(&func), self.compile(func)?),
        };
        let stubs = stubs.flatten();
        let linked = Appendix { stubs, copies }.link(code);
        let (blob, appended_bytes) = linked.map_err(|cause| Error::Backend(cause.into()))?;
        let parts = main.map(|main| Parts {
            main,
            copies: kept.into_iter().flatten().flatten().collect(),
            appended_bytes,
        });
        Ok((blob, parts))
    }

    /// A failure here is met again, and reported, when the copy stays in its function.
    fn compile_copy(
        &mut self,
        mut copy: Function,
        report: &mut Report,
    ) -> Option<(Stencil, Option<Function>)> {
        if self.twin.is_some() {
            let pipeline = self.optimizer.pipeline();
            (pipeline.finish_part(&mut copy, self.isa, &self.host.of_copy(), report)).ok()?;
        }
        let kept = self.keep(&copy);
        Some((self.compile(copy).ok()?, kept))
    }

    fn compile(&mut self, func: Function) -> Result<Stencil, Error> {
        let isa = (self.twin.unwrap_or(self.isa), self.twin.is_some());
        stencil::compile(func, isa, self.context)
    }

    fn keep(&self, func: &Function) -> Option<Function> {
        self.keeps_parts.then(|| func.clone())
    }
}
