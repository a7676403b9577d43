//! Sees one copy of a whole value in a run of loads and stores.

use super::effects::{Access, Kind, Span};
use super::{Memory, Users};
use cranelift_codegen::ir::{Function, Inst, Opcode};
use smallvec::SmallVec;

/// Loads of adjoining words, each stored at the same distance, with no other access between.
struct Run {
    from: Span,
    to: Span,
    insts: SmallVec<[Inst; 8]>,
    /// The stores that are still to come.
    awaited: SmallVec<[Inst; 4]>,
}

/// Replaces the accesses of each run with one copy, at its last store. `touching` are the
/// instructions of one block that touch memory.
pub(super) fn gather(func: &Function, touching: &[Inst], memory: &mut Memory) {
    let mut run: Option<Run> = None;
    for &inst in touching {
        if let Some(run) = &mut run
            && let Some(index) = run.awaited.iter().position(|&store| store == inst)
        {
            run.awaited.remove(index);
            run.insts.push(inst);
            continue;
        }
        match (word(func, memory, inst), &mut run) {
            (Some((from, to, store)), Some(run))
                if (run.from.base, run.from.end) == (from.base, from.start)
                    && (run.to.base, run.to.end) == (to.base, to.start) =>
            {
                (run.from.end, run.to.end) = (from.end, to.end);
                run.insts.push(inst);
                run.awaited.push(store);
            }
            (word, _) => {
                finish(run, memory);
                run = word.map(|(from, to, store)| Run {
                    from,
                    to,
                    insts: smallvec::smallvec![inst],
                    awaited: smallvec::smallvec![store],
                });
            }
        }
    }
    finish(run, memory);
}

/// The source, the target and the store, if `load` is half of a word copy.
fn word(func: &Function, memory: &Memory, load: Inst) -> Option<(Span, Span, Inst)> {
    let dfg = &func.dfg;
    let value = (dfg.insts[load].opcode() == Opcode::Load).then(|| dfg.first_result(load))?;
    let Users::One(store) = memory.users[value] else {
        return None;
    };
    let order = |inst| {
        dfg.insts[inst]
            .memflags_data(dfg)
            .map(|f| f.explicit_endianness())
    };
    if dfg.insts[store].opcode() != Opcode::Store || order(load) != order(store) {
        return None;
    }
    let span = |inst| Some(memory.effects[inst].accesses.first()?.span);
    Some((span(load)?, span(store)?, store))
}

fn finish(run: Option<Run>, memory: &mut Memory) {
    let whole = |run: &Run| run.awaited.is_empty() && !run.from.overlaps(run.to);
    let Some(run) = run.filter(whole) else { return };
    for &inst in &run.insts {
        memory.effects[inst].accesses.clear();
    }
    memory.effects[run.insts[run.insts.len() - 1]]
        .accesses
        .push(Access {
            span: run.from,
            kind: Kind::CopyTo(run.to),
            arg: 0,
        });
}
