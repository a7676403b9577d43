//! Counts spills and reloads. Cranelift keeps no such count, so we read its listing.

use crate::{Error, backend};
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
        Ok(Listing::compile(func, isa)?.spills)
    }

    /// Spills and reloads together.
    pub fn total(self) -> u64 {
        self.spills + self.reloads
    }
}

impl AddAssign for Spills {
    fn add_assign(&mut self, other: Self) {
        self.spills += other.spills;
        self.reloads += other.reloads;
    }
}

/// Cranelift's listing of a function's machine code, and what we read in it.
#[derive(Debug, Default)]
pub struct Listing {
    /// A label or an instruction a line.
    pub text: String,
    /// The size of the code, with its constants.
    pub bytes: u32,
    /// For each block of the text, by number: the function's block that it came from, unless it
    /// stands for an edge, and its loop depth.
    pub blocks: Vec<(Option<Block>, u32)>,
    /// The lines that store to a spill slot, counted from 0.
    pub spill_lines: Vec<usize>,
    /// Those that load from one.
    pub reload_lines: Vec<usize>,
    /// Both kinds, weighted.
    pub spills: Spills,
}

impl Listing {
    /// Compiles a copy of `func` with `isa`.
    pub fn compile(func: &Function, isa: &dyn TargetIsa) -> Result<Self, Error> {
        Self::of(func, isa, false)
    }

    /// As [`compile`](Self::compile), and as the seam does it for what the late passes have left.
    pub fn compile_late(func: &Function, isa: &dyn TargetIsa) -> Result<Self, Error> {
        Self::of(func, isa, true)
    }

    fn of(func: &Function, isa: &dyn TargetIsa, is_late: bool) -> Result<Self, Error> {
        let context = &mut Context::for_function(func.clone());
        context.set_disasm(true);
        let code = backend::compile_stencil!(context, isa, is_late)
            .map_err(|error| Error::Backend(Box::new(error)))?
            .apply_params(&func.params);
        let mut listing = Self {
            text: code.vcode.clone().unwrap_or_default(),
            bytes: code.code_info().total_size,
            blocks: blocks(context),
            ..Self::default()
        };
        listing.find_spills(slot_bytes(func));
        Ok(listing)
    }

    /// Adds the lines, blocks and spills of appended code, but not its size.
    pub fn append(&mut self, other: Self) {
        let (lines, blocks) = (self.text.lines().count(), self.blocks.len());
        let renumber = |word: &str, prefix| {
            let rest = word.strip_prefix(prefix)?;
            let digits = rest.find(|c: char| !c.is_ascii_digit());
            let (number, rest) = rest.split_at(digits.unwrap_or(rest.len()));
            Some(format!(
                "{prefix}{}{rest}",
                blocks + number.parse::<usize>().ok()?
            ))
        };
        for word in other.text.split_inclusive([' ', '\n']) {
            let new = renumber(word, "block").or_else(|| renumber(word, "label"));
            self.text.push_str(new.as_deref().unwrap_or(word));
        }
        self.blocks.extend(other.blocks);
        (self.spill_lines).extend(other.spill_lines.iter().map(|line| lines + line));
        (self.reload_lines).extend(other.reload_lines.iter().map(|line| lines + line));
        self.spills += other.spills;
    }

    fn find_spills(&mut self, slot_bytes: u32) {
        let (mut depth, mut accesses) = (0, Vec::new());
        for (index, line) in self.text.lines().enumerate() {
            let label = line.strip_prefix("block").and_then(|l| l.strip_suffix(':'));
            if let Some(number) = label.and_then(|number| number.parse::<usize>().ok()) {
                depth = self.blocks.get(number).map_or(0, |&(_, depth)| depth);
            } else if let Some(access) = x86(line).or_else(|| aarch64(line)) {
                accesses.push((access, index, depth));
            }
        }
        // What is only ever written is an argument of a call. The stack slots come after those.
        let reads = accesses.iter().filter(|(access, ..)| !access.is_store);
        let read: HashSet<u32> = reads.map(|(access, ..)| access.offset).collect();
        for (Access { offset, is_store }, index, depth) in accesses {
            let (count, lines) = match is_store {
                _ if offset < slot_bytes || !read.contains(&offset) => continue,
                true => (&mut self.spills.spills, &mut self.spill_lines),
                false => (&mut self.spills.reloads, &mut self.reload_lines),
            };
            *count += LOOP_WEIGHT.pow(depth.min(MAX_DEPTH));
            lines.push(index);
        }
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

/// The origin and the loop depth of each block of the listing. Those are numbered in reverse
/// postorder, and each critical edge has one, after its source.
fn blocks(context: &mut Context) -> Vec<(Option<Block>, u32)> {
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

    let mut blocks = Vec::new();
    for block in order {
        blocks.push((Some(block), depth[block]));
        let last = func.layout.last_inst(block);
        if last.is_some_and(|last| func.dfg.insts[last].opcode() != Opcode::Jump) {
            let critical = func
                .block_successors(block)
                .filter(|&next| entries[next] > 1);
            blocks.extend(critical.map(|next| (None, depth[next].min(depth[block]))));
        }
    }
    blocks
}
