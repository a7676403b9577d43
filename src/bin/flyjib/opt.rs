//! `flyjib opt`.

pub mod gpu;
mod print;
pub mod source;
pub mod target;

use crate::diagnostics::{DiagnosticFlags, Diagnostics};
use crate::input::Input;
use crate::output;
use anyhow::{Context as _, Result, anyhow};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use flyjib::cli::{Logger, PassFlags, Progress, contain_panic};
use flyjib::{Facts, Options, Spills};
use flyjib_passes::{BottomUp, Unit};
use source::{Item, Source};
use std::collections::HashSet;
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

    /// Optimize the functions together, as an `OptimizingModule` does
    #[arg(long)]
    module: bool,

    #[command(flatten)]
    passes: PassFlags,

    #[command(flatten)]
    diagnostics: DiagnosticFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Emit {
    /// CLIF that is valid input again
    Clif,
    /// A listing of the machine code
    Asm,
    /// Each block's def-use chains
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
        Logger::new(None).install();
        let diagnostics = Diagnostics::new(self.diagnostics, &self.passes, None);
        let gpu = gpu::options(self.target.as_deref())?;
        // The standard passes aim at a CPU.
        let wanted = gpu.is_none() || self.passes.passes.is_some();
        let mut options = diagnostics.options(&self.passes)?.filter(|_| wanted);
        let is_chosen = self.passes.passes.is_some();
        if self.emit == Emit::Chains && !is_chosen {
            // The chains are those that this pass starts from.
            options = options.map(|all| all.skip("local-dataflow")).transpose()?;
        }
        let goes_on = gpu.is_none() && (self.emit == Emit::Asm || !is_chosen);
        let has_late_passes =
            gpu.is_none() && options.as_ref().is_some_and(Options::has_late_passes);
        let mut passes = options.map(|options| BottomUp::new(options, 1));

        let file = self.file.context("no input file")?;
        output::ensure_apart(&[&file], &diagnostics.outputs_with(&[&self.output]))?;
        let input = Input::read(&file)?;
        let (header, functions) = Header::extract(&input.name, input.clif()?)?;
        let target = header.choose(self.target.as_deref().filter(|_| gpu.is_none()))?;
        let mut source = Source::parse(&input.name, &functions)?;
        let isa = &*target.isa;
        source.verify(isa)?;
        let lowering = flyjib::lowering_isa(isa)?;
        // What runs Cranelift's optimizer, and what compiles the result.
        let middle = if goes_on { isa } else { &*lowering };
        let last = if has_late_passes { &*lowering } else { isa };
        let stage = match self.emit {
            Emit::Asm if gpu.is_none() => Stage::Compiled,
            _ if goes_on && !has_late_passes => Stage::Optimized,
            _ => Stage::Passes,
        };
        let counts_spills = gpu.is_none() && diagnostics.counts_spills();

        let (mut output, mut changed) = (String::new(), HashSet::new());
        let gpu = gpu.filter(|_| self.emit != Emit::Clif);
        let mut kernels = Vec::new();
        diagnostics.cover(&input.name, None, || {
            let _progress =
                Progress::start("Optimizing", Some(source.items.len() as u64), "functions");
            let stock = |item: &Item| counts_spills.then(|| spills(&item.func, isa)).flatten();
            let stocks = Vec::from_iter(source.items.iter().map(stock));
            let mut units = Vec::from_iter(source.items.iter_mut().map(|item| Unit {
                func: &mut item.func,
                is_final: true,
            }));
            let together = passes.as_mut().filter(|_| self.module);
            let mut reports = together
                .into_iter()
                .flat_map(|all| all.run(&mut units, isa, &source.facts))
                .collect::<Vec<_>>()
                .into_iter();
            for ((index, mut item), stock) in (0..).zip(source.items).zip(stocks) {
                let name = item.func.name.to_string();
                let place = || format!("{}:{}: {name}", input.name, item.line);
                if let Some(optimizer) = passes.as_mut().map(BottomUp::pipeline) {
                    let (func, host) = (&mut item.func, &source.facts);
                    let report = reports
                        .next()
                        .unwrap_or_else(|| optimizer.run(func, isa, host));
                    let mut report = report.with_context(place)?;
                    if has_late_passes {
                        contain_panic(|| optimizer.finish(func, middle, host, &mut report))
                            .map_err(|message| anyhow!(message))?
                            .with_context(place)?;
                    }
                    changed.extend(report.changed().then(|| name.clone()));
                    diagnostics.add((0, index), &name, &report, |at| Some(item.line_of(at)));
                }
                if let Some(stock) = stock
                    && let Some(ours) = spills(&item.func, last)
                {
                    diagnostics.add_spills(stock, ours);
                }
                Progress::advance();
                if gpu.is_some() {
                    kernels.push((item.line, item.func));
                    continue;
                }
                output += if index > 0 { "\n" } else { "" };
                let chains = Some(&source.facts).filter(|_| self.emit == Emit::Chains);
                output += &contain_panic(|| finish(item.func, last, stage, chains))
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
        if self.emit == Emit::Clif {
            let tests = if source.has_run_test {
                "test run\n"
            } else {
                ""
            };
            let facts = print::facts(&source.facts, &changed);
            output = format!("{tests}{}{facts}\n{output}", target.header);
        }
        output::write(&self.output, output.as_bytes())
    }
}

/// None if Cranelift cannot compile the function.
fn spills(func: &Function, isa: &dyn TargetIsa) -> Option<Spills> {
    contain_panic(|| Spills::count(func, isa)).ok()?.ok()
}

/// `func` after Cranelift's optimizer.
pub fn optimized(func: Function, isa: &dyn TargetIsa) -> Result<Function> {
    let mut context = Context::for_function(func);
    context.optimize(isa, &mut Default::default())?;
    Ok(context.func)
}

/// The function's text at `stage`, or its chains if there are facts for those.
fn finish(
    func: Function,
    isa: &dyn TargetIsa,
    stage: Stage,
    chains: Option<&Facts>,
) -> Result<String> {
    let func = &match stage {
        Stage::Passes => func,
        Stage::Optimized => optimized(func, isa)?,
        Stage::Compiled => {
            let heading = format!("; function {}", func.name);
            let mut context = Context::for_function(func);
            context.set_disasm(true);
            let code = context.compile(isa, &mut Default::default());
            let listing = code.map_err(|error| error.inner)?.vcode.as_deref();
            return Ok(format!("{heading}\n{}", listing.unwrap_or_default()));
        }
    };
    Ok(match chains {
        Some(facts) => format!(
            "; function {}\n{}",
            func.name,
            flyjib_passes::chains_listing(func, facts)
        ),
        None => print::function(func),
    })
}
