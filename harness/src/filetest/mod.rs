//! Runs Cranelift's filetests through the pipeline.

use std::path::PathBuf;
use std::process::ExitCode;

/// The command line of `flyjib-harness test`.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// `.clif` files, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// Runs the subcommand.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("cannot run {:?}: there is no runner yet", args.paths)
}
