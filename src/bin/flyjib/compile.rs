//! `flyjib compile`.

use crate::input::Input;
use crate::output;
use crate::wasm::{self, Compiler, EngineFlags};
use anyhow::{Context, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The module or component, binary or text; `-` is stdin
    #[arg(required_unless_present = "print_passes")]
    file: Option<PathBuf>,

    /// Where to write [default: the input's name with `.cwasm`, in the current folder]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    #[command(flatten)]
    engine: EngineFlags,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let file = self.file.context("no input file")?;
        let output = output::path_for(&file, self.output, "cwasm")?;
        let input = Input::read(&file)?;
        let compiler = Compiler::new(self.engine, &input, &[&file], &[&output])?;
        let artifact = compiler.compile(&input, wasm::precompile)?;
        output::write(&output, &[artifact, compiler.stamp].concat())
    }
}
