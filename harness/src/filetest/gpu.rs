//! `--target simd-gpu`: a function's run lines are the lanes of one dispatch.
//!
//! That is tried at each width, with plenty of registers and with the fewest. Each line is then
//! run alone with uniform arguments, which takes the scalar instructions.

use super::execute::judge;
use super::file::Run;
use super::targets::Target;
use super::{Machine, Test};
use anyhow::{Result, ensure};
use cranelift_codegen::ir::Function;
use flyjib::gpu::{self, Argument, CompileError, Kernel, Options, Simulator, Width};

pub(super) fn run(test: &mut Test) -> Result<()> {
    let file = test.file;
    if !test.command.executes() || file.runs.is_empty() {
        test.skip_all("only run lines are tried on the GPU");
        return Ok(());
    }
    let mut functions = file.functions.clone();
    // The standard passes aim at a CPU.
    if test.command.passes.is_some() || test.settings.passes.passes.is_some() {
        let isa = Target::implied(Machine::Host, &file.shared)
            .as_written()?
            .isa;
        let mut pipeline = test.pipeline();
        let passed = functions
            .iter_mut()
            .try_for_each(|func| pipeline(func, &*isa).map(drop));
        if test.record_compilation("simd-gpu", passed).is_none() {
            return Ok(());
        }
    }
    for (index, func) in functions.iter().enumerate() {
        let runs: Vec<_> = file
            .runs
            .iter()
            .filter(|run| run.function == index)
            .collect();
        if !runs.is_empty() {
            run_function(test, func, &functions, &runs);
        }
    }
    Ok(())
}

fn run_function(test: &mut Test, func: &Function, callees: &[Function], runs: &[&Run]) {
    let params = 0..func.signature.params.len();
    let column = |param: usize| {
        runs.iter()
            .map(|run| run.args()[param].clone())
            .collect::<Vec<_>>()
    };
    let columns: Vec<_> = params.clone().map(column).collect();
    let arguments: Vec<_> = columns
        .iter()
        .map(|column| Argument::Each(column))
        .collect();
    let mut ways = Vec::new();
    for &width in Width::ALL {
        let (lanes, fewest) = (width.lanes(), Options::fewest_registers(width));
        let options = Options::default().width(width).check_allocation(true);
        let how = format!("simd-gpu width={lanes}");
        ways.push((
            format!("{how} registers={fewest}"),
            options.clone().registers(fewest),
        ));
        ways.push((how, options));
    }
    for (how, options) in ways {
        let Some(kernel) = compile(test, runs, &how, gpu::compile(func, callees, &options)) else {
            return;
        };
        dispatch(test, &kernel, runs, &arguments, &how);
    }

    let options = Options::default().uniform(params).check_allocation(true);
    let how = "simd-gpu with uniform arguments";
    if let Some(kernel) = compile(test, runs, how, gpu::compile(func, callees, &options)) {
        for run in runs {
            let arguments: Vec<_> = run.args().iter().cloned().map(Argument::Uniform).collect();
            dispatch(test, &kernel, &[run], &arguments, how);
        }
    }
}

/// Records why there is no kernel, or gives the one that its text reads back as.
fn compile(
    test: &mut Test,
    runs: &[&Run],
    how: &str,
    compiled: Result<Kernel, CompileError>,
) -> Option<Kernel> {
    if let Err(error @ (CompileError::Unsupported { .. } | CompileError::TooLarge(_))) = &compiled {
        runs.iter()
            .for_each(|run| test.ledger.skip(run.line, &error.to_string()));
        return None;
    }
    let read_back = || -> Result<Kernel> {
        let kernel = compiled?;
        let parsed: Kernel = kernel.to_string().parse()?;
        ensure!(parsed == kernel, "its text reads back as another kernel");
        Ok(parsed)
    };
    let fail = |error: &anyhow::Error| {
        for run in runs {
            test.ledger.fail(run.line, how, format!("{error:#}"));
        }
    };
    read_back().inspect_err(fail).ok()
}

fn dispatch(test: &mut Test, kernel: &Kernel, runs: &[&Run], arguments: &[Argument], how: &str) {
    let dispatch = Simulator::new().dispatch(kernel, runs.len(), arguments);
    for (lane, run) in runs.iter().enumerate() {
        let result = match &dispatch {
            Ok(dispatch) => dispatch.outcomes[lane]
                .clone()
                .map_err(|trap| trap.to_string()),
            Err(error) => Err(error.to_string()),
        };
        judge(test.ledger, run, how, result);
    }
}
