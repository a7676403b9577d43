//! `flyjib-harness speed`: looks for generated loops that run slower than under stock.
//!
//! Each case is timed briefly. One that may lose is timed again at length, and only that figure
//! counts. The worst are reduced.

mod measure;
pub(crate) mod processor;

use super::engines::Engines;
use super::sampling::geometric_mean;
use super::settings::Setting;
use super::table::{Table, cell, duration};
use crate::fuzz::{Recipe, Timed};
use anyhow::{Context, Result};
use flyjib::cli::{PassFlags, Progress};
use measure::{Figures, Meter};
use processor::Instructions;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use wasmtime_cli_flags::CommonOptions;

/// A brief timing below this is repeated at length.
const SUSPECT: f64 = 0.98;
/// The bounds between the columns of the distribution.
const BOUNDS: [f64; 6] = [0.9, 0.95, 0.97, 1.03, 1.5, 3.0];

/// The command line of `flyjib-harness speed`.
#[derive(clap::Args)]
#[group(id = "speed")]
pub struct Args {
    /// Cases to time at length, instead of a range of seeds: `SEED` or `SEED:KNOB=VALUE,...`
    #[arg(value_name = "CASE", conflicts_with_all = ["seed", "cases", "only", "below"])]
    recipes: Vec<Recipe>,

    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// How many cases to time
    #[arg(long, value_name = "N", default_value_t = 1000)]
    cases: usize,

    /// Skip the seeds of the other kind
    #[arg(long, value_name = "KIND")]
    only: Option<Kind>,

    /// List the cases whose speed-up is below this
    #[arg(long, value_name = "RATIO", default_value_t = 0.95)]
    below: f64,

    /// Reduce the N worst of the listed cases, and print their loops
    #[arg(long, value_name = "N", default_value_t = 0)]
    reduce: usize,

    /// Save the listed and the reduced cases in this folder, as kernels for `bench`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Print the first case's module, and time nothing
    #[arg(long)]
    print: bool,

    /// Give both sides this setting
    #[arg(long, value_name = "SETTING")]
    under: Option<Setting>,

    #[command(flatten)]
    passes: PassFlags,

    #[command(flatten, next_help_heading = "Wasmtime's settings")]
    wasmtime: CommonOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    /// Single loops
    Loops,
    /// Loops in loops
    Nests,
}

impl Kind {
    fn of(case: &Timed) -> Self {
        if case.is_nest {
            Self::Nests
        } else {
            Self::Loops
        }
    }
}

/// Times the cases. The exit code is 1 if one fails, as by a different result, but not if it loses.
pub fn run(mut args: Args) -> Result<ExitCode> {
    let mut out = io::stdout();
    if args.print {
        if let Some(case) = args.cases().next() {
            write!(out, "{}", case?.module(0))?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let config = flyjib::cli::wasmtime_config(&mut args.wasmtime)?;
    let mut engines = Engines::new(config, args.passes.options()?)?;
    if let Some(setting) = args.under {
        engines = engines.under(setting)?;
    }
    let meter = Meter {
        engines,
        setting: args.under,
        instructions: Instructions::open(),
    };
    let mut survey = Survey::take(&args, &meter)?;
    writeln!(out, "Processor: {}\n", processor::model())?;
    if !survey.listed.is_empty() {
        writeln!(out, "{}", survey.list(&meter)?)?;
    }
    if args.recipes.is_empty() && !survey.speedups.is_empty() {
        writeln!(out, "{}", survey.distribution())?;
    }
    for (case, _) in &survey.listed {
        args.save(case, "")?;
    }

    survey
        .listed
        .sort_by(|a, b| a.1.speedup.total_cmp(&b.1.speedup));
    let losers = survey.listed.into_iter().filter(|it| it.1.speedup < 1.0);
    for (case, figures) in losers.take(args.reduce) {
        let (case, Figures { speedup, .. }) = meter.reduce(case, figures)?;
        writeln!(out, "{speedup:.2} {}\n{}", case.recipe(), case.source())?;
        args.save(&case, "-reduced")?;
    }
    Ok(ExitCode::from(u8::from(survey.failures > 0)))
}

impl Args {
    fn cases(&self) -> impl Iterator<Item = Result<Timed>> {
        let named = self.recipes.iter().map(|recipe| {
            let case = Timed::new(recipe).and_then(|case| case.check_knobs().map(|()| case));
            case.with_context(|| format!("cannot make the case `{recipe}`"))
        });
        let drawn = (self.seed..=u64::MAX).map(|seed| Timed::new(&Recipe::drawn(seed)));
        let is_wanted = |case: &Timed| self.only.is_none_or(|kind| kind == Kind::of(case));
        let drawn = drawn.filter(move |case| case.as_ref().map_or(true, is_wanted));
        named.chain(drawn).take(self.count())
    }

    fn count(&self) -> usize {
        match self.recipes.len() {
            0 => self.cases,
            count => count,
        }
    }

    fn save(&self, case: &Timed, suffix: &str) -> Result<()> {
        let Some(dir) = &self.out else {
            return Ok(());
        };
        let path = dir.join(format!("speed-{}{suffix}.wat", case.recipe().seed));
        let written = fs::create_dir_all(dir).and_then(|()| fs::write(&path, case.module(0)));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

/// What timing all the cases has shown.
#[derive(Default)]
struct Survey {
    speedups: Vec<(Kind, f64)>,
    /// The cases that were named, in their order, or those that lose, worst first.
    listed: Vec<(Timed, Figures)>,
    failures: usize,
}

impl Survey {
    fn take(args: &Args, meter: &Meter) -> Result<Self> {
        let mut survey = Self::default();
        let _progress = Progress::still("Timing", args.count() as u64, "cases");
        for case in args.cases() {
            let case = case?;
            let recipe = case.recipe();
            Progress::draw();
            if let Err(error) = survey.add(case, args, meter) {
                Progress::aside(|| eprintln!("error: {recipe}: {error:#}"));
                survey.failures += 1;
            }
            Progress::advance();
        }
        if args.recipes.is_empty() {
            survey
                .listed
                .sort_by(|a, b| a.1.speedup.total_cmp(&b.1.speedup));
        }
        Ok(survey)
    }

    fn add(&mut self, case: Timed, args: &Args, meter: &Meter) -> Result<()> {
        let is_named = !args.recipes.is_empty();
        if !is_named {
            let speedup = meter.briefly(&case)?;
            if speedup >= SUSPECT.max(args.below) {
                self.speedups.push((Kind::of(&case), speedup));
                return Ok(());
            }
        }
        let figures = meter.at_length(&case)?;
        self.speedups.push((Kind::of(&case), figures.speedup));
        if is_named || figures.speedup < args.below {
            self.listed.push((case, figures));
        }
        Ok(())
    }

    fn list(&self, meter: &Meter) -> Result<Table> {
        let mut table = Table::new(&[
            "Case",
            "Stock runs in",
            "Speed-up",
            "By placement",
            "In fast copies",
            "By instructions",
        ]);
        for (case, figures) in &self.listed {
            table.push([
                case.recipe().to_string(),
                duration(figures.stock_seconds),
                cell(Some(figures.speedup)),
                format!("{:.2} to {:.2}", figures.worst, figures.best),
                cell(meter.fast_share(case)?),
                cell(meter.instruction_ratio(case)?),
            ]);
        }
        Ok(table)
    }

    fn distribution(&self) -> Table {
        let mut headings = vec!["Speed-up".to_owned(), format!("Below {}", BOUNDS[0])];
        headings.extend(BOUNDS.map(|bound| format!("From {bound}")));
        headings.extend(["Least", "Geometric mean"].map(String::from));
        let mut table = Table::new(&Vec::from_iter(headings.iter().map(String::as_str)));
        for (kind, name) in [(Kind::Loops, "Loops"), (Kind::Nests, "Nests")] {
            let speedups = self.speedups.iter().filter(|it| it.0 == kind);
            let speedups = speedups.map(|it| it.1);
            let Some(least) = speedups.clone().reduce(f64::min) else {
                continue;
            };
            let mut counts = [0; BOUNDS.len() + 1];
            for speedup in speedups.clone() {
                counts[BOUNDS.partition_point(|&bound| bound <= speedup)] += 1;
            }
            let mut row = vec![name.to_owned()];
            row.extend(counts.map(|count| count.to_string()));
            row.extend([Some(least), geometric_mean(speedups.map(Some))].map(cell));
            table.push(row);
        }
        table
    }
}
