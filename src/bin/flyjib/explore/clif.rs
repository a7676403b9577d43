//! Explores a CLIF file, whose functions take the way of `opt --emit asm`.

use super::record::{Identity, Record, Verdict, with_causes};
use super::{Filter, Findings};
use crate::input::Input;
use crate::opt::source::Source;
use crate::opt::target::Header;
use anyhow::{Result, ensure};
use flyjib::cli::Progress;
use flyjib::wasm::{Parts, Versions};
use flyjib::{Error, Host, Optimizer, Options, Report};
use wasmtime_cli_flags::CommonOptions;

pub fn explore(
    input: &Input,
    mut flags: CommonOptions,
    options: Options,
    filter: &Filter,
) -> Result<Findings> {
    let target = flags.target.take();
    ensure!(
        flags.to_string().is_empty(),
        "{}: Wasmtime's settings do not apply to CLIF; give the file `set` lines",
        input.name
    );
    ensure!(
        crate::opt::gpu::options(target.as_deref())?.is_none(),
        "--target: stock Cranelift has no GPU code to compare with; use `flyjib opt --emit asm`"
    );
    let (header, functions) = Header::extract(&input.name, input.clif()?)?;
    let isa = header.choose(target.as_deref())?.isa;
    let source = Source::parse(&input.name, &functions)?;
    source.verify(&*isa)?;

    let has_late_passes = options.has_late_passes();
    let mut optimizer = Optimizer::new(options);
    let mut records = Vec::new();
    let _progress = Progress::start("Optimizing", Some(source.items.len() as u64), "functions");
    for (index, item) in (0..).zip(&source.items) {
        // A function that is not shown still takes its steps of a bisection.
        let mut versions = Versions::new(isa.clone(), item.func.clone());
        let result = optimize(
            &mut optimizer,
            &mut versions,
            &source.facts,
            has_late_passes,
        );
        Progress::advance();
        let name = item.func.name.to_string();
        let place = format!("{}:{}: {name}", input.name, item.line);
        if let Err(error) = &result {
            log::warn!("{place} gets stock code: {}", with_causes(error));
        }
        if !filter.admits(&name, index) {
            continue;
        }
        let identity = Identity {
            name,
            module: 0,
            index,
            line: Some(item.line),
        };
        let verdict = result.as_ref().map_or_else(Verdict::Failed, Verdict::Ran);
        let line_of = |origin| Some(item.line_of(origin));
        let record = Record::new(identity, verdict, Some(&versions), line_of);
        if record.flyjib.is_none() {
            log::warn!("{place}: Cranelift cannot compile it; the page says why");
        }
        records.push(record);
    }
    Ok(Findings {
        kind: "clif",
        total: source.items.len(),
        records,
        is_stripped: false,
    })
}

fn optimize(
    optimizer: &mut Optimizer,
    versions: &mut Versions,
    host: &dyn Host,
    has_late_passes: bool,
) -> Result<Report, Error> {
    let (isa, mut early) = (&*versions.isa, versions.input.clone());
    let mut report = optimizer.run(&mut early, isa, host)?;
    let mut late = early.clone();
    if has_late_passes {
        optimizer.finish(&mut late, isa, host, &mut report)?;
    }
    (versions.parts, versions.is_lowered_alone) = (Some(Parts::whole(late)), has_late_passes);
    versions.early = Some(early);
    Ok(report)
}
