//! Derives ownership facts for Roto's runtime, and counts the clones that go.
//!
//! Roto passes every argument by value, so each callee takes what it is given in memory. Its strings
//! and lists are shared and counted, and nothing can watch them being freed. The borrowing twins do
//! not exist in Roto: these facts say what it would gain by adding them.

use super::facts::{Kind, kinds, place};
use crate::bench::native_isa;
use anyhow::Result;
use cranelift_codegen::ir::{Function, InstructionData, Value};
use flyjib::{CallSite, Facts, Optimizer, Options};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

/// Methods whose result holds on to the receiver. A twin would only clone it itself.
const KEEPERS: &[&str] = &["to_string", "bytes", "chars", "lines"];
/// Methods that only look at their second argument too.
const READERS: &[&str] = &["append", "contains", "starts_with", "ends_with", "split"];
const RECEIVER: usize = 2;

/// Whether the runtime's methods have borrowing twins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Twins {
    /// As Roto is today.
    Without,
    /// As it could be.
    With,
}

struct Routine {
    kind: Kind,
    /// For each argument, the least and the most bytes from it to the end of a slot.
    room: BTreeMap<usize, [u32; 2]>,
}

impl Routine {
    fn size(&self) -> Option<u32> {
        self.room.values().map(|room| room[0]).min()
    }
}

fn calls(func: &Function) -> impl Iterator<Item = (String, CallSite<'_>)> {
    let insts = func
        .layout
        .blocks()
        .flat_map(|b| func.layout.block_insts(b));
    let sites = insts.filter_map(|inst| CallSite::of(func, inst));
    sites.filter_map(|site| Some((site.callee.as_ref()?.to_string(), site)))
}

/// The lines to add to `pointer_facts`, which are those of [`super::facts::derive`].
pub fn derive(
    text: &str,
    functions: &[Function],
    pointer_facts: &str,
    twins: Twins,
) -> Result<String> {
    let (mut routines, mut methods) = (BTreeMap::<String, Routine>::new(), BTreeMap::new());
    for (comments, func) in text.split("; FUNC ").skip(1).zip(functions) {
        let kinds = kinds(comments, func)?;
        for (reference, data) in func.dfg.ext_funcs.iter() {
            let lead = format!("; CALLEE {reference} ");
            let line = comments.lines().find_map(|line| line.strip_prefix(&lead));
            let method = line.and_then(|line| line.split_whitespace().nth(1));
            methods.extend(method.map(|m| (data.name.display(Some(&func.params)).to_string(), m)));
        }
        for (name, site) in calls(func) {
            let Some(&kind) = kinds.get(&name) else {
                continue;
            };
            let room = BTreeMap::new();
            let routine = routines.entry(name).or_insert(Routine { kind, room });
            for (arg, &value) in site.args.iter().enumerate() {
                if let Some((slot, offset)) = place(func, value) {
                    let bytes = func.sized_stack_slots[slot].size.saturating_sub(offset);
                    let room = routine.room.entry(arg).or_insert([bytes; 2]);
                    *room = [room[0].min(bytes), room[1].max(bytes)];
                }
            }
        }
    }

    let mut lines = String::new();
    for (name, routine) in &routines {
        let Some(size) = routine.size() else { continue };
        let first = if routine.kind == Kind::Runtime {
            RECEIVER
        } else {
            1
        };
        // An argument whose size differs from call to call is only known to be changed.
        let taken = |from: usize| {
            routine
                .room
                .range(from..)
                .map(|(arg, &[least, most])| match least == most {
                    true => format!("takes({arg}, {least})"),
                    false => format!("writes({arg})"),
                })
        };
        let facts: Vec<_> = match routine.kind {
            Kind::Clone => vec![format!("clone(0, 1, {size}), bit-copy")],
            Kind::Drop => {
                let parts = parts(name, 0, functions, &routines, 0).unwrap_or_default();
                [vec![format!("drop(0, {size}), early")], parts].concat()
            }
            Kind::Runtime | Kind::Script => taken(first).collect(),
            Kind::Eq | Kind::InitString => continue,
        };
        writeln!(lines, "; callee {name}: {}", facts.join(", "))?;

        let method = methods.get(name).filter(|method| !KEEPERS.contains(method));
        let Some(method) = method.filter(|_| twins == Twins::With && routine.kind == Kind::Runtime)
        else {
            continue;
        };
        // One twin for each set of arguments that may be borrowed, as bits.
        let lendable = if READERS.contains(method) { 2 } else { 1 };
        let twin = |set: usize| match set {
            0 => name.clone(),
            _ => format!("%{method}_{}_borrowing_{set}", name.replace(':', "_")),
        };
        let lead = format!("; callee {name}:");
        let pointers = pointer_facts
            .lines()
            .find_map(|line| line.strip_prefix(&lead));
        for set in 0..1 << lendable {
            let is_lent = |arg: usize| arg >= RECEIVER && set >> (arg - RECEIVER) & 1 == 1;
            let mut facts = Vec::new();
            for (&arg, fact) in routine
                .room
                .keys()
                .filter(|&&arg| arg >= RECEIVER)
                .zip(taken(RECEIVER))
            {
                if !is_lent(arg) && arg - RECEIVER < lendable {
                    facts.push(format!(
                        "twin({arg}, {})",
                        twin(set | 1 << (arg - RECEIVER))
                    ));
                }
                facts.extend((!is_lent(arg)).then_some(fact));
            }
            let stays = |fact: &&str| {
                !(0..8).any(|a| is_lent(a) && fact.starts_with(&format!("writes({a}")))
            };
            let pointers = pointers.unwrap_or_default().split_inclusive(')');
            let pointers = pointers
                .map(|fact| fact.trim_start_matches([',', ' ']))
                .filter(stays);
            facts.extend(pointers.map(str::to_owned));
            writeln!(lines, "; callee {}: {}", twin(set), facts.join(", "))?;
        }
    }
    Ok(lines)
}

/// The `part` facts of a generated drop, if its counted fields are all in one variant.
fn parts(
    name: &str,
    base: u32,
    functions: &[Function],
    routines: &BTreeMap<String, Routine>,
    depth: usize,
) -> Option<Vec<String>> {
    let func = functions
        .iter()
        .find(|func| func.name.to_string() == name)?;
    // The fields of an inner enum are not always there.
    if depth > 8 || (depth > 0 && func.layout.blocks().count() > 1) {
        return None;
    }
    let (mut facts, mut home) = (Vec::new(), None);
    for (callee, site) in calls(func) {
        let block = func.layout.inst_block(site.inst);
        (*home.get_or_insert(block) == block).then_some(())?;
        let offset = base + offset(func, *site.args.first()?)?;
        match parts(&callee, offset, functions, routines, depth + 1) {
            Some(inner) => facts.extend(inner),
            None => {
                let size = routines.get(&callee)?.size()?;
                facts.push(format!("part({offset}, {size}, {callee})"));
            }
        }
    }
    Some(facts)
}

/// How far `address` lies from the function's parameter.
fn offset(func: &Function, address: Value) -> Option<u32> {
    let definition = |value| Some(func.dfg.insts[func.dfg.value_def(value).inst()?]);
    match definition(address) {
        None => Some(0),
        Some(InstructionData::Binary {
            args: [base, step], ..
        }) => match definition(step)? {
            InstructionData::UnaryImm { imm, .. } => {
                offset(func, base)?.checked_add(imm.bits().try_into().ok()?)
            }
            _ => None,
        },
        Some(_) => None,
    }
}

/// What some functions hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    /// Calls of clone routines, those within generated routines included.
    pub clones: usize,
    /// Stack slots.
    pub slots: usize,
}

/// Counts `files`: as emitted, and after the passes without and with twins.
pub fn clones(files: &[PathBuf], options: &Options) -> Result<[Count; 3]> {
    let (isa, mut counts) = (native_isa()?, [Count::default(); 3]);
    let mut optimizer = Optimizer::new(options.clone().verify_each(true));
    for path in files {
        for (column, twins) in [(1, Twins::Without), (2, Twins::With)] {
            let (functions, facts) = super::read(path, twins)?;
            let host = Facts::parse(&facts)?;
            let text = flyjib::cli::read_text(path)?;
            for (comments, mut func) in text.split("; FUNC ").skip(1).zip(functions) {
                let kinds = kinds(comments, &func)?;
                let is_clone = |name: &String| kinds.get(name) == Some(&Kind::Clone);
                let mut add = |column: usize, func: &Function| {
                    counts[column].clones += calls(func).filter(|call| is_clone(&call.0)).count();
                    counts[column].slots += func.sized_stack_slots.len();
                };
                if twins == Twins::Without {
                    add(0, &func);
                }
                optimizer.run(&mut func, &*isa, &host)?;
                add(column, &func);
            }
        }
    }
    Ok(counts)
}
