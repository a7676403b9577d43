//! Gives each cycle one entry, so that all loops are natural.
//!
//! ```text
//! block0:                            block0:
//!     brif v0, block1, block2            brif v0, block3(1), block3(0)
//!                                    block3(v3: i8):
//!                                        brif v3, block1, block2
//! block1:                            block1:
//!     jump block2                        jump block3(0)
//! block2:                            block2:
//!     brif v1, block1, block4            brif v1, block3(1), block4
//! ```
//!
//! Every edge to one of a cycle's entries goes through a [hub](crate::hub), which becomes the
//! header. Nothing is copied. No value needs repair: a block that strictly dominates one entry
//! dominates them all, and so the hub too.
//!
//! The cost is linear for a reducible function. Otherwise each block is visited once for each cycle
//! around it that is irreducible or holds one that is.

mod cycles;

pub(crate) use cycles::irreducible_cycles;

use crate::RemarkKind;
use crate::driver::{Interest, Pass, PassContext};
use crate::flow::{Edge, Flow, make_editable};
use crate::hub::{Budget, Refusal, Router, keep_trap_places};
use cranelift_codegen::ir::{Block, Function};

pub(crate) const PASS: Pass = Pass {
    name: "make-reducible",
    summary: "gives each cycle one entry",
    // Only a structured target gains by it.
    by_default: false,
    interest: Interest::Everything,
    run,
};

/// A cycle that can be entered at several blocks. No two share an entry.
pub(crate) struct Cycle {
    entries: Vec<Block>,
}

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    try_run(func, cx).unwrap_or_else(|refusal| {
        cx.remark(RemarkKind::Missed, func, None, refusal);
        None
    })
}

fn try_run(func: &Function, cx: &mut PassContext) -> Result<Option<Function>, Refusal> {
    let flow = Flow::of(func);
    let mut router = Router::new(Budget::of(func), cx.options.get_hub_flag_limit());
    let cycles = irreducible_cycles(func, &flow, &mut router.budget)?;
    if cycles.is_empty() {
        return Ok(None);
    }
    if cx.host.sandbox().is_some() {
        return Err(Refusal::Sandboxed);
    }

    let mut output = func.clone();
    make_editable(&mut output, &flow);
    apply(&mut output, &flow, &cycles, &mut router)?;
    keep_trap_places(func, &mut output);
    for cycle in &cycles {
        let entry = Some(cycle.entries[0]);
        cx.remark(RemarkKind::Applied, func, entry, "gave the cycle one entry");
    }
    cx.count("cycles given one entry", cycles.len());
    Ok(Some(output))
}

/// Gives each of `cycles` a hub. `func` is [editable](make_editable), and `flow` goes out of date.
pub(crate) fn apply(
    func: &mut Function,
    flow: &Flow,
    cycles: &[Cycle],
    router: &mut Router,
) -> Result<(), Refusal> {
    for cycle in cycles {
        let incoming = cycle.entries.iter().flat_map(|&entry| flow.incoming(entry));
        let edges: Vec<Edge> = incoming.copied().collect();
        router.hub(func, &edges)?;
    }
    Ok(())
}
