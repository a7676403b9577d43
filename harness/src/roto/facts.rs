//! Derives host facts from Roto's calling conventions and the comments that name its callees.
//!
//! Roto has no references, so no callee keeps a pointer. What remains to be found is how many bytes
//! each one uses, which the comments do not say and the call sites do.

use anyhow::{Context, Result};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, StackSlot, Value, ValueDef};
use flyjib::CallSite;
use std::collections::BTreeMap;
use std::fmt::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// `(to, from)`
    Clone,
    /// `(value)`
    Drop,
    /// `(left, right)`
    Eq,
    /// `(to, text, length)`
    InitString,
    /// `(closure, result, receiver, arguments...)`. One may serve several types.
    Runtime,
    /// `([result,] context, arguments...)`
    Script,
}

impl Kind {
    fn named(name: &str) -> Option<Self> {
        let name = name.trim_start_matches("::generated::");
        let is = |word| name.split('_').next() == Some(word);
        Some(match name {
            "init_string" => Self::InitString,
            _ if name.starts_with("runtime_function_trampoline") => Self::Runtime,
            _ if name.starts_with("pkg.") => Self::Script,
            _ if is("clone") => Self::Clone,
            _ if is("drop") => Self::Drop,
            _ if is("eq") => Self::Eq,
            _ => return None,
        })
    }
}

/// What the call sites show of one callee.
struct Sites {
    kind: Kind,
    /// For each argument, the bytes from it to the end of its slot, at each site that passes a slot.
    room: BTreeMap<usize, Vec<u32>>,
    /// The size of a slot that nothing but this callee fills, which is thus the size of its type.
    filled: Option<u32>,
}

/// The `; callee` lines for `functions`, which were read from `text`.
pub fn derive(text: &str, functions: &[Function]) -> Result<String> {
    let mut callees = BTreeMap::<String, Sites>::new();
    for (comments, func) in text.split("; FUNC ").skip(1).zip(functions) {
        let kinds = kinds(comments, func)?;
        let (mut writers, mut fills) = (BTreeMap::<StackSlot, Vec<String>>::new(), Vec::new());
        for inst in func
            .layout
            .blocks()
            .flat_map(|b| func.layout.block_insts(b))
        {
            let call = CallSite::of(func, inst);
            let name = call
                .as_ref()
                .and_then(|call| Some(call.callee.as_ref()?.to_string()));
            let name = name.unwrap_or_default();
            let kind = kinds.get(&name).copied();
            for (slot, offset) in written(func, inst, call.as_ref(), kind) {
                writers
                    .entry(slot)
                    .or_default()
                    .push(format!("{name}+{offset}"));
            }
            let Some((call, kind)) = call.zip(kind) else {
                continue;
            };
            let (room, filled) = (BTreeMap::new(), None);
            let sites = callees
                .entry(name.clone())
                .or_insert(Sites { kind, room, filled });
            for (position, &arg) in call.args.iter().enumerate() {
                if let Some((slot, offset)) = place(func, arg) {
                    let room = func.sized_stack_slots[slot].size.saturating_sub(offset);
                    sites.room.entry(position).or_default().push(room);
                    fills.extend((position == 0).then(|| (name.clone(), slot)));
                }
            }
        }
        for (name, slot) in fills {
            let alone = |all: &Vec<String>| all.iter().all(|writer| *writer == format!("{name}+0"));
            if let Some(sites) = callees
                .get_mut(&name)
                .filter(|_| writers.get(&slot).is_some_and(alone))
            {
                sites.filled = Some(func.sized_stack_slots[slot].size);
            }
        }
    }

    let mut lines = String::new();
    for (name, sites) in callees.iter().filter(|(_, sites)| !sites.room.is_empty()) {
        writeln!(lines, "; callee {name}: {}", sites.facts().join(", "))?;
    }
    Ok(lines)
}

impl Sites {
    fn facts(&self) -> Vec<String> {
        let least = |sizes: &[u32]| sizes.iter().copied().min().unwrap_or(0);
        let all: Vec<u32> = self.room.values().flatten().copied().collect();
        let mut facts = Vec::new();
        for (&arg, room) in &self.room {
            // No access is larger than the least room that any site gives it.
            let size = match self.kind {
                Kind::Clone | Kind::Eq => format!(", {}", least(&all)),
                Kind::Runtime if room.iter().any(|size| *size != room[0]) => String::new(),
                _ => format!(", {}", least(room)),
            };
            let verbs: &[&str] = match (self.kind, arg) {
                (Kind::Clone, 0) if self.filled == Some(least(&all)) => &["initializes"],
                (Kind::Clone, 0) => &["writes"],
                // A result always goes to a slot of its own.
                (Kind::InitString | Kind::Script, 0) | (Kind::Runtime, 1) => &["initializes"],
                (Kind::Clone | Kind::Eq, _) | (Kind::Runtime, 2) => &["reads"],
                // The callee owns the value, and may change it or drop it where it lies.
                _ => &["reads", "writes"],
            };
            facts.extend(verbs.iter().map(|verb| format!("{verb}({arg}{size})")));
        }
        facts
    }
}

/// The callees that the comments above `func` name.
pub(super) fn kinds(comments: &str, func: &Function) -> Result<BTreeMap<String, Kind>> {
    let mut kinds = BTreeMap::new();
    for line in comments.lines() {
        let (callee, name) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [";", "ADDR", address, name, ..] => (address.to_owned(), name),
            [";", "CALLEE", reference, name, ..] => {
                let mut all = func.dfg.ext_funcs.iter();
                let found = all.find(|(key, _)| key.to_string() == reference);
                let (_, data) =
                    found.with_context(|| format!("{} has no {reference}", func.name))?;
                (data.name.display(Some(&func.params)).to_string(), name)
            }
            _ => continue,
        };
        kinds.extend(Kind::named(name).map(|kind| (callee, kind)));
    }
    Ok(kinds)
}

/// The places in slots to which `inst` may give a value.
fn written(
    func: &Function,
    inst: Inst,
    call: Option<&CallSite>,
    kind: Option<Kind>,
) -> Vec<(StackSlot, u32)> {
    let addresses = match (call, kind) {
        (Some(_), Some(Kind::Drop | Kind::Eq)) => &[],
        (Some(call), Some(Kind::Runtime)) => call.args.get(1..2).unwrap_or_default(),
        (Some(call), _) => call.args.get(..1).unwrap_or_default(),
        (None, _) if func.dfg.insts[inst].opcode().can_store() => &func.dfg.inst_args(inst)[1..],
        (None, _) => &[],
    };
    addresses
        .iter()
        .filter_map(|&address| place(func, address))
        .collect()
}

/// The slot and offset of an address. In Roto's output a block parameter is always the same slot.
pub(super) fn place(func: &Function, address: Value) -> Option<(StackSlot, u32)> {
    let (dfg, mut seen) = (&func.dfg, std::collections::HashSet::new());
    let mut stack = vec![(address, 0_i64)];
    while let Some((value, offset)) = stack.pop() {
        match dfg.value_def(value) {
            ValueDef::Result(inst, _) => match dfg.insts[inst] {
                InstructionData::StackAddr {
                    stack_slot,
                    offset: base,
                    ..
                } => {
                    return Some((stack_slot, (offset + i64::from(base)).try_into().ok()?));
                }
                InstructionData::Binary {
                    opcode: Opcode::Iadd,
                    args: [base, step],
                } => {
                    if let InstructionData::UnaryImm { imm, .. } =
                        dfg.insts[dfg.value_def(step).inst()?]
                    {
                        stack.push((base, offset.checked_add(imm.bits())?));
                    }
                }
                _ => {}
            },
            ValueDef::Param(block, index) if seen.insert((block, index)) => {
                let branches = func
                    .layout
                    .blocks()
                    .filter_map(|b| func.layout.last_inst(b));
                let calls = branches.flat_map(|b| {
                    dfg.insts[b].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
                });
                let calls = calls.filter(|call| call.block(&dfg.value_lists) == block);
                let args =
                    calls.filter_map(|call| call.args(&dfg.value_lists).nth(index)?.as_value());
                stack.extend(args.map(|arg| (arg, offset)));
            }
            _ => {}
        }
    }
    None
}
