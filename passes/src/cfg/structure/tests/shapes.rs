//! The trees of some plain graphs, and of very large ones.

use super::{check_tree, unify, verify};
use crate::cfg::structure::{Error, Step, structurize};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::Function;

/// A function in which block `n` has `successors(n)`, and all branches test the one argument.
fn graph(blocks: usize, successors: impl Fn(usize) -> Vec<usize>) -> Function {
    let mut text = "function %f(i32) {\n".to_owned();
    for block in 0..blocks {
        let params = if block == 0 { "(v0: i32)" } else { "" };
        let targets = successors(block).into_iter().map(|to| format!("block{to}"));
        let ending = match &targets.collect::<Vec<_>>()[..] {
            [] => "return".to_owned(),
            [only] => format!("jump {only}"),
            [then, otherwise] => format!("brif.i32 v0, {then}, {otherwise}"),
            [default, table @ ..] => format!("br_table v0, {default}, [{}]", table.join(", ")),
        };
        text += &format!("block{block}{params}:\n{ending}\n");
    }
    parse(&(text + "}"))
}

fn parse(text: &str) -> Function {
    cranelift_reader::parse_functions(text).unwrap().remove(0)
}

/// The tree without its transfers. A new block is `_`.
fn listing(successors: &[&[usize]]) -> String {
    let mut func = graph(successors.len(), |block| successors[block].to_vec());
    let tree = structurize(&mut func).unwrap();
    let words = tree.walk().filter_map(|step| {
        let word = match step {
            Step::Block(b) if b.index() < successors.len() => return Some(b.index().to_string()),
            Step::Block(_) => "_",
            Step::Transfer(_) => return None,
            Step::If(_) => "if(",
            Step::Else => "|",
            Step::Loop => "loop(",
            Step::EndIf | Step::EndLoop => ")",
            Step::Break => "break",
            Step::Continue => "continue",
            Step::Leave(_) => "leave",
        };
        Some(word.to_owned())
    });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn structured_code_gains_no_block() {
    assert_eq!(
        listing(&[&[1, 2], &[3], &[3], &[]]),
        "0 if( 1 | 2 ) 3 leave"
    );
    assert_eq!(
        listing(&[&[1, 3], &[2, 3], &[3], &[]]),
        "0 if( 1 if( 2 | ) | ) 3 leave"
    );
    assert_eq!(
        listing(&[&[1], &[2, 3], &[1], &[]]),
        "0 loop( 1 if( | break ) 2 continue ) 3 leave"
    );
    assert_eq!(listing(&[&[1], &[1]]), "0 loop( 1 continue )");
}

#[test]
fn a_short_circuit_gets_a_guard_and_no_copy() {
    assert_eq!(
        listing(&[&[2, 1], &[2, 3], &[3], &[]]),
        "0 if( | 1 if( | ) ) _ if( 2 | ) 3 leave"
    );
}

#[test]
fn lanes_that_leave_a_loop_by_different_exits_meet_after_it() {
    assert_eq!(
        listing(&[&[1], &[3, 2], &[4, 1], &[5], &[5], &[]]),
        "0 loop( 1 if( break | ) 2 if( break | ) continue ) _ if( 3 | 4 ) 5 leave"
    );
}

#[test]
fn a_refusal_leaves_the_function_as_it_was() {
    assert_eq!(structurize(&mut Function::new()), Err(Error::NoBody));

    let original = parse(
        "function %f() {
             sig0 = () tail
             fn0 = %g sig0
         block0:
             try_call fn0(), sig0, block1, [default: block1]
         block1:
             return
         }",
    );
    let mut func = original.clone();
    let error = structurize(&mut func).unwrap_err().to_string();
    assert_eq!(error, "inst0 is a `try_call`, which has no structured form");
    assert_eq!(func, original);
}

/// Headers `1..=depth`, then their latches from the innermost out, then two returns.
fn nest(depth: usize, more: impl Fn(usize) -> Vec<usize>) -> Function {
    graph(2 * depth + 3, |block| match block {
        _ if block <= depth => [vec![block + 1], more(block)].concat(),
        _ if block <= 2 * depth => vec![2 * depth + 1 - block, block + 1],
        _ => vec![],
    })
}

#[test]
fn many_or_deep_loops_with_one_exit_each_are_left_alone() {
    let row = graph(10_002, |block| match block {
        0 => vec![1],
        10_001 => vec![],
        _ => vec![block, block + 1],
    });
    for mut func in [row, nest(1000, |_| vec![])] {
        assert_eq!(unify(&mut func, 32), Ok(0));
    }
}

#[test]
fn values_that_leave_by_exits_of_their_own_share_a_parameter() {
    const EXITS: usize = 3000;
    let iteration = |k| {
        let (next, exit) = (k % EXITS + 1, EXITS + k);
        format!(
            "block{k}:\nv{k} = bnot.i32 v0\nbrif v{k}, block{next}, block{exit}
            block{exit}:\nreturn v{k}\n"
        )
    };
    let body: String = (1..=EXITS).map(iteration).collect();
    let mut func = parse(&format!(
        "function %f(i32) -> i32 {{\nblock0(v0: i32):\njump block1\n{body}}}"
    ));
    assert_eq!(unify(&mut func, 32), Ok(1));
    verify(&func);
    let params = func.layout.blocks().map(|b| func.dfg.num_block_params(b));
    assert_eq!(params.max(), Some(2), "an index, and the value");
}

#[test]
fn work_that_grows_with_the_cube_of_the_depth_is_refused() {
    // Each header can leave half of the loops around it.
    let original = nest(1000, |level| {
        Vec::from_iter((level > 1).then_some(2001 - level / 2))
    });
    let mut func = original.clone();
    assert_eq!(structurize(&mut func), Err(Error::TooComplex));
    assert!(func == original);
}

#[test]
fn large_functions_grow_linearly_on_a_small_stack() {
    const LAST: usize = 10_000;
    let within = |targets: &[usize]| targets.iter().copied().filter(|&to| to <= LAST).collect();
    let functions = [
        // Ifs 5,000 deep, a ladder, a row of irreducible loops, and a nest with a way out of each.
        graph(LAST + 1, |b| {
            within(&[b + 1, if b < LAST / 2 { LAST - b } else { LAST + 1 }])
        }),
        graph(LAST + 1, |b| within(&[b + 1, b + 2])),
        graph(LAST + 1, |b| {
            within(&[b + 1, if b % 3 == 2 { b - 1 } else { b + 2 }])
        }),
        nest(LAST / 2, |_| vec![LAST + 2]),
        // Every block reaches every other: copying would take exponential space.
        graph(41, |_| (1..41).collect()),
    ];
    let work = move || {
        for mut func in functions {
            let edges = crate::ir::flow::Flow::of(&func).edges(&func).count();
            let tree = structurize(&mut func).unwrap();
            verify(&func);
            check_tree(&func, &tree);
            assert!(func.layout.blocks().count() <= 2 * edges);
            assert!(func.dfg.num_values() <= 4 * edges);
        }
    };
    let thread = std::thread::Builder::new()
        .stack_size(256 << 10)
        .spawn(work);
    thread.unwrap().join().unwrap();
}
