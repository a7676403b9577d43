//! The tests that look at each function and run nothing: `compile`, `optimize` and `verifier`.

use super::command::Kind;
use super::file::Subject;
use super::targets::Variant;
use super::{Pipeline, Test, expect};
use crate::panics;
use anyhow::{Result, anyhow, bail, ensure};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::print_errors::pretty_error;
use cranelift_codegen::settings::FlagsOrIsa;
use cranelift_codegen::{Context, verify_function};
use flyjib::{Options, RemarkKind, Report};
use std::fmt::Write;

/// One function on its way through one test, for one ISA.
struct Try<'a> {
    func: Function,
    subject: &'a Subject,
    isa: &'a dyn TargetIsa,
    pipeline: &'a mut Pipeline,
}

impl Try<'_> {
    fn run_passes(&mut self) -> Result<Report> {
        (self.pipeline)(&mut self.func, self.isa)
    }
}

fn for_each_function(test: &mut Test, check: fn(&mut Test, Try) -> Result<()>) -> Result<()> {
    let (file, machine) = (test.file, test.settings.machine);
    if file.targets.is_empty() {
        test.skip_all(&machine.no_target());
    }
    for target in &file.targets {
        // A bare file expects no particular code, so it can be compiled in more ways than one.
        let variants = match file.bare {
            true => target.variants(machine)?,
            false => vec![target.as_written()?],
        };
        for Variant { isa, label } in variants {
            let how = format!("test {}, {label}", test.command.name);
            let is_late = test.options.as_ref().is_some_and(Options::has_late_passes);
            let (mut pipeline, isa): (Box<Pipeline>, _) = match test.command.kind {
                // Just the named passes run, and not Cranelift's optimizer before a late one.
                Kind::Optimize if is_late && test.command.passes.is_some() => {
                    test.whole_pipeline(flyjib::lowering_isa(&*isa)?)?
                }
                Kind::Compile => test.whole_pipeline(isa)?,
                _ => (Box::new(test.pipeline()), isa),
            };
            for (func, subject) in file.functions.iter().zip(&file.subjects) {
                let attempt = Try {
                    func: func.clone(),
                    subject,
                    isa: &*isa,
                    pipeline: &mut pipeline,
                };
                let result = panics::catch(|| check(test, attempt))
                    .unwrap_or_else(|message| Err(anyhow!("panicked: {message}")));
                match result {
                    Ok(()) => test.ledger.pass(subject.line),
                    Err(error) => {
                        let message = format!("{}: {error:#}", func.name);
                        test.ledger.fail(subject.line, &how, message);
                    }
                }
            }
        }
    }
    Ok(())
}

pub(super) fn compile(test: &mut Test) -> Result<()> {
    for_each_function(test, |test, mut attempt| {
        attempt.run_passes()?;
        let params = attempt.func.params.clone();
        let mut ctx = Context::for_function(attempt.func);
        ctx.set_disasm(true);
        let code = ctx.compile(attempt.isa, &mut ControlPlane::default());
        let code = match (code, test.command.expect_fail) {
            (Ok(code), false) => code,
            (Err(_), true) => return Ok(()),
            (Ok(_), true) => bail!("it compiles, and `expect-fail` says that it does not"),
            (Err(error), false) => bail!(pretty_error(error.func, error.inner)),
        };
        let mut listing = code.vcode.clone().unwrap_or_default();
        if test.command.precise_output {
            let capstone = attempt.isa.to_capstone().map_err(|e| anyhow!("{e}"))?;
            let disassembly = code.disassemble(Some(&params), &capstone)?;
            listing = format!("VCode:\n{listing}\nDisassembled:\n{disassembly}");
        }
        expect::check(test, attempt.subject, &listing)
    })
}

pub(super) fn optimize(test: &mut Test) -> Result<()> {
    for_each_function(test, |test, mut attempt| {
        let report = attempt.run_passes()?;
        let mut ctx = Context::for_function(attempt.func);
        if test.command.passes.is_none() {
            let result = ctx.optimize(attempt.isa, &mut ControlPlane::default());
            result.map_err(|error| anyhow!(pretty_error(&ctx.func, error)))?;
        }
        let mut runs = report.runs();
        let mut text = ctx.func.display().to_string();
        if let Some(last) = runs.iter().rposition(|run| run.text.is_some()) {
            runs = &runs[..=last];
            text = runs[last].text.clone().unwrap_or(text);
        }
        if test.command.kernels {
            text = runs
                .iter()
                .flat_map(|run| &run.kernels)
                .map(ToString::to_string)
                .collect();
        }
        let remarks = runs.iter().flat_map(|run| &run.remarks);
        for remark in remarks.filter(|_| test.command.remarks) {
            let kind = match remark.kind {
                RemarkKind::Applied => "applied",
                _ => "missed",
            };
            let place = remark.block.map(|block| format!(" {block}"));
            let place = place.unwrap_or_default();
            writeln!(text, "{kind} {}{place}: {remark:#}", remark.pass)?;
        }
        expect::check(test, attempt.subject, &text)
    })
}

/// Matches the verifier's errors with `; error:` comments. A valid function then meets the passes.
pub(super) fn verifier(test: &mut Test) -> Result<()> {
    for_each_function(test, |test, mut attempt| {
        let against: FlagsOrIsa = match test.file.has_target {
            true => attempt.isa.into(),
            false => attempt.isa.flags().into(),
        };
        let errors = verify_function(&attempt.func, against).err();
        let mut errors = errors.unwrap_or_default().0;
        let mut faults = String::new();
        for comment in &attempt.subject.comments {
            let text = comment.text.trim_start_matches([';', ' ', '\t']);
            let Some(expected) = text.strip_prefix("error:").map(str::trim) else {
                continue;
            };
            let found = errors.iter().position(|error| {
                error.location == comment.entity && error.message.contains(expected)
            });
            match found {
                Some(index) => drop(errors.remove(index)),
                None => writeln!(faults, "line {}: no error says `{expected}`", comment.line)?,
            }
        }
        for error in errors {
            writeln!(faults, "unexpected error: {error}")?;
        }
        ensure!(faults.is_empty(), "the verifier disagrees:\n{faults}");
        if verify_function(&attempt.func, attempt.isa).is_ok() {
            attempt.run_passes()?;
        }
        Ok(())
    })
}
