//! Where the time of Flyjib's code goes, by loop and by what the loop passes said of each.
//!
//! The [sampler] gives addresses, [code] turns those into Wasm offsets, [loops] finds the loop
//! around each, and [verdicts] joins it with its remarks.

mod code;
mod loops;
mod results;
mod sampler;
mod verdicts;

pub(super) use results::Results;

use super::case::{Case, Job};
use super::engines::{self, Artifact, Engines};
use super::kernels::Runner;
use anyhow::{Context, Result};
use code::Code;
use flyjib::Remark;
use flyjib::wasm::FunctionOutcome;
use loops::Loops;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::mpsc;
use verdicts::{Verdict, Verdicts};
use wasmtime::Module;

/// Enough for a share to be right within about a point.
const SAMPLES: u32 = 4000;

/// Where one benchmark's time goes.
#[derive(Serialize)]
pub(super) struct Profile {
    name: String,
    samples: usize,
    /// From the hottest on.
    places: Vec<Place>,
}

/// A loop without those in it, its fast copy, or the part of a function that is in no loop.
#[derive(Serialize)]
struct Place {
    share: f64,
    function: Option<String>,
    /// That of the `loop` instruction.
    offset: Option<u32>,
    verdict: String,
    remark: String,
}

pub(super) fn measure(
    name: &str,
    case: &Case,
    engines: &Engines,
    samples: Option<u32>,
) -> Result<Profile> {
    let (artifact, remarks) = compile(&case.wasm, engines)?;
    let module = engines.load(&artifact)?;
    let engine = module.engine();
    let has_polls = engine.get_consume_fuel() || engine.get_epoch_interruption();
    let verdicts = Verdicts::new(Loops::of(&case.wasm, has_polls)?, remarks);
    let code = Code::of(&module)?;

    let job = case.workload.calibrate(&module)?;
    let addresses = sample(&job, &module, samples.unwrap_or(SAMPLES) as usize)?;
    let mut counts = BTreeMap::<_, u32>::new();
    for &address in &addresses {
        let place = match code.locate(address) {
            Some((function, offset)) => (Some(function), verdicts.at(offset)),
            None => (None, Verdict::without_remark(None, "outside the guest")),
        };
        *counts.entry(place).or_default() += 1;
    }
    let places = counts
        .into_iter()
        .map(|((function, verdict), count)| Place {
            share: f64::from(count) / addresses.len() as f64,
            function: function.map(|index| code.name(index)),
            offset: verdict.start,
            verdict: verdict.kind,
            remark: verdict.remark,
        });
    let mut places = Vec::from_iter(places);
    places.sort_by(|a, b| b.share.total_cmp(&a.share));
    Ok(Profile {
        name: name.to_owned(),
        samples: addresses.len(),
        places,
    })
}

fn compile(wasm: &[u8], engines: &Engines) -> Result<(Artifact, Vec<Remark>)> {
    let builder = engines.like_flyjib();
    let builder = builder.context("`--refusals` does not apply to `--stock`")?;
    let (sender, remarks) = mpsc::channel();
    let builder = builder.on_report(move |function| {
        if let FunctionOutcome::Optimized(report) = &function.outcome {
            let remarks = Vec::from_iter(report.remarks().cloned());
            sender.send(remarks).expect("the receiver outlives this");
        }
    });
    let artifact = engines::compile(&builder.build()?, wasm)?;
    Ok((artifact, remarks.try_iter().flatten().collect()))
}

fn sample(job: &Job, module: &Module, count: usize) -> Result<Vec<usize>> {
    let Some(size) = job.size() else {
        return sampler::addresses(count, || job.run(module).map(drop));
    };
    // Leaves out the making of the inputs, and the checksum.
    let mut runner = Runner::new(module)?;
    runner.sample(size, 1)?;
    sampler::addresses(count, || runner.run(job.rounds()))
}
