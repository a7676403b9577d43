//! Runs a case's inputs as the lanes of one dispatch, and holds each against the CPU's run.
//!
//! Each lane has a memory of its own. A parameter on which all inputs agree is uniform; if it is an
//! address, it points into the first lane's memory, and so must only be read through.

use super::trace::{self, Action, Event, Trace};
use super::{Culprit, Finding, Symptom, blame, clif};
use crate::fuzz::case::Case;
use crate::fuzz::tally::Tally;
use anyhow::{Context, Result, bail, ensure};
use flyjib::gpu::{self, Argument, Kernel, Options, PartialWrites, Simulator, Width};

/// Does nothing unless the case's settings name a GPU.
pub fn compare(case: &Case, expected: &[Trace], tally: &mut Tally) -> Result<(), Finding> {
    let is_defined = |trace: &Trace| {
        trace
            .iter()
            .all(|e| !matches!(e.action, Action::Undefined(_)))
    };
    let wanted = !case.settings.passes.stock && expected.iter().all(is_defined);
    let Some(lanes) = case.settings.gpu.filter(|_| wanted && !expected.is_empty()) else {
        return Ok(());
    };
    let traces = run(case, lanes, tally).context("on the GPU");
    let traces = traces.map_err(blame(Culprit::Flyjib))?;
    for (lane, (input, actual)) in case.inputs.iter().zip(traces).enumerate() {
        if let Some((aspect, message)) = trace::compare(&expected[lane], &actual, input.image) {
            let message = format!("on the GPU, lane {lane} with input {input}: {message}");
            return Err(Finding::new(
                Culprit::Flyjib,
                Symptom::Difference(aspect),
                message,
            ));
        }
    }
    Ok(())
}

fn run(case: &Case, lanes: u32, tally: &mut Tally) -> Result<Vec<Trace>> {
    let (settings, inputs) = (&case.settings, &case.inputs);
    let mut functions = flyjib::cli::parse_clif(&case.program)?;
    let operations = clif::number_instructions(&mut functions);
    let func = &functions[inputs[0].function % functions.len()];

    let mut simulator = Simulator::new();
    let buffers: Vec<_> = inputs
        .iter()
        .map(|i| simulator.add_buffer(i.image.bytes()))
        .collect();
    let mut columns = vec![Vec::new(); func.signature.params.len()];
    for (input, buffer) in inputs.iter().zip(&buffers) {
        let values = func
            .signature
            .params
            .iter()
            .zip(input.bits(buffer.address()));
        for (column, (param, bits)) in columns.iter_mut().zip(values) {
            column.push(clif::argument(param.value_type, bits));
        }
    }
    let agree = |param: &usize| {
        let first = inputs[0].arguments.get(*param);
        inputs
            .iter()
            .all(|input| input.arguments.get(*param) == first)
    };
    let arguments = columns
        .iter()
        .enumerate()
        .map(|(param, column)| match agree(&param) {
            true => Argument::Uniform(column[0].clone()),
            false => Argument::Each(column),
        });

    let mut options = Options::default()
        .width(Width::with_lanes(lanes).context("there is no such width")?)
        .uniform((0..columns.len()).filter(agree))
        .check_allocation(true);
    if let Some(count) = settings.gpu_registers {
        options = options.registers(count);
    }
    if settings.gpu_no_chains {
        options = options.partial_writes(PartialWrites::ReadAndWrite);
    }
    let kernel = gpu::compile(func, &functions, &options)?;
    let text = kernel.to_string();
    ensure!(
        text.parse::<Kernel>()? == kernel,
        "the kernel's text reads back as another"
    );
    let dispatch = simulator.dispatch(&kernel, inputs.len(), &arguments.collect::<Vec<_>>())?;

    if let Some(race) = dispatch.race {
        bail!("each lane has a memory of its own, but {race}");
    }

    let counters = dispatch.counters;
    let counts = tally.passes.entry("simd-gpu".to_owned()).or_default();
    (counts.enabled, counts.fired) = (1, 1);
    let diverged = counters.active_channels < counters.channels;
    let returned = dispatch.outcomes.iter().filter(|outcome| outcome.is_ok());
    counts.stats.extend(
        [
            ("cases that spilled", u64::from(counters.spills > 0)),
            (
                "cases with scalar code",
                u64::from(counters.scalar_instructions > 0),
            ),
            ("cases with indirect operands", text.contains("r[").into()),
            ("cases with idle lanes", diverged.into()),
            ("lanes", inputs.len() as u64),
            ("lanes that returned", returned.count() as u64),
        ]
        .map(|(name, count)| (name.to_owned(), count)),
    );

    let ends = inputs.iter().zip(buffers).zip(dispatch.outcomes);
    let traces = ends.map(|((input, buffer), outcome)| {
        let mut memory = Vec::new();
        trace::find_changes(&mut memory, 0, 0, simulator.buffer(buffer), input.image);
        vec![Event {
            action: match outcome {
                Ok(results) => clif::returned(&results),
                Err(trap) => clif::trapped(trap.code, trap.srcloc, &operations),
            },
            fuel: None,
            state: Vec::new(),
            memory,
        }]
    });
    Ok(traces.collect())
}
