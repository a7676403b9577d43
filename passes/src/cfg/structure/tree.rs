//! The structured form of a function.

use crate::ir::flow::Edge;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use std::ops::Index;

/// A function's blocks as nested sequences. Index it with a [`Sequence`] to get its nodes.
///
/// Each block appears once, after those that dominate it. The nodes lie in an arena, so no depth of
/// nesting can overflow the stack when a tree is cloned, compared, [walked](Self::walk) or dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    sequences: Vec<Vec<Node>>,
}

/// Some nodes of a [`Tree`] that run one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sequence(usize);

/// One member of a sequence. There will be no other kinds: a target must handle them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    /// Runs a block's instructions, all but the terminator.
    Block(Block),
    /// Sets the parameters of the next block to run.
    Transfer(Transfer),
    /// Runs one of two sequences, either of which may be empty.
    If {
        /// An integer of any width.
        condition: Value,
        /// Runs if the condition is not zero.
        then: Sequence,
        /// Runs if it is.
        otherwise: Sequence,
    },
    /// Runs a sequence in which every path ends in a `Break` or a `Continue`.
    Loop(Sequence),
    /// Goes on after the innermost loop. It is last in its sequence.
    Break,
    /// Starts the innermost loop's next iteration. It is last in its sequence.
    Continue,
    /// Runs a return, a tail call or a trap. It is last in its sequence, and never within a loop.
    Leave(Inst),
}

/// An edge of the function, as a parallel copy of its arguments to its target's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer(pub(super) Edge);

impl Transfer {
    /// The next block to run.
    pub fn target(self, func: &Function) -> Block {
        self.0.target(func)
    }

    /// One value for each of the target's parameters.
    pub fn args(self, func: &Function) -> impl Iterator<Item = Value> {
        self.0.args(func).filter_map(|arg| arg.as_value())
    }
}

/// A [`Node`], or a bracket of one, in a flat listing of a tree. There will be no other kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A [`Node::Block`].
    Block(Block),
    /// A [`Node::Transfer`].
    Transfer(Transfer),
    /// The start of a [`Node::If`], with its condition.
    If(Value),
    /// The end of its first arm. It comes even if the second is empty.
    Else,
    /// The end of its second arm.
    EndIf,
    /// The start of a [`Node::Loop`].
    Loop,
    /// The end of its body.
    EndLoop,
    /// A [`Node::Break`].
    Break,
    /// A [`Node::Continue`].
    Continue,
    /// A [`Node::Leave`].
    Leave(Inst),
}

impl Tree {
    /// The function's body. No path falls off its end.
    pub fn root(&self) -> Sequence {
        Sequence(0)
    }

    /// The whole tree, in the order in which it would be written out.
    pub fn walk(&self) -> impl Iterator<Item = Step> {
        // The sequences that are open or due, each with the step that closes it.
        let mut stack = vec![(self[self.root()].iter(), None)];
        std::iter::from_fn(move || {
            let Some(&node) = stack.last_mut()?.0.next() else {
                return stack.pop()?.1;
            };
            Some(match node {
                Node::Block(block) => Step::Block(block),
                Node::Transfer(transfer) => Step::Transfer(transfer),
                Node::If {
                    condition,
                    then,
                    otherwise,
                } => {
                    stack.push((self[otherwise].iter(), Some(Step::EndIf)));
                    stack.push((self[then].iter(), Some(Step::Else)));
                    Step::If(condition)
                }
                Node::Loop(body) => {
                    stack.push((self[body].iter(), Some(Step::EndLoop)));
                    Step::Loop
                }
                Node::Break => Step::Break,
                Node::Continue => Step::Continue,
                Node::Leave(inst) => Step::Leave(inst),
            })
        })
    }

    pub(super) fn new() -> Self {
        Self {
            sequences: vec![Vec::new()],
        }
    }

    pub(super) fn new_sequence(&mut self) -> Sequence {
        self.sequences.push(Vec::new());
        Sequence(self.sequences.len() - 1)
    }

    pub(super) fn push(&mut self, sequence: Sequence, node: Node) {
        self.sequences[sequence.0].push(node);
    }
}

impl Index<Sequence> for Tree {
    type Output = [Node];

    fn index(&self, sequence: Sequence) -> &[Node] {
        &self.sequences[sequence.0]
    }
}
