//! Each step towards a tree keeps the behaviour of generated functions, and gives what it promises.

mod generate;
mod run;
mod shapes;

use super::*;
use crate::cfg::hub::Rerouting;
use crate::ir::flow::{Edge, Forest};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::Block;
use cranelift_codegen::loop_analysis::LoopAnalysis;
use cranelift_codegen::{settings, verify_function};
use run::Machine;

const SEEDS: u64 = 1500;

fn verify(func: &Function) {
    let flags = settings::Flags::new(settings::builder());
    verify_function(func, &flags).unwrap_or_else(|errors| panic!("{errors}\n{func}"));
}

/// Returns the number of hubs.
fn build_hubs<R: Rerouting>(func: &mut Function, flag_limit: u32) -> Result<usize, Refusal> {
    let (flow, mut router) = (
        Flow::of(func),
        Router::new(func, &Budget::of(func, &crate::host::NoHost), flag_limit),
    );
    make_editable(func, &flow);
    reroute::<R>(func, &flow, &mut router)
}

fn unify(func: &mut Function, flag_limit: u32) -> Result<usize, Refusal> {
    build_hubs::<unify_loop_exits::Plan>(func, flag_limit)
}

/// Gives `edit` each generated function and a flag limit. It must keep the behaviour, and say in a
/// fifth of the cases that it had work to do.
fn for_each_function(edit: impl Fn(&mut Function, u32) -> bool) {
    let mut fired = 0;
    for seed in 0..SEEDS {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let original = generate::function(rng);
        let mut func = original.clone();
        fired += u64::from(edit(&mut func, rng.choice([0, 2, 32]).unwrap()));
        verify(&func);
        for input in (0..6).map(|_| rng.u32(..)) {
            let [before, after] = [&original, &func].map(|f| Machine::new(f, &original, input));
            let is_same = before.follow_branches() == after.follow_branches();
            assert!(is_same, "seed {seed}\n{original}\n{func}");
        }
    }
    assert!(fired > SEEDS / 5, "only {fired} functions had work");
}

/// Cranelift's own view of the loops.
fn loops(func: &Function, flow: &Flow) -> LoopAnalysis {
    let mut loops = LoopAnalysis::new();
    loops.compute(func, &ControlFlowGraph::with_function(func), &flow.domtree);
    loops
}

#[test]
fn the_forest_agrees_with_cranelift() {
    for seed in 0..SEEDS {
        let mut func = generate::function(&mut fastrand::Rng::with_seed(seed));
        let flow = Flow::of(&func);
        // Cranelift's analysis would follow the edges of unreachable blocks.
        make_editable(&mut func, &flow);
        let (forest, theirs) = (Forest::of(&flow), loops(&func, &flow));
        assert_eq!(forest.outermost_first().count(), theirs.loops().count());
        for lp in forest.outermost_first() {
            let twin = theirs.is_loop_header(forest.header(lp)).unwrap();
            let agrees =
                |&block: &Block| forest.contains(lp, block) == theirs.is_in_loop(block, twin);
            assert!(flow.domtree.cfg_rpo().all(agrees), "seed {seed}\n{func}");
        }
    }
}

#[test]
fn unified_loops_have_one_exit_block_in_their_parent() {
    for_each_function(|func, flag_limit| {
        let count = unify(func, flag_limit).unwrap();
        let flow = Flow::of(func);
        let loops = loops(func, &flow);
        for lp in loops.loops() {
            let inside = flow
                .edges(func)
                .filter(|edge| loops.is_in_loop(edge.source, lp));
            let targets = inside.map(|edge| edge.target(func));
            let mut exits: Vec<Block> = targets.filter(|&to| !loops.is_in_loop(to, lp)).collect();
            exits.dedup();
            assert!(exits.len() <= 1, "{func}");
            if let Some(parent) = loops.loop_parent(lp) {
                assert!(loops.is_in_loop(exits[0], parent), "{func}");
            }
        }
        count > 0
    });
}

#[test]
fn after_make_reducible_every_edge_back_goes_to_a_dominator() {
    for_each_function(|func, flag_limit| {
        let cycles = build_hubs::<make_reducible::Plan>(func, flag_limit).unwrap();
        let is_reducible = |flow: &Flow, func: &Function| {
            flow.edges(func).all(|edge| {
                let (source, target) = (edge.source, edge.target(func));
                flow.rank(source) < flow.rank(target) || flow.dominates(target, source)
            })
        };
        assert!(is_reducible(&Flow::of(func), func), "{func}");
        cycles > 0
    });
}

#[test]
fn a_tree_runs_as_its_function_does() {
    for_each_function(|func, _| {
        let original = func.clone();
        let tree = structurize(func).unwrap();
        check_tree(func, &tree);
        for input in 0..6 {
            let expected = Machine::new(&original, &original, input).follow_branches();
            let found = Machine::new(func, &original, input).follow_tree(&tree);
            assert!(found == expected, "{original}\n{func}\n{tree:?}");
        }
        func.dfg.num_blocks() > original.dfg.num_blocks()
    });
}

/// Checks what the documentation of [`Tree`] and [`Node`] says of their form.
fn check_tree(func: &Function, tree: &Tree) {
    let flow = Flow::of(func);
    let (mut seen, mut transfers) = (EntitySet::new(), Vec::<Edge>::new());
    let (mut depth, mut must_end) = (0, false);
    for step in tree.walk() {
        assert!(!must_end || matches!(step, Step::Else | Step::EndIf | Step::EndLoop));
        must_end = matches!(step, Step::Break | Step::Continue | Step::Leave(_));
        match step {
            Step::Block(block) => {
                assert!(
                    flow.domtree
                        .idom(block)
                        .is_none_or(|idom| seen.contains(idom))
                );
                assert!(seen.insert(block), "{block} appears twice");
            }
            Step::Transfer(transfer) => transfers.push(transfer.0),
            Step::Loop => depth += 1,
            Step::EndLoop => depth -= 1,
            Step::Break | Step::Continue => assert!(depth > 0),
            Step::Leave(_) => assert_eq!(depth, 0),
            Step::If(_) | Step::Else | Step::EndIf => {}
        }
    }
    assert!(func.layout.blocks().all(|block| seen.contains(block)));
    transfers.sort_by_key(|edge| (flow.rank(edge.source), edge.index));
    assert!(transfers.into_iter().eq(flow.edges(func)));
}
