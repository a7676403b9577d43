//! Confirms that a loop has the form that a copy of it relies on.

use crate::ir::flow::{Flow, Loop, defining_block};
use cranelift_codegen::ir::{Block, Function, Opcode, Value};

#[derive(Debug, PartialEq)]
pub(super) enum Flaw {
    NoPreheader,
    SeveralBackEdges,
    SharedExit(Block),
    /// A value that is used outside the loop, other than as an argument of an exit.
    Open(Value),
}

pub(super) fn check(func: &Function, flow: &Flow, lp: &Loop) -> Result<(), Flaw> {
    let opcode = |inst| func.dfg.insts[inst].opcode();
    if !lp
        .entries(flow)
        .map(|edge| opcode(edge.inst))
        .eq([Opcode::Jump])
    {
        return Err(Flaw::NoPreheader);
    }
    if lp.back_edges(flow).count() > 1 {
        return Err(Flaw::SeveralBackEdges);
    }
    for exit in lp.exits(func).map(|edge| edge.target(func)) {
        let is_trap = func.layout.first_inst(exit).map(opcode) == Some(Opcode::Trap);
        if !is_trap
            && flow
                .incoming(exit)
                .iter()
                .any(|edge| !lp.contains(edge.source))
        {
            return Err(Flaw::SharedExit(exit));
        }
    }
    let outside = func.layout.blocks().filter(|&block| !lp.contains(block));
    let insts = outside.flat_map(|block| func.layout.block_insts(block));
    let mut used = insts.flat_map(|inst| func.dfg.inst_values(inst));
    let open =
        used.find(|&value| defining_block(func, value).is_some_and(|home| lp.contains(home)));
    open.map_or(Ok(()), |value| Err(Flaw::Open(value)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::flow::leaf_loops;
    use crate::loops::form::close_nest;

    /// The verdict on a loop with this way in, this way out and this result.
    fn verdict(entry: &str, latch: &str, result: &str) -> Result<(), Flaw> {
        let func = crate::testing::function(&format!(
            "function %f(i32) -> i32 {{
             block0(v0: i32):
                 {entry}
             block4:
                 jump block1(v0)
             block1(v1: i32):
                 v2 = iadd v1, v0
                 brif v2, block1(v2), block2
             block2:
                 {latch}
             block3:
                 return {result}
             }}"
        ));
        let flow = Flow::of(&func);
        let lp = leaf_loops(&flow).remove(0);
        assert!(
            close_nest(&func, &flow, &lp).is_some(),
            "each flaw can be mended"
        );
        check(&func, &flow, &lp)
    }

    #[test]
    fn each_flaw_is_found() {
        let (enter, leave) = ("jump block4", "jump block3");
        assert_eq!(verdict(enter, leave, "v0"), Ok(()));
        assert!(matches!(verdict(enter, leave, "v2"), Err(Flaw::Open(_))));
        assert_eq!(
            verdict("brif v0, block1(v0), block3", leave, "v0"),
            Err(Flaw::NoPreheader)
        );
        assert!(matches!(
            verdict("brif v0, block4, block2", leave, "v0"),
            Err(Flaw::SharedExit(_))
        ));
        assert_eq!(
            verdict(enter, "brif v1, block1(v1), block3", "v0"),
            Err(Flaw::SeveralBackEdges)
        );
    }
}
