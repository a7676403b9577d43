//! The `records` suite: programs that a simple frontend compiles to stack slots.

mod frontend;
mod tokens;

use super::clock::timed;
use super::frontends::{self, Compilation};
use super::native_isa;
use super::sampling::{Effort, Ratio, geometric_mean};
use super::table::{Table, cell, duration};
use crate::native::{Call, Program};
use anyhow::{Result, anyhow, ensure};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Function;
use flyjib::{Facts, Optimizer, Options};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The last argument of a program's `main`.
const ROUNDS: i64 = 200_000;

/// The files of the suite, in order.
pub(super) fn all() -> Result<Vec<PathBuf>> {
    frontends::files("records", "rec")
}

/// Whether this suite is the one for a file.
pub(super) fn takes(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "rec" || extension == "clif")
}

/// A program, compiled by stock Cranelift and with the passes.
pub(super) struct Pair {
    functions: Vec<Function>,
    facts: Facts,
    options: Options,
    programs: [Program; 2],
    slots: [usize; 2],
}

impl Pair {
    /// Compiles a file whose last function is its `main`, and checks that both builds agree.
    pub fn load(path: &Path, options: Option<Options>) -> Result<Self> {
        let mut text = flyjib::cli::read_text(path)?;
        if path.extension().is_some_and(|extension| extension == "rec") {
            text = frontend::compile(&text)?;
        }
        let (functions, facts) = (flyjib::cli::parse_clif(&text)?, Facts::parse(&text)?);
        ensure!(!functions.is_empty(), "there is no function");
        let options = options.unwrap_or_else(|| Options::default().no_passes());
        let mut slots = [0; 2];
        let mut build = |side: usize, options: Options| {
            let mut optimizer = Optimizer::new(options.verify_each(true));
            Program::compile(native_isa()?, &functions, &[], &mut |func, isa| {
                cranelift_codegen::verify_function(func, isa)?;
                optimizer.run(func, isa, &facts)?;
                slots[side] += func.sized_stack_slots.len();
                Ok(())
            })
        };
        let programs = [
            build(0, Options::default().no_passes())?,
            build(1, options.clone())?,
        ];
        let pair = Self {
            functions,
            facts,
            options,
            programs,
            slots,
        };

        let args = pair.args();
        let mut results = Vec::new();
        for program in &pair.programs {
            let result = program
                .call_isolated(&[pair.main(&args)], Duration::from_secs(10))?
                .remove(0);
            results.push(result.map_err(|crash| anyhow!("it {}", program.map().explain(&crash)))?);
        }
        ensure!(
            results[0] == results[1],
            "stock gives {:?}, and Flyjib {:?}",
            results[0],
            results[1]
        );
        Ok(pair)
    }

    fn args(&self) -> Vec<DataValue> {
        let count = self.functions[self.functions.len() - 1]
            .signature
            .params
            .len();
        (1..=count)
            .map(|n| DataValue::I64(if n == count { ROUNDS } else { 0 }))
            .collect()
    }

    fn main<'a>(&self, args: &'a [DataValue]) -> Call<'a> {
        let function = self.functions.len() - 1;
        Call { function, args }
    }

    pub fn measure(&self, name: &str, samples: Option<u32>) -> Result<Row> {
        let (effort, args) = (Effort::new(samples, 31), self.args());
        let runs = effort.interleave(2, |side| {
            // SAFETY: `load` has seen this very call return, in a child process.
            let (result, time) = timed(|| unsafe { self.programs[side].call(self.main(&args)) });
            result.map(|_| time)
        })?;

        let compilation = Compilation {
            for_stock: &self.functions,
            for_passes: &self.functions,
            facts: &self.facts,
        };
        let compiles = compilation.measure("sroa", &self.options, effort)?;
        Ok(Row {
            name: name.to_owned(),
            stock_run_seconds: runs[0].median(),
            speedup: runs[0].over(&runs[1]),
            stock_compile_seconds: compiles[0].median(),
            sroa_time: compiles[1].over(&compiles[0]),
            compile_time: compiles[2].over(&compiles[0]),
            slots: self.slots,
        })
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Row {
    name: String,
    stock_run_seconds: f64,
    speedup: Ratio,
    stock_compile_seconds: f64,
    sroa_time: Ratio,
    compile_time: Ratio,
    /// Before and after.
    slots: [usize; 2],
}

pub(super) fn table(title: &str, rows: &[Row]) -> Table {
    let headings = [
        title,
        "Stock runs in",
        "Speed-up",
        "Stock compiles in",
        "`sroa` alone",
        "Compile time",
        "Slots",
    ];
    let mut table = Table::new(&headings);
    for row in rows {
        table.push([
            row.name.clone(),
            duration(row.stock_run_seconds),
            row.speedup.to_string(),
            duration(row.stock_compile_seconds),
            row.sroa_time.to_string(),
            row.compile_time.to_string(),
            format!("{} to {}", row.slots[0], row.slots[1]),
        ]);
    }
    if rows.len() > 1 {
        let mean = |of: fn(&Row) -> Ratio| {
            cell(geometric_mean(rows.iter().map(|row| Some(of(row).median))))
        };
        table.push([
            "Geometric mean".to_owned(),
            String::new(),
            mean(|row| row.speedup),
            String::new(),
            mean(|row| row.sroa_time),
            mean(|row| row.compile_time),
            String::new(),
        ]);
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_program_loses_most_slots_and_keeps_its_result() {
        let paths = all().unwrap();
        assert!(paths.len() >= 8);
        for path in paths {
            let [before, after] = Pair::load(&path, Some(Options::default())).unwrap().slots;
            assert!(2 * after < before, "{}", path.display());
        }
    }
}
