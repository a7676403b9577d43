//! The whole pipeline for a frontend's functions, as the runners and the fuzzer use it.

use anyhow::Result;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use flyjib::{Host, Options, Report};
use flyjib_passes::{BottomUp, Unit};

/// The passes before and after Cranelift's optimizer, or none for stock.
pub(crate) struct Stages {
    passes: Option<BottomUp>,
    isa: OwnedTargetIsa,
    has_late_passes: bool,
}

impl Stages {
    pub fn new(options: Option<Options>, isa: OwnedTargetIsa) -> Self {
        Self {
            has_late_passes: options.as_ref().is_some_and(Options::has_late_passes),
            passes: options.map(|options| BottomUp::new(options, 1)),
            isa,
        }
    }

    /// The target that must compile what [`late`](Self::late) leaves.
    pub fn lowering_isa(&self) -> Result<OwnedTargetIsa> {
        Ok(match self.has_late_passes {
            true => flyjib::lowering_isa(&*self.isa)?,
            false => self.isa.clone(),
        })
    }

    pub fn early(&mut self, func: &mut Function, host: &dyn Host) -> Result<Report> {
        Ok(match &mut self.passes {
            Some(passes) => passes.pipeline().run(func, &*self.isa, host)?,
            None => Report::default(),
        })
    }

    /// As [`early`](Self::early), for the functions of a module together. Stock has no reports.
    pub fn together(
        &mut self,
        functions: &mut [Function],
        host: &(dyn Host + Sync),
    ) -> Result<Vec<Report>> {
        let mut units = Vec::from_iter(functions.iter_mut().map(|func| Unit {
            func,
            is_final: true,
        }));
        let results = self
            .passes
            .iter_mut()
            .flat_map(|passes| passes.run(&mut units, &*self.isa, host));
        Ok(results.collect::<Result<_, _>>()?)
    }

    pub fn late(
        &mut self,
        func: &mut Function,
        host: &dyn Host,
        report: &mut Report,
    ) -> Result<()> {
        if let Some(passes) = self.passes.as_mut().filter(|_| self.has_late_passes) {
            passes.pipeline().finish(func, &*self.isa, host, report)?;
        }
        Ok(())
    }
}
