//! Counts spills and reloads. Cranelift keeps no such count, so we read its listing.

use crate::Error;
use cranelift_codegen::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Opcode};
use cranelift_codegen::isa::TargetIsa;
use std::collections::HashSet;
use std::ops::AddAssign;

/// Each loop around an access multiplies its weight by this, up to this depth.
const LOOP_WEIGHT: u64 = 10;
const MAX_DEPTH: u32 = 4;

/// The accesses to spill slots in some machine code. One counts 10 times for each loop around it, up
/// to four. The saving of registers for a caller is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spills {
    /// The weighted stores.
    pub spills: u64,
    /// The weighted loads.
    pub reloads: u64,
}

impl Spills {
    /// Compiles a copy of `func` with `isa`, and counts. On targets other than x86-64 and aarch64,
    /// nothing is found.
    pub fn count(func: &Function, isa: &dyn TargetIsa) -> Result<Self, Error> {
        let mut context = Context::for_function(func.clone());
        context.set_disasm(true);
        let code = context.compile(isa, &mut Default::default());
        let code = code.map_err(|error| Error::Backend(Box::new(error.inner)))?;
        let listing = code.vcode.clone().unwrap_or_default();
        let depths = depths(&mut context);
        Ok(Self::read(&listing, &depths, slot_bytes(func)))
    }

    /// Spills and reloads together.
    pub fn total(self) -> u64 {
        self.spills + self.reloads
    }

    fn read(listing: &str, depths: &[u32], slot_bytes: u32) -> Self {
        let (mut depth, mut accesses) = (0, Vec::new());
        for line in listing.lines() {
            let label = line.strip_prefix("block").and_then(|l| l.strip_suffix(':'));
            match label.and_then(|number| number.parse::<usize>().ok()) {
                Some(number) => depth = depths.get(number).copied().unwrap_or(0),
                None => accesses.extend(x86(line).or_else(|| aarch64(line)).map(|a| (a, depth))),
            }
        }
        // What is only ever written is an argument of a call. The stack slots come after those.
        let reads = accesses.iter().filter(|(access, _)| !access.is_store);
        let read: HashSet<u32> = reads.map(|(access, _)| access.offset).collect();
        let mut counts = Self::default();
        for (Access { offset, is_store }, depth) in accesses {
            let weight = LOOP_WEIGHT.pow(depth.min(MAX_DEPTH));
            match is_store {
                _ if offset < slot_bytes || !read.contains(&offset) => {}
                true => counts.spills += weight,
                false => counts.reloads += weight,
            }
        }
        counts
    }
}

impl AddAssign for Spills {
    fn add_assign(&mut self, other: Self) {
        self.spills += other.spills;
        self.reloads += other.reloads;
    }
}

struct Access {
    offset: u32,
    is_store: bool,
}

/// As in `movq %rax, <offset:1>+0x18(%rsp)`.
fn x86(line: &str) -> Option<Access> {
    let (before, rest) = line.split_once("<offset:1>+")?;
    let (offset, after) = rest.split_once("(%rsp)")?;
    let offset = match offset.trim_start_matches("0x") {
        "" => 0,
        digits => u32::from_str_radix(digits, 16).ok()?,
    };
    let is_store = after.is_empty() && before.contains(',');
    (!before.contains("lea")).then_some(Access { offset, is_store })
}

/// As in `str x0, [sp, #24]`.
fn aarch64(line: &str) -> Option<Access> {
    let (mnemonic, rest) = line.trim_start().split_once(' ')?;
    let offset = match rest.split_once("[sp")?.1.strip_suffix(']')? {
        "" => 0,
        digits => digits.strip_prefix(", #")?.parse().ok()?,
    };
    let is_store = mnemonic.starts_with("st");
    Some(Access { offset, is_store })
}

/// The bytes of the function's own stack slots, which lie below the spill slots.
fn slot_bytes(func: &Function) -> u32 {
    let slots = func.sized_stack_slots.values();
    slots.fold(0, |start: u32, slot| {
        let align = 1 << slot.align_shift.max(3);
        start.next_multiple_of(align).saturating_add(slot.size)
    })
}

/// The loop depth of each block of the listing. Those are numbered in reverse postorder, and each
/// critical edge has one, after its source.
fn depths(context: &mut Context) -> Vec<u32> {
    context.flowgraph();
    context.compute_loop_analysis();
    let Context {
        func,
        domtree,
        loop_analysis,
        ..
    } = context;
    let order = Vec::from_iter(domtree.cfg_rpo().copied());
    let (mut position, mut entries) = (SecondaryMap::new(), SecondaryMap::<Block, u32>::new());
    for (index, &block) in order.iter().enumerate() {
        position[block] = index;
        func.block_successors(block)
            .for_each(|next| entries[next] += 1);
    }

    // A cycle with several entries is no natural loop, but must not count as none.
    let mut depth = SecondaryMap::<Block, u32>::new();
    let mut cycle_start = usize::MAX;
    for (index, &block) in order.iter().enumerate().rev() {
        let tangled = func
            .block_successors(block)
            .filter(|&next| !domtree.block_dominates(next, block));
        let starts = tangled
            .map(|next| position[next])
            .filter(|&start| start <= index);
        cycle_start = starts.fold(cycle_start, usize::min);
        depth[block] =
            loop_analysis.loop_level(block).level() as u32 + u32::from(cycle_start <= index);
    }

    let mut depths = Vec::new();
    for block in order {
        depths.push(depth[block]);
        let last = func.layout.last_inst(block);
        if last.is_some_and(|last| func.dfg.insts[last].opcode() != Opcode::Jump) {
            let critical = func
                .block_successors(block)
                .filter(|&next| entries[next] > 1);
            depths.extend(critical.map(|next| depth[next].min(depth[block])));
        }
    }
    depths
}
