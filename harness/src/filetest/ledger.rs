//! Gathers the tries of one file by line.

use crate::tally::Case;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Ledger {
    entries: BTreeMap<usize, Entry>,
}

#[derive(Default)]
struct Entry {
    case: Case,
    /// Each distinct failure, with the ways of trying that gave it.
    failures: Vec<(String, Vec<String>)>,
}

impl Ledger {
    pub fn pass(&mut self, line: usize) {
        self.entries.entry(line).or_default().case.passed = true;
    }

    pub fn skip(&mut self, line: usize, reason: &str) {
        add_once(
            &mut self.entries.entry(line).or_default().case.skips,
            reason,
        );
    }

    pub fn print(&mut self, line: usize, text: &str) {
        add_once(&mut self.entries.entry(line).or_default().case.output, text);
    }

    /// `how` names the way of trying, such as `test run, x86_64, opt_level=speed`.
    pub fn fail(&mut self, line: usize, how: &str, message: String) {
        let failures = &mut self.entries.entry(line).or_default().failures;
        match failures.iter_mut().find(|(known, _)| *known == message) {
            Some((_, ways)) => add_once(ways, how),
            None => failures.push((message, vec![how.to_owned()])),
        }
    }

    pub fn into_cases(self) -> Vec<Case> {
        let cases = self.entries.into_iter().map(|(line, entry)| {
            let failures = entry
                .failures
                .iter()
                .map(|(message, ways)| format!("{}\nin: {}", message.trim_end(), ways.join("; ")));
            Case {
                line,
                failures: failures.collect(),
                ..entry.case
            }
        });
        cases.collect()
    }
}

fn add_once(list: &mut Vec<String>, text: &str) {
    if !list.iter().any(|known| known == text) {
        list.push(text.to_owned());
    }
}
