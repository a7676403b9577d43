//! Reads and verifies a CLIF file. Every error names the file, and the line where there is one.

use anyhow::{Result, anyhow, bail, ensure};
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use cranelift_reader::{Details, ParseOptions, SourceMap};
use flyjib::Facts;
use flyjib::cli::{contain_panic, explain_clif_error};

/// The reader fills its tables up to each number that it meets, so `v4000000000` takes gigabytes.
const MAX_ENTITY_NUMBER: u64 = 10_000_000;
const NUMBERED_ENTITIES: [&str; 9] = ["v", "ss", "dss", "gv", "dt", "sig", "fn", "const", "region"];

pub struct Source<'a> {
    name: &'a str,
    pub facts: Facts,
    pub has_run_test: bool,
    pub items: Vec<Item>,
}

/// One function of the file.
pub struct Item {
    pub func: Function,
    pub line: usize,
    /// Its `; run:` comments, which still hold after optimization.
    pub run_lines: String,
    map: SourceMap,
}

impl<'a> Source<'a> {
    pub fn parse(name: &'a str, text: &str) -> Result<Self> {
        check_numbers(name, text)?;
        let file = contain_panic(|| cranelift_reader::parse_test(text, ParseOptions::default()))
            .map_err(|message| anyhow!("{name}: Cranelift's reader gave up: {message}"))?
            .map_err(|error| {
                let error = explain_clif_error(text, error);
                anyhow!("{name}:{}: {}", error.location.line_number, error.message)
            })?;
        ensure!(!file.functions.is_empty(), "{name}: there is no function");
        Ok(Self {
            name,
            facts: Facts::parse(text).map_err(|error| anyhow!("{name}:{error}"))?,
            has_run_test: file.commands.iter().any(|test| test.command == "run"),
            items: file.functions.into_iter().map(Item::new).collect(),
        })
    }

    /// Verifies every function, even if the file turns the verifier off, since the passes assume
    /// valid input.
    pub fn verify(&self, isa: &dyn TargetIsa) -> Result<()> {
        for item in &self.items {
            let (line, cause) = match contain_panic(|| verify_function(&item.func, isa)) {
                Ok(Ok(())) if item.func.layout.entry_block().is_some() => continue,
                Ok(Ok(())) => (item.line, "it has no block".to_owned()),
                Ok(Err(errors)) => {
                    let first = &errors.0[0];
                    (item.line_of(first.location), first.message.clone())
                }
                Err(message) => (item.line, format!("the verifier gave up: {message}")),
            };
            bail!("{}:{line}: {}: {cause}", self.name, item.func.name);
        }
        Ok(())
    }
}

impl Item {
    /// The line that defines `entity`, or else the function's first.
    pub fn line_of(&self, entity: AnyEntity) -> usize {
        let location = self.map.location(entity);
        location.map_or(self.line, |at| at.line_number)
    }

    fn new((func, details): (Function, Details)) -> Self {
        let comments = details.comments.iter().map(|comment| comment.text);
        let runs = comments.filter(|text| {
            let command = text.trim_start_matches([';', ' ', '\t']).trim_end();
            command == "run" || command.starts_with("run:")
        });
        Self {
            func,
            line: details.location.line_number,
            run_lines: runs.flat_map(|text| [text, "\n"]).collect(),
            map: details.map,
        }
    }
}

fn check_numbers(name: &str, text: &str) -> Result<()> {
    for (number, line) in (1..).zip(text.lines()) {
        let code = line.split([';', '"']).next().unwrap_or(line);
        for word in code.split(|c: char| !c.is_ascii_alphanumeric() && !"%_".contains(c)) {
            let (kind, digits) = word.split_at(word.trim_end_matches(char::is_numeric).len());
            let too_high = digits.parse().is_ok_and(|n: u64| n >= MAX_ENTITY_NUMBER);
            ensure!(
                !(too_high && NUMBERED_ENTITIES.contains(&kind)),
                "{name}:{number}: `{word}` is numbered too high; the limit is {MAX_ENTITY_NUMBER}"
            );
        }
    }
    Ok(())
}
