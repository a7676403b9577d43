//! The `flyjib` command.

mod compile;
mod diagnostics;
mod dwarf;
mod explore;
mod input;
mod names;
mod opt;
mod output;
mod remarks;
mod run;
mod stamp;
mod wasm;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser};
use std::io::Write;
use std::process::ExitCode;

/// An optimizing mid-end for Cranelift, inside an unmodified Wasmtime.
#[derive(Parser)]
#[command(name = "flyjib", version, arg_required_else_help = true)]
struct Flyjib {
    #[command(subcommand)]
    command: Option<Command>,

    /// List the passes, in the order in which they run
    #[arg(long, global = true)]
    print_passes: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a Wasm module or component
    Run(run::Args),
    /// Compile a module or component to a file that a stock Wasmtime 48 loads
    Compile(compile::Args),
    /// Optimize the functions of a CLIF file
    Opt(opt::Args),
    /// Write a page that shows what each pass did to a Wasm or CLIF file, and why not more
    Explore(explore::Args),
    /// Tell whether `flyjib compile` made an artifact, and with what
    Info(stamp::Args),
}

fn main() -> ExitCode {
    // Each panic is contained, and reported as an error or a warning that has its message.
    std::panic::set_hook(Box::new(|info| log::debug!("{info}")));
    let result = flyjib::cli::contain_panic(|| Flyjib::parse().execute())
        .unwrap_or_else(|message| Err(anyhow!("internal error: {message}")));
    result.unwrap_or_else(|error| {
        print_to_stderr(&format!("error: {error:#}\n"));
        ExitCode::FAILURE
    })
}

impl Flyjib {
    fn execute(self) -> Result<ExitCode> {
        match self.command {
            _ if self.print_passes => output::print(pass_list().as_bytes())?,
            Some(Command::Run(args)) => return args.execute(),
            Some(Command::Compile(args)) => args.execute()?,
            Some(Command::Opt(args)) => args.execute()?,
            Some(Command::Explore(args)) => args.execute()?,
            Some(Command::Info(args)) => args.execute()?,
            None => Self::command().print_help()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn pass_list() -> String {
    let width = flyjib::passes().map(|pass| pass.name.len()).max();
    let width = width.unwrap_or(0);
    let lines = flyjib::passes().map(|pass| {
        let note = match (pass.is_required, pass.by_default) {
            (true, _) => " (required)",
            (_, true) => "",
            _ => " (on request)",
        };
        format!("{:width$}  {}{note}\n", pass.name, pass.summary)
    });
    lines.collect()
}

/// Unlike `eprint!`, this does not panic if stderr is closed: there is no one left to tell.
fn print_to_stderr(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
