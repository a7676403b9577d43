//! Hands seeds to workers until a bound is reached, and sums up what they find.

use super::case::Case;
use super::generate::{self, BATCH, GENERATORS, Generator};
use super::oracle::{Culprit, Finding, Injection};
use super::settings::Requirement;
use super::tally::Tally;
use super::worker::Worker;
use anyhow::Result;
use flyjib::cli::{PassFlags, Progress};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

/// A run of the fuzzer.
#[derive(clap::Args, Clone, Debug)]
pub struct Campaign {
    /// The first seed; each seed stands for one case
    #[arg(long, default_value_t = 0)]
    pub seed: u64,

    /// Stop after this many cases [default: 1000, unless --seconds is given]
    #[arg(long, value_name = "N")]
    pub cases: Option<usize>,

    /// Stop after this long
    #[arg(long, value_name = "N")]
    pub seconds: Option<u64>,

    /// Try only the seeds of these generators
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = generator_names())]
    pub generator: Vec<String>,

    /// Give every case these settings, and skip the seeds that cannot have them
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub with: Vec<Requirement>,

    /// How many cases to run at once [default: one for each processor]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<std::num::NonZeroUsize>,

    /// Stop after this many failures
    #[arg(long, value_name = "N", default_value = "20")]
    pub max_failures: std::num::NonZeroUsize,

    /// Where failing cases are saved
    #[arg(long, value_name = "DIR", default_value = "target/fuzz")]
    pub out: PathBuf,

    /// How each case is run.
    #[command(flatten)]
    pub conditions: Conditions,
}

fn generator_names() -> clap::builder::PossibleValuesParser {
    GENERATORS.iter().map(|generator| generator.name).into()
}

/// What the command line may say about how a case is run.
#[derive(clap::Args, Clone, Debug)]
pub struct Conditions {
    /// The processor time that one case may take, in seconds
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub timeout: Duration,

    /// Add a fault to the code whenever PASS runs, to see that it is found
    #[arg(long, value_name = "FAULT@PASS")]
    pub inject: Option<Injection>,

    /// These replace a case's own choice of passes.
    #[command(flatten)]
    pub passes: PassFlags,
}

fn seconds(text: &str) -> Result<Duration> {
    let limit = Duration::try_from_secs_f64(text.parse()?)?;
    anyhow::ensure!(limit.as_millis() > 0, "it must be at least 0.001");
    Ok(limit)
}

impl Conditions {
    /// Overrides the settings of `case` as far as these say anything.
    pub(crate) fn impose(&self, mut case: Case) -> Case {
        let (given, own) = (&self.passes, &mut case.settings.passes);
        let says_more = !given.skip_pass.is_empty() || given.opt_bisect_limit.is_some();
        let hub_flag_limit = given.hub_flag_limit.or(own.hub_flag_limit);
        let poll_work_limit = given.poll_work_limit.or(own.poll_work_limit);
        if given.stock || given.passes.is_some() || (own.stock && says_more) {
            *own = given.clone();
        } else {
            own.skip_pass.extend(given.skip_pass.iter().cloned());
            own.opt_bisect_limit = given.opt_bisect_limit.or(own.opt_bisect_limit);
        }
        own.hub_flag_limit = hub_flag_limit;
        own.poll_work_limit = poll_work_limit.filter(|_| !own.stock);
        case.settings.inject = self.inject.clone().or(case.settings.inject);
        case
    }
}

/// What a campaign found.
#[derive(Debug, Default)]
pub struct Summary {
    /// By the generator's name.
    pub tallies: BTreeMap<&'static str, Tally>,
    /// Each with the file to which its case was saved.
    pub findings: Vec<(PathBuf, Finding)>,
}

impl Summary {
    /// The findings that are not stock Cranelift's.
    pub fn failures(&self) -> impl Iterator<Item = &(PathBuf, Finding)> {
        self.findings
            .iter()
            .filter(|(_, finding)| finding.culprit != Culprit::Stock)
    }
}

impl Campaign {
    /// Runs the cases. `found` hears of each finding at once.
    pub fn run(&self, found: &(dyn Fn(&(PathBuf, Finding)) + Sync)) -> Result<Summary> {
        self.validate()?;
        let start = Instant::now();
        let _progress = Progress::start("Fuzzing", self.limit().map(|cases| cases as u64), "cases");
        let (seeds, summary) = (
            Mutex::new(self.seeds().peekable()),
            Mutex::new(Summary::default()),
        );
        let lock = || summary.lock().expect("no thread panics");
        let work = || -> Result<()> {
            let mut worker = Worker::new(self.conditions.timeout);
            let batches = std::iter::from_fn(|| {
                let mut seeds = seeds.lock().expect("no thread panics");
                let batch = seeds.peek()? / BATCH;
                Some(Vec::from_iter(std::iter::from_fn(|| {
                    seeds.next_if(|seed| seed / BATCH == batch)
                })))
            });
            for seed in batches.flatten() {
                let is_late = self
                    .seconds
                    .is_some_and(|limit| start.elapsed().as_secs() >= limit);
                if is_late || lock().failures().count() >= self.max_failures.get() {
                    break;
                }
                let case = self.conditions.impose(generate::case(seed, &self.with));
                let judgement = worker.judge(&case)?;
                Progress::advance();
                let name = Generator::of(seed).name;
                lock()
                    .tallies
                    .entry(name)
                    .or_default()
                    .add_case(judgement.tally);
                if let Some(finding) = judgement.finding {
                    let path = self
                        .out
                        .join(format!("{name}-{seed}.{}", case.language.extension()));
                    let notes = [&case.notes[..], &[finding.to_string()]].concat();
                    Case { notes, ..case }.write(&path)?;
                    let finding = (path, finding);
                    Progress::aside(|| found(&finding));
                    let mut summary = lock();
                    summary.findings.push(finding);
                    Progress::note(format!("{} failed", summary.failures().count()));
                }
            }
            Ok(())
        };
        let jobs = self
            .jobs
            .or(thread::available_parallelism().ok())
            .map_or(1, usize::from);
        thread::scope(|scope| {
            let threads: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().expect("no thread panics"))
        })?;
        Ok(std::mem::take(&mut lock()))
    }

    /// The seeds of the chosen generators, in order.
    pub(super) fn seeds(&self) -> impl Iterator<Item = u64> + Send {
        (self.seed..=u64::MAX)
            .filter(|&seed| self.is_chosen(Generator::of(seed)))
            .take(self.limit().unwrap_or(usize::MAX))
    }

    fn is_chosen(&self, generator: &Generator) -> bool {
        let is_named = self.generator.iter().any(|name| name == generator.name);
        (is_named || self.generator.is_empty()) && generator.can_meet(&self.with)
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.conditions.passes.options()?;
        anyhow::ensure!(
            GENERATORS.iter().any(|generator| self.is_chosen(generator)),
            "the cases of these generators cannot have the settings of `--with`"
        );
        Ok(())
    }

    /// The most cases to run, unless only time limits them.
    fn limit(&self) -> Option<usize> {
        self.cases.or(self.seconds.is_none().then_some(1000))
    }
}
