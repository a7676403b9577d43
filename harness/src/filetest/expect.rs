//! Holds a listing against a function's comments: filecheck directives, or `precise-output`.

use super::Test;
use super::file::{Comment, Subject};
use anyhow::{Context, Result, bail, ensure};
use filecheck::{CheckerBuilder, NO_VARIABLES};
use flyjib::Facts;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

pub(super) fn check(test: &mut Test, subject: &Subject, listing: &str) -> Result<()> {
    if test.command.precise_output {
        check_precisely(test, subject, listing)
    } else {
        filecheck(test.file.preamble.iter().chain(&subject.comments), listing)
    }
}

fn filecheck<'a>(comments: impl Iterator<Item = &'a Comment>, listing: &str) -> Result<()> {
    let mut builder = CheckerBuilder::new();
    for comment in comments {
        let added = builder.directive(&comment.text);
        added.with_context(|| format!("bad directive on line {}", comment.line))?;
    }
    let checker = builder.finish();
    if !checker.check(listing, NO_VARIABLES)? {
        let (_, explanation) = checker.explain(listing, NO_VARIABLES)?;
        bail!("filecheck failed:\n{checker}{explanation}");
    }
    Ok(())
}

fn check_precisely(test: &mut Test, subject: &Subject, listing: &str) -> Result<()> {
    let block = expectation(subject);
    let expected: Vec<_> = block.iter().map(|comment| comment.text.as_str()).collect();
    let actual = listing.lines().map(|line| format!("; {line}"));
    let actual: Vec<_> = actual.map(|line| line.trim_end().to_owned()).collect();
    if test.settings.bless {
        let lines = match block {
            [] => subject.last_line + 1..subject.last_line + 1,
            [first, ..] => first.line..first.line + block.len(),
        };
        return test.blessings.add(lines, actual);
    }
    ensure!(
        expected == actual,
        "the output is not the expected one (`--bless` accepts it):\n{}",
        difference(&expected, &actual)
    );
    Ok(())
}

/// The first unbroken run of comments after the function that have no other meaning.
fn expectation(subject: &Subject) -> &[Comment] {
    let is_listing = |comment: &Comment| {
        comment.line > subject.last_line
            && !comment.text.starts_with(";;")
            && !comment.is_run_line()
            && Facts::parse(&comment.text) == Ok(Facts::default())
    };
    let start = subject.comments.iter().position(is_listing);
    let rest = &subject.comments[start.unwrap_or(subject.comments.len())..];
    let numbered = rest.iter().enumerate();
    let run = numbered.take_while(|(i, c)| c.line == rest[0].line + i && is_listing(c));
    &rest[..run.count()]
}

/// Both sides from the first line that differs to the last.
fn difference(expected: &[&str], actual: &[String]) -> String {
    let same = |(a, b): &(&&str, &String)| *a == b;
    let head = expected.iter().zip(actual).take_while(same).count();
    let (expected, actual) = (&expected[head..], &actual[head..]);
    let ends = expected.iter().rev().zip(actual.iter().rev());
    let tail = ends.take_while(same).count();
    let removed = expected[..expected.len() - tail].iter();
    let added = actual[..actual.len() - tail].iter();
    let removed = removed.map(|line| format!("-{line}\n"));
    removed
        .chain(added.map(|line| format!("+{line}\n")))
        .collect()
}

/// New expectations, by the first line that each replaces.
#[derive(Default)]
pub(super) struct Blessings(BTreeMap<usize, (Range<usize>, Vec<String>)>);

impl Blessings {
    fn add(&mut self, lines: Range<usize>, listing: Vec<String>) -> Result<()> {
        let (_, first) = self
            .0
            .entry(lines.start)
            .or_insert((lines, listing.clone()));
        ensure!(
            *first == listing,
            "its targets or tests give different output, so one expectation cannot match them all"
        );
        Ok(())
    }

    /// `text` with the new expectations, unless that is no change.
    pub fn apply(&self, text: &str) -> Option<String> {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
        for (range, listing) in self.0.values().rev() {
            let mut block = listing.join(newline) + newline;
            if range.is_empty() {
                // Blank lines keep a new block apart from the brace and from other comments.
                let unended = !lines[range.start - 2].ends_with('\n');
                block.insert_str(0, &newline.repeat(1 + usize::from(unended)));
                let next = lines.get(range.start - 1);
                if next.is_some_and(|line| !line.trim().is_empty()) {
                    block += newline;
                }
            }
            lines.splice(range.start - 1..range.end - 1, [block]);
        }
        Some(lines.concat()).filter(|blessed| blessed != text)
    }
}

/// Writes beside the file first, so that a failure leaves it whole.
pub(super) fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path)?;
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    new.write_all(text.as_bytes())?;
    new.as_file()
        .set_permissions(fs::metadata(&path)?.permissions())?;
    new.persist(path)?;
    Ok(())
}
