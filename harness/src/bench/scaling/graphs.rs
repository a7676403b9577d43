//! A frontend's functions that are all control flow, for the passes that restructure it.

use super::shapes::Source;

/// Blocks `0..=last`. Each passes a new value to those of its `successors` that exist, and returns
/// if there are none.
fn graph(last: u32, successors: impl Fn(u32) -> Vec<u32>) -> Source {
    let block = |k: u32| {
        let (param, result) = (2 * k, 2 * k + 1);
        let targets = successors(k).into_iter().filter(|&to| to <= last);
        let calls: Vec<_> = targets.map(|to| format!("block{to}(v{result})")).collect();
        let ending = match &calls[..] {
            [] => format!("return v{result}"),
            [only] => format!("jump {only}"),
            both => format!("brif v{result}, {}", both.join(", ")),
        };
        format!("block{k}(v{param}: i32):\n v{result} = iadd v{param}, v0\n {ending}\n")
    };
    let blocks: String = (0..=last).map(block).collect();
    Source::Clif(format!("function %graph(i32) -> i32 {{\n{blocks}}}"))
}

pub(super) fn one_exit(loops: u32) -> Source {
    graph(loops + 1, |k| {
        if (1..=loops).contains(&k) {
            vec![k, k + 1]
        } else {
            vec![k + 1]
        }
    })
}

pub(super) fn two_exits(loops: u32) -> Source {
    graph(3 * loops, |k| match k % 3 {
        1 => vec![k + 1, k + 3],
        2 => vec![k - 1, k + 1],
        _ => vec![k + 1],
    })
}

/// One loop, in which each block has an exit of its own.
pub(super) fn many_exits(exits: u32) -> Source {
    graph(2 * exits, |k| match k {
        0 => vec![1],
        _ if k <= exits => vec![k % exits + 1, k + exits],
        _ => vec![],
    })
}

pub(super) fn nest(depth: u32) -> Source {
    nest_with(depth, None)
}

/// Each header can leave all the loops at once.
pub(super) fn nest_with_escapes(depth: u32) -> Source {
    nest_with(depth, Some(2 * depth + 1))
}

/// The headers, and then the latches from the innermost out.
fn nest_with(depth: u32, escape: Option<u32>) -> Source {
    graph(2 * depth + 1, |k| match k {
        _ if k <= depth => [k + 1].into_iter().chain(escape).collect(),
        _ if k <= 2 * depth => vec![2 * depth + 1 - k, k + 1],
        _ => vec![],
    })
}

/// Loops in a row, with two entries each.
pub(super) fn irreducible(loops: u32) -> Source {
    graph(3 * loops, |k| match k % 3 {
        0 => vec![k + 1, k + 2],
        1 => vec![k + 1],
        _ => vec![k - 1, k + 1],
    })
}

/// Each block may skip the next, so each needs a guard.
pub(super) fn ladder(blocks: u32) -> Source {
    graph(blocks, |k| vec![k + 1, k + 2])
}
