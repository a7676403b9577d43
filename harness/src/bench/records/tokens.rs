//! The words of a `.rec` file.

use anyhow::{Error, Result, anyhow};

/// A position in a file's words. A copy can read the same words again.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    rest: &'a [(usize, &'a str)],
}

/// Each word with its line. A `#` starts a comment.
pub(super) fn split(text: &str) -> Vec<(usize, &str)> {
    let mut words = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let mut rest = line.split('#').next().unwrap_or_default().trim();
        while let Some(first) = rest.chars().next() {
            let continues =
                |c: char| c.is_alphanumeric() || c == '_' || (c == '.' && first.is_ascii_digit());
            let length = match rest.get(..2) {
                Some("==" | "->" | "<<" | ">>") => 2,
                _ => rest
                    .find(|c| !continues(c))
                    .unwrap_or(rest.len())
                    .max(first.len_utf8()),
            };
            words.push((number, &rest[..length]));
            rest = rest[length..].trim_start();
        }
    }
    words
}

impl<'a> Tokens<'a> {
    pub fn new(rest: &'a [(usize, &'a str)]) -> Self {
        Self { rest }
    }

    /// Empty at the end.
    pub fn peek(&self) -> &'a str {
        self.rest.first().map_or("", |word| word.1)
    }

    pub fn word(&mut self) -> Result<&'a str> {
        let (first, rest) = self
            .rest
            .split_first()
            .ok_or_else(|| self.error("more is needed"))?;
        self.rest = rest;
        Ok(first.1)
    }

    pub fn eat(&mut self, word: &str) -> bool {
        self.peek() == word && self.word().is_ok()
    }

    pub fn expect(&mut self, word: &str) -> Result<()> {
        self.eat(word)
            .then_some(())
            .ok_or_else(|| self.error(format!("expected `{word}`")))
    }

    /// Passes the rest of a block, whose opening brace has been read.
    pub fn skip_block(&mut self) -> Result<()> {
        let mut depth = 1;
        while depth > 0 {
            depth += match self.word()? {
                "{" => 1,
                "}" => -1,
                _ => 0,
            };
        }
        Ok(())
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        match self.rest.first() {
            Some((line, word)) => anyhow!("line {line}, before `{word}`: {message}"),
            None => anyhow!("at the end: {message}"),
        }
    }
}
