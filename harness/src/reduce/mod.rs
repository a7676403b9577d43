//! `flyjib-harness reduce`: shrinks a failing case, and names the pass that makes it fail.
//!
//! Inputs, settings and the program are simplified in turn, for as long as any step keeps the same
//! failure. `wat` and `clif` only propose smaller programs; the fuzzer's oracle judges them.

mod clif;
mod wat;

use crate::fuzz::case::{Argument, Case, Input, Language};
use crate::fuzz::image::Image;
use crate::fuzz::worker::Worker;
use crate::fuzz::{BisectPoint, Conditions, Culprit, Finding, Symptom};
use anyhow::{Context, Result};
use flyjib::cli::Progress;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// The command line of `flyjib-harness reduce`.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// A failing case, as `fuzz` saves it
    pub file: PathBuf,

    /// Where the smaller case goes [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Settle for the smallest case found in this long
    #[arg(long, value_name = "N", default_value_t = 300)]
    pub seconds: u64,

    /// How the case is run.
    #[command(flatten)]
    pub conditions: Conditions,
}

/// Writes the smaller case, and tells on standard error which pass is at fault.
pub fn run(args: Args) -> Result<ExitCode> {
    let budget = Duration::from_secs(args.seconds);
    let reduction = reduce(&args.file, &args.conditions, budget)?;
    match &args.output {
        Some(path) => reduction.case.write(path)?,
        None => write!(io::stdout(), "{}", reduction.case)?,
    }
    eprintln!("{}\n{}", reduction.finding, reduction.verdict());
    Ok(ExitCode::SUCCESS)
}

/// A case that could not be made smaller.
#[derive(Debug)]
pub struct Reduction {
    case: Case,
    /// How it fails.
    pub finding: Finding,
    /// The first step with which it fails, unless it fails with none.
    pub step: Option<BisectPoint>,
}

impl Reduction {
    /// The case, as a file holds it.
    pub fn text(&self) -> String {
        self.case.to_string()
    }

    fn verdict(&self) -> String {
        match &self.step {
            Some(BisectPoint {
                number,
                pass,
                function,
            }) => {
                format!("it first fails at step {number}: `{pass}` on {function}")
            }
            None => "it fails with no pass at all".to_owned(),
        }
    }
}

/// Shrinks the case in `path` for at most about `budget`. It is an error if the case passes.
pub fn reduce(path: &Path, conditions: &Conditions, budget: Duration) -> Result<Reduction> {
    conditions.passes.options()?;
    let case = conditions.impose(Case::read(path)?);
    let _progress = Progress::start("Reducing", None, "attempts");
    let (mut worker, start) = (Worker::new(conditions.timeout), Instant::now());
    let finding = worker.judge(&case)?.finding;
    let finding = finding.with_context(|| format!("{} does not fail", path.display()))?;
    // Many candidates never stop, and waiting for them would take most of the time.
    worker.limit = worker
        .limit
        .min(Duration::from_millis(150) + 4 * start.elapsed());

    let mut reducer = Reducer {
        worker,
        case,
        finding,
        needs_a_pass: false,
        set_aside: 0,
        start,
        budget,
    };
    let plain = reducer.worker.judge(&limited(&reducer.case, 0))?;
    reducer.needs_a_pass = reducer.finding.culprit == Culprit::Flyjib && plain.finding.is_none();
    reducer.set_aside = plain.tally.set_aside;
    while reducer.shrink_inputs()? | reducer.shrink_settings()? | reducer.shrink_program()? {}
    while reducer.shrink_arguments()? && reducer.shrink_program()? {}

    let mut reduction = Reduction {
        step: reducer.bisect()?,
        case: reducer.case,
        finding: reducer.finding,
    };
    let news = [reduction.finding.to_string(), reduction.verdict()];
    reduction.case.notes.truncate(1);
    reduction.case.notes.extend(news);
    Ok(reduction)
}

/// A smaller program that is still valid.
struct Proposal {
    /// Where in the program the change is. After a success, the search goes on from there.
    site: usize,
    program: String,
    /// The position of an argument that the inputs must drop.
    lost_parameter: Option<usize>,
}

struct Reducer {
    worker: Worker,
    case: Case,
    finding: Finding,
    /// Whether the case passes when no step runs. Insisting on that keeps out programs that fail
    /// only because a change made them read what they never wrote.
    needs_a_pass: bool,
    /// How many inputs the oracle sets aside then. It does so when stock differs from itself.
    set_aside: u64,
    start: Instant,
    budget: Duration,
}

impl Reducer {
    /// The finding of `case`, if it is the one that is being reduced.
    fn same_failure(&mut self, case: &Case) -> Result<Option<Finding>> {
        // Names and numbers in a message change as the program does.
        let kind = |finding: &Finding| {
            let letters = finding.message.chars().filter(|c| c.is_alphabetic());
            let length = if finding.symptom == Symptom::Error {
                64
            } else {
                0
            };
            (
                finding.culprit,
                finding.symptom,
                String::from_iter(letters.take(length)),
            )
        };
        let finding = self.worker.judge(case)?.finding;
        Ok(finding.filter(|finding| kind(finding) == kind(&self.finding)))
    }

    fn fails_within(&mut self, steps: u64) -> Result<bool> {
        Ok(self.same_failure(&limited(&self.case, steps))?.is_some())
    }

    fn is_late(&self) -> bool {
        self.start.elapsed() > self.budget
    }

    /// Keeps the change if the case still fails with it.
    fn attempt(&mut self, change: impl FnOnce(&mut Case)) -> Result<bool> {
        if self.is_late() {
            return Ok(false);
        }
        let mut case = self.case.clone();
        change(&mut case);
        Progress::advance();
        let Some(finding) = self.same_failure(&case)? else {
            return Ok(false);
        };
        if self.needs_a_pass {
            let plain = self.worker.judge(&limited(&case, 0))?;
            if plain.finding.is_some() || plain.tally.set_aside > self.set_aside {
                return Ok(false);
            }
            self.set_aside = plain.tally.set_aside;
        }
        Progress::note(format!("{} lines left", case.program.lines().count()));
        (self.case, self.finding) = (case, finding);
        Ok(true)
    }

    fn shrink_inputs(&mut self) -> Result<bool> {
        let inputs = self.case.inputs.clone();
        if !inputs.is_empty() && self.attempt(|case| case.inputs.clear())? {
            return Ok(true);
        }
        let suspects = self.finding.input.into_iter().chain(0..inputs.len());
        for index in suspects.filter(|_| inputs.len() > 1) {
            if self.attempt(|case| case.inputs = vec![inputs[index].clone()])? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn shrink_settings(&mut self) -> Result<bool> {
        let mut progress = false;
        for flag in self.case.settings.flags() {
            let mut flags = self.case.settings.flags();
            flags.retain(|other| *other != flag);
            if !flag.starts_with("--passes") {
                let settings = flags.join(" ").parse()?;
                progress |= self.attempt(|case| case.settings = settings)?;
            }
        }
        for pass in self.case.settings.passes.passes.clone().unwrap_or_default() {
            let mut passes = self.case.settings.passes.passes.clone().unwrap_or_default();
            passes.retain(|other| *other != pass);
            if !passes.is_empty() {
                progress |= self.attempt(|case| case.settings.passes.passes = Some(passes))?;
            }
        }
        Ok(progress)
    }

    fn shrink_program(&mut self) -> Result<bool> {
        let (mut site, mut progress) = (0, false);
        'search: loop {
            let program = self.case.program.clone();
            let proposals: Box<dyn Iterator<Item = Proposal>> = match self.case.language {
                Language::Wasm => Box::new(wat::proposals(&program, site)),
                Language::Clif => Box::new(clif::proposals(&program, site)),
            };
            for proposal in proposals {
                site = proposal.site;
                if self.is_late() {
                    break;
                }
                if self.attempt(|case| proposal.apply(case))? {
                    progress = true;
                    continue 'search;
                }
            }
            return Ok(progress);
        }
    }

    fn shrink_arguments(&mut self) -> Result<bool> {
        let mut progress = false;
        for index in 0..self.case.inputs.len() {
            'again: loop {
                for simpler in simpler_inputs(&self.case.inputs[index]) {
                    if self.attempt(|case| case.inputs[index] = simpler)? {
                        progress = true;
                        continue 'again;
                    }
                }
                break;
            }
        }
        Ok(progress)
    }

    /// Finds the step before which the case passes, and with which it fails.
    fn bisect(&mut self) -> Result<Option<BisectPoint>> {
        if !self.needs_a_pass {
            return Ok(None);
        }
        let mut steps = self.worker.judge(&limited(&self.case, 0))?.steps;
        steps.sort_by_key(|step| step.number);
        let mut suspects = &steps[..];
        while suspects.len() > 1 {
            let (early, late) = suspects.split_at(suspects.len() / 2);
            let fails_early = self.fails_within(early[early.len() - 1].number)?;
            suspects = if fails_early { early } else { late };
        }
        Ok(suspects.first().cloned())
    }
}

impl Proposal {
    fn apply(self, case: &mut Case) {
        case.program = self.program;
        for input in &mut case.inputs {
            if let Some(lost) = self
                .lost_parameter
                .filter(|&lost| lost < input.arguments.len())
            {
                input.arguments.remove(lost);
            }
        }
    }
}

fn limited(case: &Case, steps: u64) -> Case {
    let mut case = case.clone();
    case.settings.passes.opt_bisect_limit = Some(steps);
    case
}

/// Inputs that differ from `input` in one place, the boldest first.
fn simpler_inputs(input: &Input) -> Vec<Input> {
    let mut simpler = vec![input.clone(); 4];
    simpler[0].fuel = None;
    simpler[1].image = Image::default();
    simpler[2].arguments.pop();
    simpler[3].interrupts = None;
    for (index, &argument) in input.arguments.iter().enumerate() {
        let values = match argument {
            Argument::Bits(bits) => {
                let without_last_bit = bits & bits.wrapping_sub(1);
                let one_less = if bits < 100 {
                    bits.saturating_sub(1)
                } else {
                    bits
                };
                [0, bits / 2, without_last_bit, one_less]
                    .map(Argument::Bits)
                    .to_vec()
            }
            Argument::Address(offset) => vec![Argument::Address(offset - offset % 1024)],
        };
        for value in values {
            let mut input = input.clone();
            input.arguments[index] = value;
            simpler.push(input);
        }
    }
    simpler.retain(|other| other != input);
    simpler
}
