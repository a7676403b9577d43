//! `flyjib-harness bench`: stock and Flyjib, in turn, in one run.

mod case;
mod clock;
mod command;
mod compare;
mod cost;
mod counted;
mod engines;
mod exports;
mod fast_share;
mod frontends;
mod gpu;
pub mod kernels;
mod latency;
mod libraries;
pub mod nests;
mod peak;
mod programs;
mod records;
mod refusals;
mod results;
mod sampling;
mod scaling;
mod selection;
mod settings;
mod sides;
mod signals;
pub mod speed;
mod spills;
pub(crate) mod table;

pub use engines::native_isa;
pub use scaling::CountingAllocator;

use anyhow::{Result, ensure};
use case::{Case, Workload};
use command::Command;
use engines::Engines;
use flyjib::cli::{PassFlags, Progress};
use results::Results;
use selection::{Benchmark, Source, Suite};
use settings::Setting;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use wasmtime_cli_flags::CommonOptions;

/// The command line of `flyjib-harness bench`.
#[derive(clap::Args)]
#[group(id = "bench")]
pub struct Args {
    /// Suites (kernels, neutral, nests, flops, cases, programs, libraries, held-out, records, counted, scaling, cost, gpu,
    /// gpu-scaling), benchmarks, parts of their names, or files that hold a kernel, cases, a WASI command or a record program
    /// [default: kernels programs]
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// Print the benchmarks' suites and names, and run nothing
    #[arg(long, conflicts_with_all = ["check", "json"])]
    list: bool,

    /// Time nothing: check the outputs, and that `--passes none` gives stock's artifact
    #[arg(long, conflicts_with_all = ["json", "samples"])]
    check: bool,

    /// Time nothing: count the weighted spills and reloads of Wasm programs, on both targets
    #[arg(long, conflicts_with_all = ["check", "samples"])]
    spills: bool,

    /// Measure how long kernels and nests go on after a new epoch
    #[arg(long, conflicts_with_all = ["list", "check", "spills"])]
    latency: bool,

    /// Sample where the time of Wasm benchmarks goes, by loop and by the passes' verdict on it
    #[arg(long, conflicts_with_all = ["list", "check", "spills", "latency"])]
    refusals: bool,

    /// Compare the programs with `wasm2c` and clang, and with V8
    #[arg(long, conflicts_with_all = ["list", "check", "spills", "latency", "refusals"])]
    peers: bool,

    /// Give Flyjib a profile of each program, from a run on other inputs
    #[arg(long, conflicts_with_all = ["list", "check", "spills", "latency", "refusals", "peers"])]
    profiled: bool,

    /// The settings under which Wasm benchmarks run again, for a column each; `--under` alone runs none
    #[arg(long, value_name = "A,B", value_delimiter = ',', require_equals = true)]
    #[arg(num_args = 0.., default_value = "epochs,fuel,shared")]
    under: Vec<Setting>,

    /// Print JSON in place of Markdown tables
    #[arg(long)]
    json: bool,

    /// Take exactly N samples of each figure, however long they take
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    samples: Option<u32>,

    /// How many elements each kernel works on
    #[arg(long, value_name = "N", default_value_t = 2501)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=1 << 26))]
    size: u32,

    /// Where to keep the programs' packages [default: ~/.cache/flyjib/packages]
    #[arg(long, value_name = "DIR")]
    package_cache: Option<PathBuf>,

    /// Where `benches/libraries/build.sh` has put the libraries [default: ~/.cache/flyjib/libraries]
    #[arg(long, value_name = "DIR")]
    library_dir: Option<PathBuf>,

    /// A folder that a WASI command may read
    #[arg(long = "dir", value_name = "DIR")]
    dirs: Vec<PathBuf>,

    /// The arguments of a WASI command
    #[arg(last = true)]
    guest_args: Vec<String>,

    #[command(flatten)]
    nests: nests::Choice,

    #[command(flatten)]
    passes: PassFlags,

    #[command(flatten, next_help_heading = "Wasmtime's settings")]
    wasmtime: CommonOptions,
}

/// Runs the benchmarks. One that fails does not stop the others, but makes the exit code 1.
pub fn run(mut args: Args) -> Result<ExitCode> {
    if args.latency && args.names.is_empty() {
        args.names = vec!["kernels".to_owned(), "nests".to_owned()];
    }
    if args.peers && args.names.is_empty() {
        args.names = Vec::from_iter(programs::libraries().map(str::to_owned));
    }
    let benchmarks = selection::select(&args.names)?;
    if args.list {
        for Benchmark { suite, name, .. } in &benchmarks {
            writeln!(io::stdout(), "{:<9} {name}", suite.name())?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        !args.check
            || benchmarks
                .iter()
                .all(|b| !matches!(b.suite, Suite::Scaling | Suite::Cost | Suite::GpuScaling)),
        "`--check` does not apply to `scaling` or `cost`, whose functions are never run"
    );

    let config = flyjib::cli::wasmtime_config(&mut args.wasmtime)?;
    ensure!(
        args.wasmtime.wasi == Default::default(),
        "`-S` is not supported: a benchmark sees only its arguments and `--dir`"
    );
    let engines = Engines::new(config, args.passes.options()?)?;
    let mut session = Session {
        args,
        engines,
        failures: 0,
    };
    if session.args.check {
        session.check(&benchmarks)?;
    } else {
        session.measure(&benchmarks)?;
    }
    Ok(ExitCode::from(u8::from(session.failures > 0)))
}

struct Session {
    args: Args,
    engines: Engines,
    failures: usize,
}

impl Session {
    fn check(&mut self, benchmarks: &[Benchmark]) -> Result<()> {
        let passed = self.each(benchmarks, |session, benchmark| match &benchmark.source {
            Source::GpuKernel(path) => gpu::measure(&benchmark.name, path).map(drop),
            Source::Nest(nest) => {
                session
                    .args
                    .nests
                    .check(nest, &session.engines, &session.args.under)
            }
            Source::Counted(_) => session.load_counted(benchmark).map(drop),
            Source::Records(_) => session.load_records(benchmark).map(drop),
            _ => compare::check(
                &session.load(benchmark)?,
                &session.engines,
                &session.args.under,
            ),
        });
        let (passed, failed) = (passed.len(), self.failures);
        Ok(writeln!(io::stdout(), "{passed} passed, {failed} failed")?)
    }

    fn measure(&mut self, benchmarks: &[Benchmark]) -> Result<()> {
        let mut json = serde_json::Map::new();
        // How far Wasm is from native code depends much on the processor.
        if (benchmarks.iter()).any(|b| matches!(b.source, Source::Library(_))) {
            let model = speed::processor::model();
            if !self.args.json {
                writeln!(io::stdout(), "Processor: {model}\n")?;
            }
            json.insert("processor".to_owned(), model.into());
        }
        for members in benchmarks.chunk_by(|a, b| a.suite == b.suite) {
            let (suite, samples) = (members[0].suite, self.args.samples);
            let (table, value) = if self.args.spills {
                let rows = self.each(members, |session, benchmark| {
                    let is_wasm = benchmark.source.is_one_module();
                    ensure!(is_wasm, "`--spills` applies only to Wasm modules");
                    spills::measure(
                        &benchmark.name,
                        &session.load(benchmark)?.wasm,
                        &session.engines,
                    )
                });
                (
                    spills::table(suite.title(), &rows),
                    serde_json::json!({ "results": rows }),
                )
            } else if self.args.refusals {
                let results = refusals::Results::new(self.each(members, Self::profile));
                let verdicts = results.by_verdict();
                if !self.args.json && !verdicts.is_empty() {
                    writeln!(io::stdout(), "{verdicts}")?;
                }
                (
                    results.by_loop(suite.title()),
                    serde_json::to_value(results)?,
                )
            } else if self.args.peers {
                let rows = self.each(members, |session, benchmark| {
                    let case = session.load(benchmark)?;
                    programs::peers::measure(&benchmark.name, &case, &session.engines, samples)
                });
                (
                    programs::peers::table(suite.title(), &rows),
                    serde_json::json!({ "results": rows }),
                )
            } else if self.args.latency {
                let rows = self.each(members, Self::measure_latency);
                (
                    latency::table(suite.title(), &rows),
                    serde_json::json!({ "results": rows }),
                )
            } else if suite == Suite::Scaling {
                let rows = self.each(members, |session, benchmark| match benchmark.source {
                    Source::Shape(shape) => scaling::measure(shape, &session.engines, samples),
                    _ => unreachable!("the scaling suite has only shapes"),
                });
                (
                    scaling::table(suite.title(), &rows),
                    serde_json::json!({ "results": rows }),
                )
            } else if suite == Suite::Cost {
                let rows = self.each(members, |session, benchmark| match benchmark.source {
                    Source::Family(family) => cost::measure(family, &session.engines, samples),
                    _ => unreachable!("the cost suite has only families"),
                });
                (
                    cost::table(suite.title(), &rows),
                    serde_json::json!({ "results": rows }),
                )
            } else if suite == Suite::Nests {
                let rows = self.each(members, |session, benchmark| match &benchmark.source {
                    Source::Nest(nest) => session.args.nests.measure(
                        nest,
                        &session.engines,
                        &session.args.under,
                        samples,
                    ),
                    _ => unreachable!("the suite of nests has only nests"),
                });
                let results = nests::Results::new(rows.into_iter().flatten().collect());
                (results.table(suite.title()), serde_json::to_value(results)?)
            } else if suite == Suite::Peak {
                let rows = self.each(members, |session, benchmark| match &benchmark.source {
                    Source::Nest(nest) => peak::measure(nest, &session.engines, samples),
                    _ => unreachable!("the peak's suite has only a nest"),
                });
                (
                    peak::table(suite.title(), &rows),
                    serde_json::json!({ "results": rows }),
                )
            } else if suite == Suite::Counted {
                let rows = self.each(members, |session, benchmark| {
                    session
                        .load_counted(benchmark)?
                        .measure(&benchmark.name, samples)
                });
                (
                    counted::table(suite.title(), &rows),
                    serde_json::json!({ "results": rows }),
                )
            } else if suite == Suite::Records {
                let rows = self.each(members, |session, benchmark| {
                    session
                        .load_records(benchmark)?
                        .measure(&benchmark.name, samples)
                });
                (
                    records::table(suite.title(), &rows),
                    serde_json::json!({ "results": rows }),
                )
            } else if suite == Suite::Gpu {
                let rows = self.each(members, |_, benchmark| match &benchmark.source {
                    Source::GpuKernel(path) => gpu::measure(&benchmark.name, path),
                    _ => unreachable!("the GPU suite has only its kernels"),
                });
                let rows = rows.concat();
                (
                    gpu::table(suite.title(), &rows),
                    serde_json::json!({ "results": rows }),
                )
            } else if suite == Suite::GpuScaling {
                let rows = self.each(members, |_, benchmark| match benchmark.source {
                    Source::GpuShape(shape) => gpu::scaling::measure(shape, samples),
                    _ => unreachable!("the GPU's scaling suite has only its shapes"),
                });
                (
                    gpu::scaling::table(suite.title(), &rows),
                    serde_json::json!({ "results": rows }),
                )
            } else {
                let results = Results::new(self.each(members, |session, benchmark| {
                    let case = session.load(benchmark)?;
                    let trained = session.trained(benchmark, &case)?;
                    compare::measure(
                        &benchmark.name,
                        &case,
                        trained.as_ref().unwrap_or(&session.engines),
                        &session.args.under,
                        samples,
                    )
                }));
                (results.table(suite.title()), serde_json::to_value(results)?)
            };
            json.insert(suite.name().to_owned(), value);
            if !self.args.json && !table.is_empty() {
                writeln!(io::stdout(), "{table}")?;
            }
        }
        if self.args.json {
            json.insert("failures".to_owned(), self.failures.into());
            writeln!(io::stdout(), "{:#}", serde_json::Value::Object(json))?;
        }
        Ok(())
    }

    /// The results of the benchmarks that succeed. The others are reported and counted.
    fn each<T>(
        &mut self,
        benchmarks: &[Benchmark],
        work: impl Fn(&Self, &Benchmark) -> Result<T>,
    ) -> Vec<T> {
        let mut results = Vec::new();
        let _progress = Progress::still("Running", benchmarks.len() as u64, "benchmarks");
        for benchmark in benchmarks {
            Progress::note(&benchmark.name);
            Progress::draw();
            let result = work(self, benchmark);
            Progress::advance();
            match result {
                Ok(result) => results.push(result),
                Err(error) => {
                    Progress::aside(|| eprintln!("error: {}: {error:#}", benchmark.name));
                    self.failures += 1;
                }
            }
        }
        results
    }

    /// The engines for `benchmark` under `--profiled`.
    fn trained(&self, benchmark: &Benchmark, case: &Case) -> Result<Option<Engines>> {
        match benchmark.source {
            _ if !self.args.profiled => Ok(None),
            Source::Program(program) => {
                let training = program.workload(programs::Inputs::Training);
                self.engines.trained(&case.wasm, &training).map(Some)
            }
            _ => anyhow::bail!("`--profiled` applies only to the programs, which have two inputs"),
        }
    }

    fn profile(&self, benchmark: &Benchmark) -> Result<refusals::Profile> {
        ensure!(
            benchmark.source.is_one_module(),
            "`--refusals` applies only to libraries, programs, kernels, cases and files"
        );
        let case = self.load(benchmark)?;
        refusals::measure(&benchmark.name, &case, &self.engines, self.args.samples)
    }

    fn measure_latency(&self, benchmark: &Benchmark) -> Result<latency::Row> {
        use latency::Subject;
        use nests::{Build, Size};
        let (wasm, subject) = match &benchmark.source {
            Source::File(_) => (self.load(benchmark)?.wasm, Subject::Kernel(self.args.size)),
            Source::Nest(nest) => {
                let subject = match nest.has_constant_sizes() {
                    true => Subject::FixedNest(nest.side(Size::Large)),
                    false => Subject::Nest(nest.side(Size::Large)),
                };
                (case::read(&nest.module(Build::O2, Size::Large))?, subject)
            }
            _ => anyhow::bail!("`--latency` applies only to kernels and nests"),
        };
        latency::measure(
            &benchmark.name,
            &wasm,
            subject,
            &self.engines,
            self.args.samples,
        )
    }

    fn load_counted(&self, benchmark: &Benchmark) -> Result<counted::Pair> {
        match &benchmark.source {
            Source::Counted(path) => counted::Pair::load(path, self.args.passes.options()?),
            _ => unreachable!("the counted suite has only counted programs"),
        }
    }

    fn load_records(&self, benchmark: &Benchmark) -> Result<records::Pair> {
        match &benchmark.source {
            Source::Records(path) => records::Pair::load(path, self.args.passes.options()?),
            _ => unreachable!("the records suite has only record programs"),
        }
    }

    fn load(&self, benchmark: &Benchmark) -> Result<Case> {
        let args = &self.args;
        match &benchmark.source {
            Source::Program(program) => program.load(args.package_cache.as_deref()),
            Source::Library(library) => library.load(args.library_dir.as_deref()),
            Source::Export(path, name) => {
                Case::from_files(path, None, Workload::Export(name.clone()))
            }
            Source::File(path) => {
                let command = Command {
                    args: [std::slice::from_ref(&benchmark.name), &args.guest_args].concat(),
                    stdin: Vec::new(),
                    read_only_dirs: args.dirs.clone(),
                };
                let size = args.size;
                Case::from_file(path, Workload::ByExports { size, command })
            }
            Source::Counted(_)
            | Source::Nest(_)
            | Source::Records(_)
            | Source::Shape(_)
            | Source::Family(_)
            | Source::GpuKernel(_)
            | Source::GpuShape(_) => {
                unreachable!("it is not one Wasm module")
            }
        }
    }
}
