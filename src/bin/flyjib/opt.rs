//! `flyjib opt`.

mod gpu;
mod source;
mod target;

use crate::diagnostics::{DiagnosticFlags, Diagnostics};
use crate::files::{self, Input};
use anyhow::{Context as _, Result, anyhow, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use flyjib::Optimizer;
use flyjib::cli::{PassFlags, contain_panic};
use source::Source;
use std::path::PathBuf;
use target::Header;

#[derive(clap::Args)]
pub struct Args {
    /// The CLIF file; `-` is stdin
    #[arg(required_unless_present = "print_passes")]
    file: Option<PathBuf>,

    /// Where to write
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,

    /// What to write
    #[arg(long, value_enum, default_value = "clif")]
    emit: Emit,

    /// A triple and any CPU flags, as on a `target` line, or `simd-gpu` and any of its settings
    /// [default: the file's, or this machine]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,

    #[command(flatten)]
    passes: PassFlags,

    #[command(flatten)]
    diagnostics: DiagnosticFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// CLIF that is valid input again
    Clif,
    /// A listing of the machine code
    Asm,
    /// The def-use chains of the code for `simd-gpu`
    Chains,
}

/// How far Cranelift takes a function after our passes.
#[derive(Clone, Copy)]
enum Stage {
    Passes,
    Optimized,
    Compiled,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        flyjib::cli::install_plain_logger();
        let diagnostics = Diagnostics::new(self.diagnostics, &self.passes);
        let gpu = gpu::options(self.target.as_deref())?;
        ensure!(
            gpu.is_some() || self.emit != Emit::Chains,
            "`--emit chains` needs `--target simd-gpu`"
        );
        // The standard passes aim at a CPU.
        let wanted = gpu.is_none() || self.passes.passes.is_some();
        let options = diagnostics.options(&self.passes)?.filter(|_| wanted);
        let mut optimizer = options.map(Optimizer::new);
        let stage = match (self.emit, &self.passes.passes) {
            _ if gpu.is_some() => Stage::Passes,
            (Emit::Asm | Emit::Chains, _) => Stage::Compiled,
            (Emit::Clif, Some(_)) => Stage::Passes,
            (Emit::Clif, None) => Stage::Optimized,
        };

        let input = Input::read(&self.file.context("no input file")?)?;
        let text = input.text()?;
        let (header, functions) = Header::extract(&input.name, &text)?;
        let target = header.choose(self.target.as_deref().filter(|_| gpu.is_none()))?;
        let source = Source::parse(&input.name, &functions)?;
        let isa = &*target.isa;
        source.verify(isa)?;

        let mut output = String::new();
        if self.emit == Emit::Clif {
            let tests = if source.has_run_test {
                "test run\n"
            } else {
                ""
            };
            output = format!("{tests}{}{}\n", target.header, source.facts);
        }
        let gpu = gpu.filter(|_| self.emit != Emit::Clif);
        let mut kernels = Vec::new();
        diagnostics.cover(|| {
            for (index, mut item) in (0..).zip(source.items) {
                let name = item.func.name.to_string();
                let place = || format!("{}:{}: {name}", input.name, item.line);
                if let Some(optimizer) = &mut optimizer {
                    let report = optimizer.run(&mut item.func, isa, &source.facts);
                    diagnostics.add((0, index), &name, &report.with_context(place)?);
                }
                if gpu.is_some() {
                    kernels.push((item.line, item.func));
                    continue;
                }
                output += if index > 0 { "\n" } else { "" };
                output += &contain_panic(|| finish(item.func, isa, stage))
                    .unwrap_or_else(|message| {
                        Err(anyhow!("Cranelift cannot compile it: {message}"))
                    })
                    .with_context(place)?;
                if self.emit == Emit::Clif {
                    output += &item.run_lines;
                }
            }
            Ok(())
        })?;
        if let Some(options) = gpu {
            output = gpu::listing(&input.name, kernels, &options, self.emit)?;
        }
        files::write(&self.output, output.as_bytes())
    }
}

fn finish(func: Function, isa: &dyn TargetIsa, stage: Stage) -> Result<String> {
    let mut context = Context::for_function(func);
    match stage {
        Stage::Passes => {}
        Stage::Optimized => context.optimize(isa, &mut Default::default())?,
        Stage::Compiled => {
            let heading = format!("; function {}", context.func.name);
            context.set_disasm(true);
            let code = context.compile(isa, &mut Default::default());
            let listing = code.map_err(|error| error.inner)?.vcode.as_deref();
            return Ok(format!("{heading}\n{}", listing.unwrap_or_default()));
        }
    }
    Ok(context.func.to_string())
}
