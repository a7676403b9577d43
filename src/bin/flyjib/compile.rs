//! `flyjib compile`.

use crate::files::{self, Input};
use crate::wasm::{Compiler, EngineFlags, Wasm};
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
        let output = files::output_for(&file, self.output, "cwasm")?;

        let compiler = Compiler::new(self.engine)?;
        let input = Input::read(&file)?;
        let wasm = Wasm::decode(&input)?;
        let artifact = compiler.compile(&input, &wasm, |engine| wasm.precompile(engine))?;
        files::write(&output, &artifact)
    }
}
