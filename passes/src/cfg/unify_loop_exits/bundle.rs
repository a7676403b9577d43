//! Edges that leave many loops pass through the hubs between as one.
//!
//! Once the outermost loop that they leave has its hub, such edges all have one target, and each
//! hub within treats them alike. So one call stands for them all, and an edge is written only twice:
//! for that first hub, and for the hub of its home.

use super::exits::Exit;
use crate::cfg::hub::{Call, fixed_args};
use cranelift_codegen::ir::{Block, BlockArg, Function, ValueDef};

pub(super) struct Bundle<'a> {
    /// The exits, in the order of their homes. In the function, each still leads to `origin`.
    exits: &'a [Exit],
    origin: Block,
    /// A parameter of `origin` here stands for what each edge passes to it.
    pub call: Call,
}

impl<'a> Bundle<'a> {
    /// All of `exits`, of which there is at least one, lead to the same hub.
    pub fn new(func: &Function, exits: &'a [Exit]) -> Self {
        let calls: Vec<Call> = exits.iter().map(|e| Call::of(func, e.edge)).collect();
        let Call { source, target, .. } = calls[calls.len() - 1];
        let fixed = fixed_args(func, calls.iter().map(|call| &call.args[..]));
        let params = func.dfg.block_params(target).iter().zip(fixed);
        let args = params.map(|(&param, fixed)| fixed.unwrap_or(param.into()));
        Self {
            exits,
            origin: target,
            call: Call {
                source,
                target,
                args: args.collect(),
            },
        }
    }

    pub fn first_home(&self) -> Option<usize> {
        self.exits.first().map(|exit| exit.home)
    }

    /// Takes out the edges whose homes come before `end`. `first_home` must be one of them.
    pub fn take_before(&mut self, end: usize) -> Self {
        let (exits, rest) = (self.exits).split_at(self.exits.partition_point(|e| e.home < end));
        self.exits = rest;
        let mut call = self.call.clone();
        call.source = exits[exits.len() - 1].edge.source;
        Self {
            exits,
            call,
            origin: self.origin,
        }
    }

    /// Brings the edges in the function up to date.
    pub fn unpack(self, func: &mut Function) -> &'a [Exit] {
        for exit in self.exits {
            let own: Vec<BlockArg> = exit.edge.args(func).collect();
            let mut call = self.call.clone();
            for arg in &mut call.args {
                if let Some(value) = arg.as_value()
                    && let ValueDef::Param(block, position) = func.dfg.value_def(value)
                    && block == self.origin
                {
                    *arg = own[position];
                }
            }
            call.write(func, exit.edge);
        }
        self.exits
    }
}
