//! One example for each rule, and generated blocks against two models.

mod generate;
mod machine;
mod model;

use super::Divergence::{Divergent, Uniform};
use super::*;

const DATA: Var = Var(0);
const FLAG: Var = Var(1);
const ADDRESS: Var = Var(2);
const SET: Predicate = Predicate {
    flag: FLAG,
    first_bit: 0,
    lanes: 4,
    inverted: false,
};

type Inst<'a> = &'a dyn Fn(&mut Effects);

fn bytes(offset: u32, size: u32) -> Region {
    Region::contiguous(DATA, offset, size)
}

/// Four lanes of four bytes.
fn lanes() -> Region {
    Region::strided(DATA, 0, 4, 4, 4)
}

fn write(region: Region) -> impl Fn(&mut Effects) {
    move |fx| _ = fx.write(region)
}

fn read(region: Region) -> impl Fn(&mut Effects) {
    move |fx| _ = fx.read(region)
}

fn masked(first_lane: u32, inst: impl Fn(&mut Effects)) -> impl Fn(&mut Effects) {
    move |fx| {
        inst(fx);
        fx.masked(first_lane);
    }
}

fn under(predicate: Predicate, inst: impl Fn(&mut Effects)) -> impl Fn(&mut Effects) {
    move |fx| {
        inst(fx);
        fx.predicated(predicate);
    }
}

fn build(divergence: Divergence, insts: &[Inst]) -> Chains {
    let mut chains = Chains::default();
    chains.rebuild(divergence, insts, |inst, fx| inst(fx));
    chains
}

/// What reaches the last instruction's first use, as it is printed.
fn sources(divergence: Divergence, insts: &[Inst]) -> String {
    let text = build(divergence, insts).to_string();
    let start = format!("{}: read", insts.len() - 1);
    let line = text.lines().find(|line| line.starts_with(&start)).unwrap();
    line.split_once("<-").unwrap().1.trim().to_owned()
}

#[test]
fn narrow_writes_over_a_wide_one_all_reach_a_wide_read() {
    let [wide, low, high] = [bytes(0, 8), bytes(0, 2), bytes(4, 2)].map(write);
    let chains = build(Uniform, &[&low, &wide, &low, &high, &read(bytes(0, 9))]);
    let expected = "\
0: write v0[0..2] ->
1: write v0[0..8] -> 4 outside
2: write v0[0..2] -> 4 outside
3: write v0[4..6] -> 4 outside
4: read v0[0..9] <- outside 1 2 3
";
    assert_eq!(chains.to_string(), expected);
}

#[test]
fn strided_halves_make_a_whole() {
    let [low, high] = [0, 4].map(|offset| write(Region::strided(DATA, offset, 4, 8, 16)));
    let whole = masked(0, read(Region::strided(DATA, 0, 8, 8, 16)));
    let (low, high) = (masked(0, low), masked(0, high));
    assert_eq!(sources(Divergent, &[&low, &high, &whole]), "0 1");
    assert_eq!(sources(Divergent, &[&low, &whole]), "outside 0");
}

#[test]
fn a_predicated_write_satisfies_only_a_use_under_the_same_predicate() {
    let (def, same) = (under(SET, write(lanes())), under(SET, read(lanes())));
    let clear = Predicate {
        inverted: true,
        ..SET
    };
    let (opposite, change) = (
        under(clear, read(lanes())),
        write(Region::contiguous(FLAG, 0, 4)),
    );
    assert_eq!(sources(Uniform, &[&def, &same]), "0");
    assert_eq!(sources(Uniform, &[&def, &read(lanes())]), "outside 0");
    assert_eq!(sources(Uniform, &[&def, &opposite]), "outside 0");
    assert_eq!(sources(Uniform, &[&def, &change, &same]), "outside 0");
}

#[test]
fn a_flag_may_change_at_a_barrier() {
    let def = under(SET, write(lanes()));
    let first = |fx: &mut Effects| _ = (def(fx), fx.barrier());
    assert_eq!(
        sources(Uniform, &[&first, &def, &read(lanes())]),
        "outside 0 1"
    );
}

#[test]
fn a_select_writes_every_lane() {
    let select = |fx: &mut Effects| _ = (fx.selects(SET), fx.write(lanes()));
    assert_eq!(sources(Uniform, &[&select, &read(lanes())]), "0");
}

#[test]
fn a_masked_write_satisfies_only_the_lanes_that_line_up() {
    let def = masked(0, write(lanes()));
    let (aligned, shifted) = (masked(0, read(lanes())), masked(4, read(lanes())));
    let broadcast = masked(0, read(Region::strided(DATA, 0, 4, 0, 4)));
    assert_eq!(sources(Divergent, &[&def, &aligned]), "0");
    for other in [&shifted as Inst, &broadcast, &read(lanes())] {
        assert_eq!(sources(Divergent, &[&def, other]), "outside 0");
        assert_eq!(sources(Uniform, &[&def, other]), "0");
        assert_eq!(sources(Divergent, &[&write(lanes()), other]), "0");
    }
    assert_eq!(sources(Divergent, &[&def, &def, &shifted]), "outside 1");
}

#[test]
fn an_indirect_write_clears_nothing_and_reads_its_address() {
    let address = Region::contiguous(ADDRESS, 0, 2);
    let indirect = |fx: &mut Effects| _ = fx.write_indirect(lanes(), address);
    assert_eq!(sources(Uniform, &[&write(address), &indirect]), "0");
    assert_eq!(
        sources(Uniform, &[&write(lanes()), &indirect, &read(lanes())]),
        "0 1"
    );
}

#[test]
fn barriers_and_lifetime_markers_end_chains() {
    let (def, used) = (write(bytes(0, 4)), read(bytes(0, 4)));
    let barrier = build(Uniform, &[&def, &|fx| fx.barrier(), &used, &def]).to_string();
    let expected = "0: write v0[0..4] -> outside\n1: barrier\n2: read v0[0..4] <- outside\n";
    assert!(barrier.starts_with(expected), "{barrier}");
    let marker = build(Uniform, &[&def, &|fx| fx.lifetime(DATA), &used]).to_string();
    assert_eq!(
        marker,
        "0: write v0[0..4] ->\n1: lifetime v0\n2: read v0[0..4] <-\n"
    );
}

#[test]
fn a_reset_leaves_nothing() {
    let mut chains = build(Uniform, &[&write(lanes()), &read(lanes())]);
    chains.reset();
    assert_eq!(chains.to_string(), "");
}

#[test]
fn a_long_block_on_one_large_variable_links_each_read_to_its_write() {
    const CELLS: u32 = 50_000;
    let mut chains = Chains::default();
    chains.rebuild(Uniform, 0..2 * CELLS, |n, fx| {
        let cell = bytes(n % CELLS * 80_000, 8);
        if n < CELLS {
            write(cell)(fx)
        } else {
            read(cell)(fx)
        }
    });
    assert!((0..CELLS).all(|n| chains.reaching(Use(n)) == [Def(n)]));
}

/// Checks generated blocks, all with one `Chains`.
fn for_each_block(check: impl Fn(&generate::Block, &Chains, &mut fastrand::Rng)) {
    let mut chains = Chains::default();
    for seed in 0..3000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let block = generate::Block::new(rng);
        chains.rebuild(block.divergence, &block.insts, generate::Inst::describe);
        check(&block, &chains, rng);
    }
}

#[test]
fn chains_equal_those_of_a_unit_by_unit_model() {
    for_each_block(|block, chains, _| model::check(block, chains));
}

#[test]
fn chains_hold_every_flow_of_a_lane_by_lane_run() {
    for_each_block(|block, chains, rng| (0..4).for_each(|_| machine::check(block, chains, rng)));
}
