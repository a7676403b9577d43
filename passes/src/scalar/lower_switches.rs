//! Replaces a small jump table by comparisons, and tests for the case that a profile shows to be usual.
//!
//! ```text
//! br_table v0, block9, [block1, block2, block2]     =>     if v0 == 0: jump block1
//!                                                          if v0 - 1 <= 1: jump block2
//!                                                          jump block9
//! ```
//!
//! A table costs a clamp, a load and an indirect jump, which is resolved late if it was mispredicted.
//! Each index goes where it went, with the same arguments. The cost is linear.

use crate::host::FunctionProfile;
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext};
use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockCall, Function, Inst, InstBuilder, InstructionData, Opcode};
use std::cmp::Reverse;

pub(crate) const PASS: Pass = Pass {
    name: "lower-switches",
    summary: "replaces small jump tables by comparisons",
    interest: Interest::Switches,
    run,
};

/// From more clusters than this on, a table is faster.
const MAX_CLUSTERS: usize = 3;

/// Neighbouring cases that go the same way.
#[derive(Clone, Copy)]
struct Cluster {
    first: u32,
    last: u32,
    destination: BlockCall,
}

/// The tests that come before one `br_table`, or in its place.
struct Plan {
    switch: Inst,
    tests: Vec<Cluster>,
    /// Where the other cases go, if the table is no longer needed.
    default: Option<BlockCall>,
}

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    let ends = (func.layout.blocks()).filter_map(|block| func.layout.last_inst(block));
    let plans = Vec::from_iter(ends.filter_map(|end| Plan::of(func, end, cx.host.profile())));
    plans.first()?;
    let mut output = func.clone();
    for plan in plans {
        cx.count(
            plan.default
                .map_or("usual cases tested", |_| "tables removed"),
            1,
        );
        plan.apply(&mut output);
    }
    Some(output)
}

impl Plan {
    fn of(func: &Function, switch: Inst, profile: Option<&FunctionProfile>) -> Option<Self> {
        let InstructionData::BranchTable { table, .. } = func.dfg.insts[switch] else {
            return None;
        };
        let (table, pool) = (&func.dfg.jump_tables[table], &func.dfg.value_lists);
        let same = |a: &BlockCall, b: &BlockCall| {
            a.block(pool) == b.block(pool) && a.args(pool).eq(b.args(pool))
        };
        let (default, mut tests, mut first) = (table.default_block(), Vec::new(), 0);
        for cases in table.as_slice().chunk_by(same) {
            let last = first + cases.len() as u32 - 1;
            if !same(&cases[0], &default) {
                let destination = cases[0];
                tests.push(Cluster {
                    first,
                    last,
                    destination,
                });
            }
            first = last + 1;
        }

        let count = |block| profile.and_then(|profile| profile.count(block));
        let taken = |own: &Cluster| count(own.destination.block(pool));
        tests.sort_by_key(|own| Reverse(taken(own)));
        if tests.len() <= MAX_CLUSTERS {
            let default = Some(default);
            return Some(Self {
                switch,
                tests,
                default,
            });
        }
        // A target that ran more often than the switch has other ways in, and tells nothing.
        let all = count(func.layout.inst_block(switch)?)?;
        tests.retain(|own| taken(own).is_some_and(|count| count <= all));
        let [usual, next] = [0, 1].map(|rank| tests.get(rank).and_then(taken));
        tests.truncate(1);
        (usual? > all / 2 && usual > next).then_some(Self {
            switch,
            tests,
            default: None,
        })
    }

    fn apply(self, func: &mut Function) {
        let (switch, index) = (self.switch, func.dfg.inst_args(self.switch)[0]);
        for cluster in self.tests {
            let block = func
                .layout
                .inst_block(switch)
                .expect("a switch in the layout");
            let rest = func.dfg.make_block();
            func.layout.split_block(rest, switch);
            if func.layout.is_cold(block) {
                func.layout.set_cold(rest);
            }
            let pool = &func.dfg.value_lists;
            let target = cluster.destination.block(pool);
            let args = Vec::from_iter(cluster.destination.args(pool));
            let pos = &mut insts::before(func, switch).at_bottom(block);
            let is_taken = match cluster.last - cluster.first {
                0 => pos
                    .ins()
                    .icmp_imm_u(IntCC::Equal, index, i64::from(cluster.first)),
                span => {
                    let case = pos.ins().iadd_imm_s(index, -i64::from(cluster.first));
                    (pos.ins()).icmp_imm_u(IntCC::UnsignedLessThanOrEqual, case, i64::from(span))
                }
            };
            pos.ins().brif(is_taken, target, &args, rest, &[]);
        }
        if let Some(default) = self.default {
            func.dfg.insts[switch] = InstructionData::Jump {
                opcode: Opcode::Jump,
                destination: default.deep_clone(&mut func.dfg.value_lists),
            };
        }
    }
}
