//! Proposes smaller Wasm modules, by pruning their text as a tree of parentheses.
//!
//! The edits know almost nothing of Wasm. Validation sorts out the ones that make no sense.

use super::Proposal;
use std::ops::Range;
use wasmparser::{Validator, WasmFeatures};

/// A word, a string, or a list of nodes in parentheses.
struct Node {
    span: Range<usize>,
    children: Vec<usize>,
}

struct Tree<'a> {
    text: &'a str,
    /// Each before its children. The first is the whole text.
    nodes: Vec<Node>,
}

struct Edit {
    span: Range<usize>,
    replacement: String,
    lost_parameter: Option<usize>,
}

/// The valid modules that one edit, at the node `first` or after it, makes of `text`.
pub fn proposals(text: &str, first: usize) -> impl Iterator<Item = Proposal> {
    let tree = Tree::parse(text);
    (first.max(1)..tree.nodes.len()).flat_map(move |site| {
        tree.edits(site).into_iter().filter_map(move |edit| {
            let kept = text[..edit.span.start]
                .trim_end_matches(|c: char| edit.replacement.is_empty() && c.is_whitespace());
            let program = [kept, &edit.replacement, &text[edit.span.end..]].concat();
            let binary = flyjib::cli::assemble(None, &program).ok()?;
            Validator::new_with_features(WasmFeatures::all())
                .validate_all(&binary)
                .ok()?;
            Some(Proposal {
                site,
                program,
                lost_parameter: edit.lost_parameter,
            })
        })
    })
}

impl<'a> Tree<'a> {
    fn parse(text: &'a str) -> Self {
        let node = |span| Node {
            span,
            children: Vec::new(),
        };
        let (mut nodes, mut open) = (vec![node(0..text.len())], vec![0]);
        let mut end = 0;
        while end < text.len() {
            let (start, rest) = (end, &text[end..]);
            let through = |close: &str| rest.find(close).map_or(rest.len(), |at| at + close.len());
            let (length, is_node) = match rest.as_bytes() {
                [b'(', b';', ..] => (through(";)"), false),
                [b';', b';', ..] => (through("\n"), false),
                [b'(', ..] => (1, true),
                [b')' | b' ' | b'\t' | b'\r' | b'\n', ..] => (1, false),
                [b'"', ..] => (string_length(rest), true),
                _ => (
                    rest.find([' ', '\t', '\r', '\n', '(', ')', '"'])
                        .unwrap_or(rest.len()),
                    true,
                ),
            };
            end += length;
            let (parent, index) = (open[open.len() - 1], nodes.len());
            if is_node {
                nodes[parent].children.push(index);
                nodes.push(node(start..end));
                open.extend(rest.starts_with('(').then_some(index));
            } else if rest.starts_with(')') && parent != 0 {
                nodes[parent].span.end = end;
                open.pop();
            }
        }
        Self { text, nodes }
    }

    fn source(&self, node: usize) -> &'a str {
        &self.text[self.nodes[node].span.clone()]
    }

    fn head(&self, node: usize) -> &'a str {
        self.nodes[node]
            .children
            .first()
            .map_or("", |&head| self.source(head))
    }

    /// From the first of `nodes` to the last.
    fn span(&self, nodes: &[usize]) -> Range<usize> {
        self.nodes[nodes[0]].span.start..self.nodes[nodes[nodes.len() - 1]].span.end
    }

    /// Each of these makes the tree smaller, or a number simpler.
    fn edits(&self, node: usize) -> Vec<Edit> {
        let Some((_, operands)) = self.nodes[node].children.split_first() else {
            return Vec::new();
        };
        let mut edits = self.deletions(node, operands);
        let mut replace = |replacement: &str| {
            edits.push(Edit {
                span: self.nodes[node].span.clone(),
                replacement: replacement.to_owned(),
                lost_parameter: None,
            });
        };
        let head = self.head(node);
        let is_instruction =
            head.contains('.') || matches!(head, "select" | "call" | "if" | "block");
        let constants =
            ["i32", "i64", "f32", "f64"].map(|ty| [0, 1].map(|n| format!("({ty}.const {n})")));
        let constants = constants.as_flattened();
        if is_instruction
            && !constants
                .iter()
                .any(|constant| constant == self.source(node))
        {
            constants.iter().for_each(|constant| replace(constant));
        }

        // The node gives way to one operand, to an operand's operand, or to the statements in it.
        let lists = |node: usize| {
            let children = self.nodes[node].children.iter().copied();
            Vec::from_iter(children.filter(|&child| !self.nodes[child].children.is_empty()))
        };
        for parent in [vec![node], lists(node)].concat() {
            let inner = lists(parent);
            if inner.len() > 1 && matches!(self.head(parent), "block" | "loop" | "then" | "else") {
                replace(&self.text[self.span(&inner)]);
            }
            inner
                .into_iter()
                .for_each(|child| replace(self.source(child)));
        }
        edits
    }

    /// Runs of `operands`, from all of them down to single ones.
    fn deletions(&self, node: usize, operands: &[usize]) -> Vec<Edit> {
        let is_parameter =
            |&child: &usize| self.head(node) == "func" && self.head(child) == "param";
        let lengths = std::iter::successors(Some(operands.len()), |n| (*n > 1).then_some(n / 2));
        let runs = lengths.flat_map(|length| operands.chunks(length.max(1)));
        let delete = |run: &[usize]| Edit {
            span: self.span(run),
            replacement: String::new(),
            lost_parameter: match run {
                [only] if is_parameter(only) => operands
                    .iter()
                    .copied()
                    .filter(is_parameter)
                    .position(|p| p == *only),
                _ => None,
            },
        };
        runs.map(delete).collect()
    }
}

/// The length of the string with which `text` starts, with both quotes.
fn string_length(text: &str) -> usize {
    let mut is_escaped = true;
    let close = text.bytes().position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    close.map_or(text.len(), |at| at + 1)
}
