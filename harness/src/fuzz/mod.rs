//! `flyjib-harness fuzz`: compares generated programs with and without the passes.
//!
//! `generate` turns a seed into a `case`. A `campaign` sends cases to each `worker` process, in
//! which the `oracle` runs them and counts what they reached in a `tally`.

mod campaign;
pub(crate) mod case;
mod dice;
mod generate;
pub(crate) mod image;
mod oracle;
pub(crate) mod settings;
mod tally;
pub(crate) mod worker;

pub use campaign::{Campaign, Conditions, Summary};
pub(crate) use generate::{FAMILIES, Family, Recipe, Timed};
pub use generate::{GENERATORS, Generator};
pub use oracle::{Aspect, BisectPoint, Culprit, Finding, Injection, Symptom};
pub use settings::Requirement;
pub use tally::{PassTally, Tally};
pub use worker::{WORKER_ARGS, serve};

use anyhow::Result;
use case::Case;
use flyjib::cli::Progress;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use worker::Worker;

/// The command line of `flyjib-harness fuzz`.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Saved cases to replay, instead of generating any
    #[arg(conflicts_with_all = ["seed", "cases", "seconds", "generator", "with", "print"])]
    pub files: Vec<PathBuf>,

    /// List each pass's N most frequent reasons for declining
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub refusals: usize,

    /// Print the first seed's case, and run nothing
    #[arg(long)]
    pub print: bool,

    /// Judge cases for a parent process
    #[arg(long, hide = true)]
    pub worker: bool,

    /// What to run.
    #[command(flatten)]
    pub campaign: Campaign,
}

/// Prints each finding and then the counts. It fails on a finding that is not stock's.
pub fn run(args: Args) -> Result<ExitCode> {
    let campaign = &args.campaign;
    campaign.validate()?;
    if args.worker {
        return serve().map(|()| ExitCode::SUCCESS);
    }
    if args.print {
        for seed in campaign.seeds().take(1) {
            write!(
                io::stdout(),
                "{}",
                campaign
                    .conditions
                    .impose(generate::case(seed, &campaign.with))
            )?;
        }
        return Ok(ExitCode::SUCCESS);
    }

    let summary = match args.files.is_empty() {
        true => campaign.run(&print_finding)?,
        false => replay(&args.files, &campaign.conditions, &print_finding)?,
    };
    let out = &mut io::stdout();
    for (name, tally) in &summary.tallies {
        tally.print(out, name, args.refusals)?;
    }
    let cases: u64 = summary.tallies.values().map(|tally| tally.cases).sum();
    let failed = summary.failures().count();
    let stock = summary.findings.len() - failed;
    let passed = cases - summary.findings.len() as u64;
    writeln!(
        out,
        "{passed} passed, {failed} failed, {stock} failed with stock Cranelift too"
    )?;
    Ok(ExitCode::from(u8::from(failed > 0)))
}

/// Judges saved cases again. `found` hears of each finding at once.
pub fn replay(
    files: &[PathBuf],
    conditions: &Conditions,
    found: &dyn Fn(&(PathBuf, Finding)),
) -> Result<Summary> {
    let cases: Vec<_> = files
        .iter()
        .map(|path| Case::read(path))
        .collect::<Result<_>>()?;
    let mut worker = Worker::new(conditions.timeout);
    let mut summary = Summary::default();
    let _progress = Progress::start("Replaying", Some(files.len() as u64), "cases");
    for (path, case) in files.iter().zip(cases) {
        let judgement = worker.judge(&conditions.impose(case))?;
        summary
            .tallies
            .entry("replayed")
            .or_default()
            .add_case(judgement.tally);
        summary.findings.extend(
            judgement
                .finding
                .map(|finding| (path.clone(), finding))
                .inspect(|finding| Progress::aside(|| found(finding))),
        );
        Progress::advance();
    }
    Ok(summary)
}

fn print_finding((path, finding): &(PathBuf, Finding)) {
    let label = if finding.culprit == Culprit::Stock {
        "STOCK"
    } else {
        "FAIL"
    };
    // A closed pipe is reported when the counts are printed.
    let _ = writeln!(io::stdout(), "{label} {}: {finding}", path.display());
}
