//! `test run`: compiles the file in each way that the machine can run, and makes its calls.

use super::file::Run;
use super::ledger::Ledger;
use super::targets::Variant;
use super::{Machine, Test};
use crate::aarch64::{self, Need};
use crate::isolate::Crash;
use crate::native::{self, Call, CodeMap};
use anyhow::Result;
use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_reader::RunCommand;

pub(super) fn run(test: &mut Test) -> Result<()> {
    let machine = test.settings.machine;
    let targets = test.file.targets.iter().filter(|t| t.is_for(machine));
    let targets: Vec<_> = targets.collect();
    if targets.is_empty() {
        test.skip_all(&machine.no_target());
    } else if machine == Machine::Aarch64
        && let Some(reason) = aarch64::reason_to_skip(Need::Clif)?
    {
        test.skip_all(&reason);
        return Ok(());
    }
    for target in targets {
        for variant in target.variants(machine)? {
            match native::host_lacks(&*variant.isa).filter(|_| machine == Machine::Host) {
                Some(feature) => test.skip_all(&format!("this machine lacks {feature}")),
                None => run_variant(test, variant)?,
            }
        }
    }
    Ok(())
}

fn run_variant(test: &mut Test, Variant { isa, label }: Variant) -> Result<()> {
    let how = format!("test run, {label}");
    let (file, limit) = (test.file, test.settings.time_limit);
    let calls = file.runs.iter().map(|run| Call {
        function: run.function,
        args: run.args(),
    });
    let calls: Vec<_> = calls.collect();
    let (mut pipeline, isa) = test.whole_pipeline(isa)?;
    let hook = &mut |func: &mut Function, isa: &dyn TargetIsa| pipeline(func, isa).map(drop);
    match test.settings.machine {
        Machine::Host => {
            let program = native::Program::compile(isa, &file.functions, &[], hook);
            if let Some(program) = test.record_compilation(&how, program) {
                let results = program.call_isolated(&calls, limit)?;
                record(test, &how, program.map(), results);
            }
        }
        Machine::Aarch64 => {
            let program = aarch64::Program::compile(isa, &file.functions, hook);
            if let Some(program) = test.record_compilation(&how, program) {
                let results = program.call_each(&calls, limit)?;
                record(test, &how, program.map(), results);
            }
        }
        Machine::SimdGpu => unreachable!("it has a runner of its own"),
    }
    Ok(())
}

fn record(test: &mut Test, how: &str, map: &CodeMap, results: Vec<Result<Vec<DataValue>, Crash>>) {
    for (run, result) in test.file.runs.iter().zip(results) {
        let result = result.map_err(|crash| map.explain(&crash));
        judge(test.ledger, run, how, result);
    }
}

/// Holds a call's results, or what stopped it, against its run line.
pub(super) fn judge(
    ledger: &mut Ledger,
    run: &Run,
    how: &str,
    result: Result<Vec<DataValue>, String>,
) {
    let command = &run.command;
    match (command, result) {
        (_, Err(event)) => ledger.fail(run.line, how, format!("{command}: {event}")),
        (RunCommand::Print(call), Ok(values)) => {
            let values = DisplayDataValues(&values);
            ledger.print(run.line, &format!("{call} -> {values}"));
        }
        (RunCommand::Run(..), Ok(values)) => match command.run(|_, _| Ok(values.clone())) {
            Ok(()) => ledger.pass(run.line),
            Err(_) => {
                let values = DisplayDataValues(&values);
                ledger.fail(run.line, how, format!("{command}: got {values}"));
            }
        },
    }
}
