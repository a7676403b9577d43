//! `flyjib-harness roto`: what the passes remove from the output of Roto, a scripting language.

pub mod facts;
pub mod ownership;

use crate::bench::native_isa;
use anyhow::{Context, Result};
use cranelift_codegen::ir::Function;
use flyjib::cli::PassFlags;
use flyjib::{Facts, Optimizer, Options};
use ownership::Twins;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The command line of `flyjib-harness roto`.
#[derive(clap::Args)]
#[group(id = "roto")]
pub struct Args {
    /// CLIF from Roto, with `; FUNC`, `; CALLEE` and `; ADDR` comments
    #[arg(required = true)]
    files: Vec<PathBuf>,

    /// Print the host facts of each file, and count nothing
    #[arg(long)]
    facts: bool,

    /// With `--facts`, also name borrowing twins of the runtime's methods
    #[arg(long, requires = "facts")]
    twins: bool,

    #[command(flatten)]
    passes: PassFlags,
}

/// What some functions hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    /// Stack slots.
    pub slots: usize,
    /// Loads and stores, of any memory.
    pub accesses: usize,
}

impl Census {
    fn add(&mut self, func: &Function) {
        let insts = func
            .layout
            .blocks()
            .flat_map(|b| func.layout.block_insts(b));
        let opcodes = insts.map(|inst| func.dfg.insts[inst].opcode());
        self.slots += func.sized_stack_slots.len();
        self.accesses += opcodes.filter(|op| op.can_load() || op.can_store()).count();
    }
}

/// Counts `files` as they are, optimized without facts, and optimized with them.
pub fn census(files: &[PathBuf], options: &Options) -> Result<[Census; 3]> {
    let (isa, mut counts) = (native_isa()?, [Census::default(); 3]);
    let mut optimizer = Optimizer::new(options.clone().verify_each(true));
    for path in files {
        let (functions, facts) = read(path, Twins::Without)?;
        for func in functions {
            counts[0].add(&func);
            for (count, host) in counts[1..]
                .iter_mut()
                .zip([&Facts::default(), &Facts::parse(&facts)?])
            {
                let mut func = func.clone();
                optimizer.run(&mut func, &*isa, host)?;
                count.add(&func);
            }
        }
    }
    Ok(counts)
}

fn read(path: &Path, twins: Twins) -> Result<(Vec<Function>, String)> {
    let read = || -> Result<_> {
        let text = flyjib::cli::read_text(path)?;
        let functions = flyjib::cli::parse_clif(&text)?;
        let facts = facts::derive(&text, &functions)?;
        let more = ownership::derive(&text, &functions, &facts, twins)?;
        Ok((functions, facts + &more))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Prints the facts or the counts.
pub fn run(args: Args) -> Result<ExitCode> {
    let mut out = io::stdout();
    if args.facts {
        let twins = if args.twins {
            Twins::With
        } else {
            Twins::Without
        };
        for path in &args.files {
            write!(out, "{}", read(path, twins)?.1)?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let options = args.passes.options()?;
    let options = options.unwrap_or_else(|| Options::default().no_passes());
    let counts = census(&args.files, &options)?;
    let cell = |left: usize, all: usize| {
        format!(
            "{left:>6} {:>+6.1}%",
            (left as f64 - all as f64) * 100.0 / all.max(1) as f64
        )
    };
    writeln!(out, "{:<13}{:>15}{:>18}", "", "Slots", "Loads and stores")?;
    for (name, count) in ["As emitted", "Without facts", "With facts"]
        .iter()
        .zip(counts)
    {
        let (slots, accesses) = (
            cell(count.slots, counts[0].slots),
            cell(count.accesses, counts[0].accesses),
        );
        writeln!(out, "{name:<13}{slots:>15}{accesses:>18}")?;
    }
    let counts = ownership::clones(&args.files, &options)?;
    writeln!(out, "\n{:<13}{:>15}{:>18}", "", "Slots", "Clones")?;
    for (name, count) in ["As emitted", "Without twins", "With twins"]
        .iter()
        .zip(counts)
    {
        let slots = cell(count.slots, counts[0].slots);
        let clones = cell(count.clones, counts[0].clones);
        writeln!(out, "{name:<13}{slots:>15}{clones:>18}")?;
    }
    Ok(ExitCode::SUCCESS)
}
