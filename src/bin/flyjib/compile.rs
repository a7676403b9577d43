//! `flyjib compile`.

use crate::files::{self, Input};
use crate::wasm::{Compiler, EngineFlags, Wasm};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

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
        let output = self.output.or_else(|| default_output(&file));
        let output = output.context("name the output file with `-o`")?;
        files::ensure_apart(&file, &output)?;

        let compiler = Compiler::new(self.engine)?;
        let input = Input::read(&file)?;
        let wasm = Wasm::decode(&input)?;
        let artifact = compiler.compile(&input, &wasm, |engine| match &wasm {
            Wasm::Module(binary) => engine.precompile_module(binary),
            Wasm::Component(binary) => engine.precompile_component(binary),
        })?;
        files::write(&output, &artifact)
    }
}

fn default_output(file: &Path) -> Option<PathBuf> {
    let name = file.file_name().filter(|&name| name != "-")?;
    Some(Path::new(name).with_extension("cwasm"))
}
