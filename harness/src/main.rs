//! The `flyjib-harness` command.

use clap::Parser;
use flyjib_harness::bench::CountingAllocator;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Test runners, fuzzers and benchmarks for Flyjib
#[derive(Parser)]
#[command(name = "flyjib-harness", version)]
enum Command {
    /// Run Cranelift filetests through the pipeline
    Test(flyjib_harness::filetest::Args),
    /// Run .wast scripts through the plug-in
    Wast(flyjib_harness::wast::Args),
    /// Time stock and Flyjib in turn, and compare their outputs
    Bench(Box<flyjib_harness::bench::Args>),
    /// Run the benchmarks that a page of the manual names, and rewrite its tables
    Figures(flyjib_harness::figures::Args),
    /// Draw the headline figures of those tables
    Chart(flyjib_harness::figures::chart::Args),
    /// Compare generated programs with and without the passes
    Fuzz(flyjib_harness::fuzz::Args),
    /// Time generated loops against stock, and shrink those that lose
    Speed(Box<flyjib_harness::bench::speed::Args>),
    /// Shrink a failing case, and name the pass at fault
    Reduce(flyjib_harness::reduce::Args),
    /// Count the slots, accesses and clones that go from Roto's output, or print its host facts
    Roto(flyjib_harness::roto::Args),
}

fn main() -> ExitCode {
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(error) => {
            // A bad command line is bad input like any other, where clap would exit with 2.
            let _ = error.print();
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    let result = match command {
        Command::Test(args) => flyjib_harness::filetest::run(args),
        Command::Wast(args) => flyjib_harness::wast::run(args),
        Command::Bench(args) => flyjib_harness::bench::run(*args),
        Command::Figures(args) => flyjib_harness::figures::run(args),
        Command::Chart(args) => flyjib_harness::figures::chart::run(args),
        Command::Fuzz(args) => flyjib_harness::fuzz::run(args),
        Command::Speed(args) => flyjib_harness::bench::speed::run(*args),
        Command::Reduce(args) => flyjib_harness::reduce::run(args),
        Command::Roto(args) => flyjib_harness::roto::run(args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
