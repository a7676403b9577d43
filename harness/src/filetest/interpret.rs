//! `test interpret`: runs the passes' output in Cranelift's interpreter.
//!
//! The interpreter has gaps. One is a skip only if it is a missing instruction, or if the
//! unoptimized functions meet one too: anything else may be a pass's fault.

use super::execute::judge;
use super::file::Run;
use super::targets::Target;
use super::{Machine, Test, verify};
use crate::isolate::{self, Crash};
use crate::native::trampoline::{read_values, write_values};
use anyhow::{Context, Result};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, LibCall};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::interpreter::{
    Interpreter, InterpreterError, InterpreterState, LibCallValues,
};
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap, StepError};
use cranelift_interpreter::value::{DataValueExt, ValueError};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Serialize, Deserialize)]
enum Outcome {
    Returned(Vec<u8>),
    /// The function trapped, or never ended.
    Stopped(String),
    /// The interpreter lacks an instruction, or lacks it for some type.
    Unimplemented(String),
    /// The interpreter failed in another way.
    Broke(String),
}

pub(super) fn run(test: &mut Test) -> Result<()> {
    if test.settings.machine != Machine::Host {
        test.skip_all("it runs with `--target host`");
        return Ok(());
    }
    // The target only steers the passes, so any will do where the file has none of ours.
    let fallback = [Target::implied(Machine::Host, &test.file.shared)];
    let targets = match &test.file.targets[..] {
        [] => &fallback,
        targets => targets,
    };
    let mut tried = Vec::new();
    for target in targets {
        let variant = target.as_written()?;
        let how = format!("test interpret, {}", variant.label);
        let functions = optimize(test, &*variant.isa);
        if let Some(functions) = test.record_compilation(&how, functions)
            && !tried.contains(&functions)
        {
            check(test, &how, &functions)?;
            tried.push(functions);
        }
    }
    Ok(())
}

fn optimize(test: &Test, isa: &dyn TargetIsa) -> Result<Vec<Function>> {
    let mut pipeline = test.pipeline();
    let mut functions = test.file.functions.clone();
    for func in &mut functions {
        let name = format!("in {}", func.name);
        // The interpreter also takes code for another pointer width, which is none of the passes'.
        let result = match verify_function(func, isa) {
            Ok(()) => pipeline(func, isa).map(drop),
            Err(_) => verify(func, isa.flags()),
        };
        result.context(name)?;
    }
    Ok(functions)
}

fn check(test: &mut Test, how: &str, functions: &[Function]) -> Result<()> {
    let (file, limit) = (test.file, test.settings.time_limit);
    for (run, outcome) in file
        .runs
        .iter()
        .zip(interpret(functions, &file.runs, limit)?)
    {
        let result = match outcome {
            Outcome::Returned(slots) => {
                let types = &functions[run.function].signature.returns;
                Ok(read_values(types, &slots))
            }
            Outcome::Stopped(event) => Err(event),
            Outcome::Broke(cause) if copes(&file.functions, run, limit)? => Err(format!(
                "only the optimized code breaks the interpreter: {cause}"
            )),
            Outcome::Unimplemented(cause) | Outcome::Broke(cause) => {
                let reason = format!("`test interpret`: the interpreter cannot run it: {cause}");
                test.ledger.skip(run.line, &reason);
                continue;
            }
        };
        judge(test.ledger, run, how, result);
    }
    Ok(())
}

fn copes(functions: &[Function], run: &Run, limit: Duration) -> Result<bool> {
    let outcomes = interpret(functions, std::slice::from_ref(run), limit)?;
    Ok(matches!(
        outcomes[0],
        Outcome::Returned(_) | Outcome::Stopped(_)
    ))
}

/// In a child process, because the interpreter recurses for each call and has no clock.
fn interpret(functions: &[Function], runs: &[Run], limit: Duration) -> Result<Vec<Outcome>> {
    let results = isolate::run_each(runs.len(), limit, |index| {
        serde_json::to_vec(&call(functions, &runs[index])).unwrap_or_default()
    })?;
    let outcomes = results.into_iter().map(|result| match result {
        Ok(json) => Ok(serde_json::from_slice(&json)?),
        Err(crash @ Crash::Timeout) => Ok(Outcome::Stopped(crash.to_string())),
        Err(Crash::Panic(message)) if message.starts_with("not implemented") => {
            Ok(Outcome::Unimplemented(message))
        }
        Err(crash) => Ok(Outcome::Broke(format!("it {crash}"))),
    });
    outcomes.collect()
}

fn call(functions: &[Function], run: &Run) -> Outcome {
    let mut store = FunctionStore::default();
    // A name can be added once. The callee goes first, in case another function shares its name.
    let callee = &functions[run.function];
    for func in [callee].into_iter().chain(functions) {
        let name = func.name.to_string();
        if store.index_of(&name).is_none() {
            store.add(name, func);
        }
    }
    let state = InterpreterState::default()
        .with_function_store(store)
        .with_libcall_handler(libcall);
    match Interpreter::new(state).call_by_name(&callee.name.to_string(), run.args()) {
        Ok(ControlFlow::Return(values)) => Outcome::Returned(write_values(&values)),
        Ok(ControlFlow::Trap(CraneliftTrap::User(code))) => {
            Outcome::Stopped(format!("trapped with {code}"))
        }
        Ok(ControlFlow::Trap(trap)) => Outcome::Stopped(format!("trapped: {trap}")),
        Ok(other) => Outcome::Broke(format!("it ended with {other:?}")),
        // The code is verified, so a type that the interpreter refuses is one that it lacks.
        Err(InterpreterError::StepError(StepError::ValueError(
            error @ ValueError::InvalidType(..),
        ))) => Outcome::Unimplemented(error.to_string()),
        Err(error) => Outcome::Broke(format!("{:#}", anyhow::Error::from(error))),
    }
}

fn libcall(call: LibCall, args: LibCallValues) -> Result<LibCallValues, CraneliftTrap> {
    let arg = |index: usize| -> DataValue { args[index].clone() };
    let result = match call {
        LibCall::CeilF32 | LibCall::CeilF64 => arg(0).ceil(),
        LibCall::FloorF32 | LibCall::FloorF64 => arg(0).floor(),
        LibCall::TruncF32 | LibCall::TruncF64 => arg(0).trunc(),
        LibCall::NearestF32 | LibCall::NearestF64 => arg(0).nearest(),
        LibCall::FmaF32 | LibCall::FmaF64 => arg(0).fma(arg(1), arg(2)),
        // A handler has no other way to say this, and no way to reach the interpreter's memory.
        _ => unimplemented!("{call}"),
    };
    let result = result.map_err(|_| CraneliftTrap::BadSignature)?;
    Ok([result].into())
}
