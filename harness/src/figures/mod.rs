//! `flyjib-harness figures`: takes the figures of a page of the manual again.
//!
//! A paragraph that starts with a command of `bench` or `speed` and ends with a colon is followed by
//! that command's [summary].

pub mod chart;
pub mod summary;

use crate::bench::speed::processor;
use anyhow::{Context, Result, ensure};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

/// The command line of `figures`.
#[derive(clap::Args)]
pub struct Args {
    /// The page to rewrite. Without one, the tables on stdin are summarized
    page: Option<PathBuf>,

    /// Run only the commands that hold this text
    #[arg(long, value_name = "TEXT", requires = "page", default_value = "")]
    only: String,
}

/// Rewrites the page after each command, and prints the command's whole output.
pub fn run(args: Args) -> Result<ExitCode> {
    let Some(path) = args.page else {
        let tables = summary::of(&io::read_to_string(io::stdin())?);
        writeln!(io::stdout(), "{}", tables.join("\n\n"))?;
        return Ok(ExitCode::SUCCESS);
    };
    let name = || path.display().to_string();
    let read = || flyjib::cli::read_text(&path).with_context(name);
    let page = read()?;
    let commands = page.lines().filter_map(command);
    let commands = Vec::from_iter(commands.filter(|own| own.contains(&args.only)));
    ensure!(!commands.is_empty(), "{}: no such command", name());
    for command in commands {
        let output = Command::new(std::env::current_exe()?)
            .args(command.split_whitespace())
            .stderr(Stdio::inherit())
            .output()?;
        io::stdout().write_all(&output.stdout)?;
        ensure!(output.status.success(), "`{command}` failed");
        let tables = summary::of(&String::from_utf8(output.stdout)?);
        let page = splice(&read()?, command, &processor::model(), &tables);
        std::fs::write(&path, page).with_context(name)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The arguments that a line gives the harness, if it heads some figures.
fn command(line: &str) -> Option<&str> {
    let (command, rest) = line.strip_prefix("`flyjib-harness ")?.split_once('`')?;
    let measures = command.starts_with("bench") || command.starts_with("speed");
    (measures && rest.ends_with(':')).then_some(command)
}

/// `page` with `tables` in place of those that follow `ran`.
fn splice(page: &str, ran: &str, processor: &str, tables: &[String]) -> String {
    let (mut lines, mut new) = (page.lines().peekable(), String::new());
    while let Some(line) = lines.next() {
        if command(line) != Some(ran) {
            new.extend([line, "\n"]);
            continue;
        }
        while (lines.next_if(|line| line.is_empty() || line.starts_with('|'))).is_some() {}
        let tables = tables.join("\n\n");
        new += &format!("`flyjib-harness {ran}`, on {processor}:\n\n{tables}\n");
        new.extend(lines.peek().map(|_| '\n'));
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tables_of_the_command_are_replaced() {
        let page = |processor: &str, tables: &str| {
            format!(
                "`flyjib-harness bench a`{processor}:\n\n{tables}\n\nText.\n\n`flyjib-harness bench ab`:\n\n| kept |\n"
            )
        };
        let old = page("", "| one |\n\n| two |");
        let new = splice(&old, "bench a", "Z80", &["| new |".to_owned()]);
        assert_eq!(new, page(", on Z80", "| new |"));
    }
}
