//! What the suites of frontend code share: their files, and how their compilation is timed.

use super::clock::timed;
use super::native_isa;
use super::sampling::{Effort, Series};
use crate::tally::find_files;
use anyhow::Result;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use flyjib::{Facts, Optimizer, Options};
use std::path::{Path, PathBuf};

/// The programs in `benches/SUITE`, in order.
pub(super) fn files(suite: &str, extension: &str) -> Result<Vec<PathBuf>> {
    let benches = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("benches");
    find_files(&benches.join(suite), extension)
}

/// One program, as stock compiles it and as the passes get it.
pub(super) struct Compilation<'a> {
    pub for_stock: &'a [Function],
    pub for_passes: &'a [Function],
    pub facts: &'a Facts,
}

impl Compilation<'_> {
    /// The times of stock's compilation, of `pass` alone, and of the passes of `options` with the
    /// compilation that follows them.
    pub fn measure(&self, pass: &str, options: &Options, effort: Effort) -> Result<Vec<Series>> {
        const STOCK: usize = 0;
        const ALONE: usize = 1;
        let (none, alone) = (
            Options::default().no_passes(),
            Options::default().only([pass])?,
        );
        let mut optimizers = [none, alone, options.clone()].map(Optimizer::new);
        let (isa, mut context) = (native_isa()?, Context::new());
        effort.interleave(optimizers.len(), |side| {
            let functions = match side {
                STOCK => self.for_stock.to_vec(),
                _ => self.for_passes.to_vec(),
            };
            let (result, time) = timed(|| -> Result<()> {
                for mut func in functions {
                    optimizers[side].run(&mut func, &*isa, self.facts)?;
                    if side != ALONE {
                        context.clear();
                        context.func = func;
                        let code = context.compile(&*isa, &mut Default::default());
                        code.map_err(|error| error.inner)?;
                    }
                }
                Ok(())
            });
            result.map(|()| time)
        })
    }
}
