//! The `counted` suite: programs that count references as a naive frontend does.

mod frontend;
mod pairs;
mod runtime;
mod syntax;

use super::clock::timed;
use super::frontends::{self, Compilation};
use super::native_isa;
use super::sampling::{Effort, Ratio, geometric_mean};
use super::table::{Table, cell, duration};
use crate::native::{Call, Program};
use anyhow::{Result, anyhow, ensure};
use cranelift_codegen::ir::Function;
use flyjib::{Facts, Optimizer, Options};
use runtime::{TALLY, Tally};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::time::Duration;

const INLINE: &str = "; ownership: atomic-counter(0, i64, %free_object)";
const CALLS: &str = "; ownership: calls(%retain, %release)";

/// The files of the suite, in order.
pub(super) fn all() -> Result<Vec<PathBuf>> {
    frontends::files("counted", "rc")
}

/// A program, with its counts as they were written and after the passes.
pub(super) struct Pair {
    functions: Vec<Function>,
    options: [Options; 2],
    tallies: [Tally; 2],
}

impl Pair {
    /// Compiles a file whose last function is its `main`, and checks that both builds agree.
    pub fn load(path: &Path, options: Option<Options>) -> Result<Self> {
        let functions = frontend::compile(&flyjib::cli::read_text(path)?, &*native_isa()?)?;
        ensure!(!functions.is_empty(), "there is no function");
        for func in &functions {
            let verified = flyjib::ownership::verify(func, &flyjib::NoHost);
            verified.map_err(|violations| anyhow!("{}: {}", func.name, violations[0]))?;
        }
        let as_written = Options::default().only(["lower-ownership"])?;
        let options = match options {
            Some(options) => {
                let passes = options.enabled_passes().chain(as_written.enabled_passes());
                options.clone().only(passes)?
            }
            None => as_written.clone(),
        };
        let mut pair = Self {
            functions,
            options: [as_written, options],
            tallies: Default::default(),
        };
        let mut results = Vec::new();
        for side in 0..2 {
            let program = pair.build(side, true)?;
            let trial = program.call_isolated(&[pair.main()], Duration::from_secs(10))?;
            if let Some(Err(crash)) = trial.first() {
                return Err(anyhow!("it {}", program.map().explain(crash)));
            }
            TALLY.take();
            // SAFETY: this very call has just returned, in a child process.
            results.push(unsafe { program.call(pair.main()) }?);
            pair.tallies[side] = TALLY.take();
            ensure!(pair.tallies[side].alive == 0, "objects leak");
        }
        ensure!(results[0] == results[1], "the builds give {results:?}");
        Ok(pair)
    }

    fn build(&self, side: usize, tallies: bool) -> Result<Program> {
        let (facts, symbols) = match tallies {
            true => (Facts::parse(CALLS)?, runtime::symbols::<true>()),
            false => (Facts::parse(INLINE)?, runtime::symbols::<false>()),
        };
        let mut optimizer = Optimizer::new(self.options[side].clone().verify_each(true));
        Program::compile(
            native_isa()?,
            &self.functions,
            &symbols,
            &mut |func, isa| {
                if tallies && side == 0 {
                    pairs::mark(func);
                }
                Ok(optimizer.run(func, isa, &facts).map(drop)?)
            },
        )
    }

    fn main(&self) -> Call<'static> {
        let function = self.functions.len() - 1;
        Call {
            function,
            args: &[],
        }
    }

    pub fn measure(&self, name: &str, samples: Option<u32>) -> Result<Row> {
        let (effort, isa) = (Effort::new(samples, 21), native_isa()?);
        let programs = [self.build(0, false)?, self.build(1, false)?];
        let runs = effort.interleave(2, |side| {
            // SAFETY: `load` has seen the same program return, with calls for its counts.
            let (result, time) = timed(|| unsafe { programs[side].call(self.main()) });
            result.map(|_| time)
        })?;

        let facts = Facts::parse(INLINE)?;
        let mut lowered = self.functions.clone();
        for func in &mut lowered {
            Optimizer::new(self.options[0].clone()).run(func, &*isa, &facts)?;
        }
        let compilation = Compilation {
            for_stock: &lowered,
            for_passes: &self.functions,
            facts: &facts,
        };
        let compiles = compilation.measure("copy-prop", &self.options[1], effort)?;
        Ok(Row {
            name: name.to_owned(),
            tallies: self.tallies,
            stock_run_seconds: runs[0].median(),
            speedup: runs[0].over(&runs[1]),
            copy_prop_time: compiles[1].over(&compiles[0]),
            compile_time: compiles[2].over(&compiles[0]),
        })
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Row {
    name: String,
    /// Before and after.
    tallies: [Tally; 2],
    stock_run_seconds: f64,
    speedup: Ratio,
    copy_prop_time: Ratio,
    compile_time: Ratio,
}

pub(super) fn table(title: &str, rows: &[Row]) -> Table {
    let mut table = Table::new(&[
        title,
        "Count operations",
        "Left",
        "Fewest",
        "Removed",
        "By pairing",
        "Stock runs in",
        "Speed-up",
        "`copy-prop` alone",
        "Compile time",
    ]);
    let share = |part: u64, all: u64| format!("{:.1}%", 100.0 * part as f64 / all.max(1) as f64);
    for row in rows {
        let [before, after] = row.tallies;
        table.push([
            row.name.clone(),
            before.operations.to_string(),
            after.operations.to_string(),
            after.needed.to_string(),
            share(
                before.operations.saturating_sub(after.operations),
                before.operations,
            ),
            share(before.paired, before.operations),
            duration(row.stock_run_seconds),
            row.speedup.to_string(),
            row.copy_prop_time.to_string(),
            row.compile_time.to_string(),
        ]);
    }
    if rows.len() > 1 {
        let mean = |of: fn(&Row) -> Ratio| geometric_mean(rows.iter().map(|r| Some(of(r).median)));
        let mut last = vec![String::new(); 7];
        last[0] = "Geometric mean".to_owned();
        last.push(cell(mean(|row| row.speedup)));
        last.push(cell(mean(|row| row.copy_prop_time)));
        last.push(cell(mean(|row| row.compile_time)));
        table.push(last);
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn most_count_operations_go_from_every_program() {
        let paths = all().unwrap();
        assert!(paths.len() >= 6);
        for path in paths {
            let [before, after] = Pair::load(&path, Some(Options::default())).unwrap().tallies;
            assert!(after.operations * 10 <= before.operations * 3, "{path:?}");
            assert!(after.needed <= after.operations, "{path:?}");
        }
    }
}
