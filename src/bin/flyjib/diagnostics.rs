//! Remarks, dumps, statistics and timing. Functions are compiled in any order, so what they have to
//! say is gathered, and printed in the order of the input.

use anyhow::Result;
use flyjib::cli::PassFlags;
use flyjib::wasm::{Decline, FunctionOutcome, FunctionReport};
use flyjib::{Options, Outcome, PassRun, Remark, RemarkKind, Report, Spills};
use std::collections::BTreeMap;
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// What to tell on stderr.
#[derive(clap::Args)]
#[command(next_help_heading = "Diagnostics")]
pub struct DiagnosticFlags {
    /// Print each function that reaches this pass, as the pass leaves it
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    print_after: Vec<String>,

    /// Tell what the passes changed
    #[arg(long)]
    pass_remarks: bool,

    /// Tell what the passes left alone, and why
    #[arg(long)]
    pass_remarks_missed: bool,

    /// Print the passes' counters, and the spills and reloads of stock and of Flyjib
    #[arg(long)]
    stats: bool,

    /// Print the time that each pass took
    #[arg(short = 'T', long)]
    time_passes: bool,
}

/// A function's place in the input: its module, and its index there.
pub type Position = (u32, u32);

pub struct Diagnostics {
    flags: DiagnosticFlags,
    bisecting: bool,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
struct Gathered {
    texts: BTreeMap<Position, String>,
    counters: BTreeMap<(&'static str, &'static str), u64>,
    times: BTreeMap<&'static str, Duration>,
}

impl Diagnostics {
    pub fn new(flags: DiagnosticFlags, passes: &PassFlags) -> Self {
        Self {
            flags,
            bisecting: passes.opt_bisect_limit.is_some(),
            gathered: Mutex::default(),
        }
    }

    /// The options of `passes`, with the dumps that are asked for.
    pub fn options(&self, passes: &PassFlags) -> Result<Option<Options>> {
        let chosen = passes.options()?;
        let mut options = chosen.clone().unwrap_or_default();
        for name in &self.flags.print_after {
            options = options.print_after(name)?;
        }
        Ok(chosen.and(Some(options)))
    }

    /// Whether there is anything to gather.
    pub fn wanted(&self) -> bool {
        let flags = &self.flags;
        let remarks = flags.pass_remarks || flags.pass_remarks_missed;
        let summaries = flags.stats || flags.time_passes;
        remarks || summaries || self.bisecting || !flags.print_after.is_empty()
    }

    /// Runs one compilation and, if it succeeds, prints what was gathered meanwhile.
    pub fn cover<T>(&self, compile: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        let result = compile()?;
        let elapsed = start.elapsed();

        let gathered = mem::take(&mut *self.gathered());
        let mut text: String = gathered.texts.into_values().collect();
        if self.flags.stats {
            for ((owner, name), count) in gathered.counters {
                text += &format!("{count:>10}  {owner}: {name}\n");
            }
        }
        if self.flags.time_passes {
            let rows = flyjib::passes().filter_map(|pass| gathered.times.get_key_value(pass.name));
            let rows = rows.map(|(pass, time)| (*pass, *time));
            for (name, time) in rows.chain([("total (wall clock)", elapsed)]) {
                text += &format!("{:>10.3} ms  {name}\n", time.as_secs_f64() * 1e3);
            }
        }
        crate::print_to_stderr(&text);
        Ok(result)
    }

    pub fn counts_spills(&self) -> bool {
        self.flags.stats
    }

    pub fn add_spills(&self, stock: Spills, flyjib: Spills) {
        let mut gathered = self.gathered();
        for (owner, count) in [("stock", stock), ("flyjib", flyjib)] {
            gathered.count(owner, "weighted spills", count.spills);
            gathered.count(owner, "weighted reloads", count.reloads);
        }
    }

    pub fn add_wasm(&self, function: &FunctionReport) {
        if let (Some(stock), Some(flyjib)) = (function.stock_spills, function.spills) {
            self.add_spills(stock, flyjib);
        }
        let (position, name) = ((function.module, function.index), &function.name);
        let counter = match &function.outcome {
            FunctionOutcome::Optimized(report) => return self.add(position, name, report),
            FunctionOutcome::Declined(Decline::NothingToGain) => "functions of no interest",
            FunctionOutcome::Declined(decline) => {
                if self.flags.pass_remarks_missed {
                    let text = format!("missed: {name}: not optimized: {decline}\n");
                    self.gathered().texts.insert(position, text);
                }
                "functions declined"
            }
            _ => "functions failed",
        };
        self.gathered().count("flyjib", counter, 1);
    }

    pub fn add(&self, position: Position, name: &str, report: &Report) {
        let runs = report.runs().iter();
        let text = runs.map(|run| self.describe(name, run)).collect();

        let mut gathered = self.gathered();
        gathered.texts.insert(position, text);
        let counter = if report.changed() {
            "functions changed"
        } else {
            "functions unchanged"
        };
        gathered.count("flyjib", counter, 1);
        for run in report.runs() {
            *gathered.times.entry(run.pass).or_default() += run.time;
            for (name, count) in &run.stats {
                gathered.count(run.pass, name, *count);
            }
        }
    }

    fn describe(&self, name: &str, run: &PassRun) -> String {
        let PassRun { pass, step, .. } = run;
        let mut text = String::new();
        if self.bisecting {
            let verb = match run.outcome {
                Outcome::Skipped => "skipped",
                _ => "ran",
            };
            text += &format!("bisect: {verb} step {step}: {pass} on {name}\n");
        }
        for remark in &run.remarks {
            let (label, wanted) = match remark.kind {
                RemarkKind::Applied => ("remark", self.flags.pass_remarks),
                _ => ("missed", self.flags.pass_remarks_missed),
            };
            if wanted {
                text += &format!("{label}: {name}{}: {pass}: {remark}\n", place(remark));
            }
        }
        if let Some(dump) = &run.text {
            text += &format!("; {name} after {pass}\n{dump}\n");
        }
        text
    }

    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gathered {
    fn count(&mut self, owner: &'static str, name: &'static str, amount: u64) {
        *self.counters.entry((owner, name)).or_default() += amount;
    }
}

/// A remark's block and source location, which for Wasm is an offset in the binary.
fn place(remark: &Remark) -> String {
    let mut place = remark.block.map_or(String::new(), |b| format!(", {b}"));
    if !remark.srcloc.is_default() {
        place += &format!(" at {:#x}", remark.srcloc.bits());
    }
    place
}
