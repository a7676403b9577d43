//! The whole pipeline for a frontend's functions, as the runners and the fuzzer use it.

use anyhow::Result;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use flyjib::{Host, Optimizer, Options, Report};

/// The passes before and after Cranelift's optimizer, or none for stock.
pub(crate) struct Stages {
    optimizer: Option<Optimizer>,
    isa: OwnedTargetIsa,
    has_late_passes: bool,
}

impl Stages {
    pub fn new(options: Option<Options>, isa: OwnedTargetIsa) -> Self {
        Self {
            has_late_passes: options.as_ref().is_some_and(Options::has_late_passes),
            optimizer: options.map(Optimizer::new),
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
        Ok(match &mut self.optimizer {
            Some(optimizer) => optimizer.run(func, &*self.isa, host)?,
            None => Report::default(),
        })
    }

    pub fn late(
        &mut self,
        func: &mut Function,
        host: &dyn Host,
        report: &mut Report,
    ) -> Result<()> {
        if let Some(optimizer) = self.optimizer.as_mut().filter(|_| self.has_late_passes) {
            optimizer.finish(func, &*self.isa, host, report)?;
        }
        Ok(())
    }
}
