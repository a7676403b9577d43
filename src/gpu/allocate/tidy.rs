//! Shortens the branches that were left with no moves to hold.
//!
//! ```text
//! (f0) if; break; else; X; endif    =>  (f0) break; X
//! (f0) if; else; X; endif           =>  (!f0) if; X; endif
//! (f0) continue; break; loop        =>  (!f0) break; loop
//! ```

use crate::gpu::isa::{Inst, Op};

pub(super) fn branches(code: Vec<Inst>) -> Vec<Inst> {
    let mut out: Vec<Inst> = Vec::with_capacity(code.len());
    // For each open `if`, whether it is still there.
    let mut open = Vec::new();
    for inst in code {
        let keep = match inst.op {
            Op::If => *open.push_mut(true),
            Op::Else if fold_exit(&mut out) => {
                open.pop();
                *open.push_mut(false)
            }
            Op::Else => match out.last_mut() {
                Some(branch) if branch.op == Op::If => {
                    branch.predicate = branch.predicate.map(|predicate| !predicate);
                    false
                }
                _ => true,
            },
            Op::EndIf => {
                open.pop() == Some(true) && {
                    out.pop_if(|last| last.op == Op::Else);
                    out.pop_if(|last| last.op == Op::If).is_none() && !fold_exit(&mut out)
                }
            }
            Op::Loop => {
                out.pop_if(|last| last.op == Op::Continue);
                if let [.., again, leave] = &mut out[..]
                    && (again.op, leave.op, leave.predicate) == (Op::Continue, Op::Break, None)
                    && let Some(predicate) = again.predicate
                {
                    (again.op, again.predicate) = (Op::Break, Some(!predicate));
                    out.pop();
                }
                true
            }
            _ => true,
        };
        out.extend(keep.then_some(inst));
    }
    out
}

/// Makes one instruction of a last `if` and the way out that follows it.
fn fold_exit(out: &mut Vec<Inst>) -> bool {
    let [.., branch, exit] = &mut out[..] else {
        return false;
    };
    let leaves = matches!(exit.op, Op::Break | Op::Continue | Op::Halt | Op::Trap(_));
    let folds = branch.op == Op::If && leaves && exit.predicate.is_none();
    if folds {
        (branch.op, branch.srcloc) = (exit.op, exit.srcloc);
        out.pop();
    }
    folds
}
