//! Reads the parenthesized text of a benchmark program. `;` starts a comment.

use anyhow::{Context, Result, bail, ensure};

const MAX_DEPTH: usize = 200;

#[derive(Debug)]
pub enum Expr {
    Word(String),
    List(Vec<Expr>),
}

impl Expr {
    pub fn word(&self) -> Result<&str> {
        match self {
            Self::Word(word) => Ok(word),
            Self::List(_) => bail!("expected a name, not a list"),
        }
    }

    /// The first word of a list, and the rest of it.
    pub fn form(&self) -> Result<(&str, &[Self])> {
        match self {
            Self::List(items) => {
                let (head, rest) = items.split_first().context("a list is empty")?;
                Ok((head.word()?, rest))
            }
            Self::Word(word) => bail!("expected a list, not `{word}`"),
        }
    }
}

pub fn parse(text: &str) -> Result<Vec<Expr>> {
    let (mut open, mut items) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(text.lines()) {
        let code = line.split(';').next().unwrap_or(line);
        for token in code
            .replace('(', " ( ")
            .replace(')', " ) ")
            .split_whitespace()
        {
            match token {
                "(" => open.push(std::mem::take(&mut items)),
                ")" => {
                    let outer = open
                        .pop()
                        .with_context(|| format!("line {number}: stray `)`"))?;
                    let list = std::mem::replace(&mut items, outer);
                    items.push(Expr::List(list));
                }
                word => items.push(Expr::Word(word.to_owned())),
            }
            ensure!(open.len() < MAX_DEPTH, "line {number}: nested too deeply");
        }
    }
    ensure!(open.is_empty(), "a `(` is not closed");
    Ok(items)
}
