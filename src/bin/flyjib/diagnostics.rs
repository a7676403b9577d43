//! Remarks, dumps, statistics and timing. Functions are compiled in any order, so what they have to
//! say is gathered, and printed in the order of the input. With a profile the hottest loops come first.

use crate::output;
use crate::remarks::{Kind, Map, Placed, RemarkFlags, merge_verdicts};
use anyhow::{Result, ensure};
use cranelift_codegen::ir::entities::AnyEntity;
use flyjib::cli::PassFlags;
use flyjib::wasm::{Decline, FunctionOutcome, FunctionReport, Profile};
use flyjib::{Options, Outcome, PassRun, Remark, Report, Spills};
use std::collections::BTreeMap;
use std::mem;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// What to tell on stderr.
#[derive(clap::Args)]
#[command(next_help_heading = "Diagnostics")]
pub struct DiagnosticFlags {
    /// Print each function that reaches this pass, as the pass leaves it
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    print_after: Vec<String>,

    #[command(flatten)]
    remarks: RemarkFlags,

    /// Print the passes' counters, and how often the code of stock and of Flyjib moves registers to the stack and back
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
    /// The instructions that the profile's run took, if there is one.
    work: Option<u64>,
    gathered: Mutex<Gathered>,
    /// What the file of remarks holds so far. A run may compile several inputs.
    filed: Mutex<String>,
}

enum Entry {
    Text(String),
    Placed(Box<Placed>),
    /// These two have their places looked up in the binary.
    OnWasm(Remark),
    Declined(Decline),
}

#[derive(Default)]
struct Gathered {
    entries: BTreeMap<Position, Vec<Entry>>,
    counters: BTreeMap<(&'static str, &'static str), u64>,
    times: BTreeMap<&'static str, Duration>,
}

impl Diagnostics {
    pub fn new(flags: DiagnosticFlags, passes: &PassFlags, profile: Option<&Profile>) -> Self {
        Self {
            flags,
            bisecting: passes.opt_bisect_limit.is_some(),
            work: profile.map(Profile::work),
            gathered: Mutex::default(),
            filed: Mutex::default(),
        }
    }

    /// The options of `passes`, with the dumps that are asked for.
    pub fn options(&self, passes: &PassFlags) -> Result<Option<Options>> {
        let chosen = passes.options()?;
        let mut options = chosen.clone().unwrap_or_default();
        for name in &self.flags.print_after {
            options = options.print_after(name)?;
            ensure!(
                chosen.is_some() && options.enabled_passes().any(|pass| pass == name),
                "`--print-after {name}` would print nothing, because that pass does not run"
            );
        }
        Ok(chosen.and(Some(options)))
    }

    /// All that the command writes, given the `others` that its own flags name.
    pub fn outputs_with<'a>(&'a self, others: &[&'a Path]) -> Vec<&'a Path> {
        let remarks = self.flags.remarks.remarks_output.as_deref();
        remarks.into_iter().chain(others.iter().copied()).collect()
    }

    /// Whether there is anything to gather.
    pub fn wanted(&self) -> bool {
        let flags = &self.flags;
        let remarks = flags.remarks.wants(Kind::Applied) || flags.remarks.wants(Kind::Missed);
        let summaries = flags.stats || flags.time_passes;
        remarks || summaries || self.bisecting || !flags.print_after.is_empty()
    }

    /// Runs one compilation of `file` and, if it succeeds, prints what was gathered meanwhile.
    /// `wasm` is the binary that is compiled, unless it is CLIF.
    pub fn cover<T>(
        &self,
        file: &str,
        wasm: Option<&[u8]>,
        compile: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let start = Instant::now();
        let result = compile()?;
        let elapsed = start.elapsed();

        let gathered = mem::take(&mut *self.gathered());
        let map = Map::of(wasm.filter(|_| self.wanted()).unwrap_or_default());
        let entries = gathered.entries.into_iter();
        let entries = Vec::from_iter(
            entries.flat_map(|(at, own)| own.into_iter().map(move |entry| (at, entry))),
        );
        let mut text = self.tell(entries, file, &map)?;
        if self.flags.stats {
            for ((owner, name), count) in gathered.counters {
                text += &format!("{count:>10}  {owner}: {name}\n");
            }
        }
        if self.flags.time_passes {
            let rows = flyjib_passes::all_passes()
                .filter_map(|pass| gathered.times.get_key_value(pass.name));
            let rows = rows.map(|(pass, time)| (*pass, *time));
            for (name, time) in rows.chain([("total (wall clock)", elapsed)]) {
                text += &format!("{:>10.3} ms  {name}\n", time.as_secs_f64() * 1e3);
            }
        }
        crate::print_to_stderr(&text);
        Ok(result)
    }

    /// Writes the remarks that go to a file, and gives the text that goes to stderr.
    fn tell(&self, entries: Vec<(Position, Entry)>, file: &str, map: &Map) -> Result<String> {
        let flags = &self.flags.remarks;
        let (mut text, mut apart) = (String::new(), String::new());
        // Dumps stay between the remarks of the passes before and after them.
        for run in entries.split_inclusive(|(_, entry)| matches!(entry, Entry::Text(_))) {
            let placed = run.iter().filter_map(|(position, entry)| match entry {
                Entry::Text(_) => None,
                Entry::Placed(remark) => Some(Placed::clone(remark)),
                Entry::OnWasm(remark) => Some(Placed::in_wasm(*position, remark, map, self.work)),
                Entry::Declined(why) => Some(Placed::on_function(*position, why.to_string(), map)),
            });
            for mut remark in merge_verdicts(placed.collect())
                .into_iter()
                .filter(|own| flags.wants(own.kind))
            {
                remark.file = file.to_owned();
                match flags.remarks_output {
                    Some(_) => apart += &flags.format(&remark)?,
                    None => text += &flags.format(&remark)?,
                }
            }
            if let Some((_, Entry::Text(lines))) = run.last() {
                text += lines;
            }
        }
        if let Some(path) = &flags.remarks_output {
            let mut filed = self.filed.lock().unwrap_or_else(PoisonError::into_inner);
            // A file is replaced whole, but a stream has had the earlier remarks.
            if !path.is_file() || path == "-" {
                filed.clear();
            }
            *filed += &apart;
            output::write(path, filed.as_bytes())?;
        }
        Ok(text)
    }

    pub fn counts_spills(&self) -> bool {
        self.flags.stats
    }

    pub fn add_spills(&self, stock: Spills, flyjib: Spills) {
        let mut gathered = self.gathered();
        for (owner, count) in [("stock", stock), ("flyjib", flyjib)] {
            gathered.count(
                owner,
                "spills, times 10 for each loop around them",
                count.spills,
            );
            gathered.count(
                owner,
                "reloads, times 10 for each loop around them",
                count.reloads,
            );
        }
    }

    pub fn add_wasm(&self, function: &FunctionReport) {
        if let (Some(stock), Some(flyjib)) = (function.stock_spills, function.spills) {
            self.add_spills(stock, flyjib);
        }
        let (position, name) = ((function.module, function.index), &function.name);
        let counter = match &function.outcome {
            FunctionOutcome::Optimized(report) => {
                return self.add(position, name, report, |_| None);
            }
            FunctionOutcome::Declined(Decline::NothingToGain) => "functions of no interest",
            FunctionOutcome::Declined(Decline::Cold) => "functions that are cold",
            FunctionOutcome::Declined(Decline::Profiled) => "functions with counters",
            FunctionOutcome::Declined(decline) => {
                if self.flags.remarks.wants(Kind::Missed) {
                    self.gathered()
                        .entries
                        .insert(position, vec![Entry::Declined(*decline)]);
                }
                "functions declined"
            }
            _ => "functions failed",
        };
        self.gathered().count("flyjib", counter, 1);
    }

    /// `line_of` gives an entity's line in a CLIF file.
    pub fn add(
        &self,
        position: Position,
        name: &str,
        report: &Report,
        line_of: impl Fn(AnyEntity) -> Option<usize>,
    ) {
        let runs = report.runs().iter();
        let entries = runs
            .flat_map(|run| self.describe(position, name, run, &line_of))
            .collect();

        let mut gathered = self.gathered();
        gathered.entries.insert(position, entries);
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

    fn describe(
        &self,
        position: Position,
        name: &str,
        run: &PassRun,
        line_of: impl Fn(AnyEntity) -> Option<usize>,
    ) -> Vec<Entry> {
        let PassRun { pass, step, .. } = run;
        let mut entries = Vec::new();
        if self.bisecting {
            let verb = match run.outcome {
                Outcome::Skipped => "skipped",
                _ => "ran",
            };
            let line = format!("bisect: {verb} step {step}: {pass} on {name}\n");
            entries.push(Entry::Text(line));
        }
        for remark in &run.remarks {
            // A verdict that is not wanted may still stand for others.
            if remark.loop_end.is_some() || self.flags.remarks.wants(Kind::of(remark)) {
                entries.push(match line_of(remark.origin) {
                    Some(line) => {
                        Entry::Placed(Placed::in_clif(position, name, remark, line).into())
                    }
                    None => Entry::OnWasm(remark.clone()),
                });
            }
        }
        if let Some(dump) = &run.text {
            let kernels: String = run.kernels.iter().map(ToString::to_string).collect();
            entries.push(Entry::Text(format!(
                "; {name} after {pass}\n{kernels}{dump}\n"
            )));
        }
        entries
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
