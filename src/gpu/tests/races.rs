//! Which pairs of accesses race.

use super::compile::compile;
use crate::gpu::{Argument, Race, Simulator};

/// Each of `count` invocations does `first` to its own byte at `v2`, and `second` to its neighbour's at `v5`.
fn race(first: &str, second: &str, count: usize) -> Option<Race> {
    let text = format!(
        "function %f(i64, i64) {{
            fn0 = %barrier()
        block0(v0: i64, v1: i64):
            v2 = iadd v1, v0
            v3 = iconst.i8 1
            v4 = iconst.i64 1
            v5 = iadd v2, v4
            {first}
            {second}
            return
        }}"
    );
    let mut simulator = Simulator::new();
    let arguments = [
        Argument::Index,
        Argument::Buffer(simulator.add_buffer([0; 600])),
    ];
    let kernel = compile(&text, "uniform=1").unwrap();
    simulator.dispatch(&kernel, count, &arguments).unwrap().race
}

#[test]
fn a_race_names_its_byte_and_both_instructions() {
    let race = race("store v3, v2", "v6 = load.i8 v5", 2).unwrap();
    let [(writer, store), (reader, load)] = &race.accesses;
    assert_eq!((race.address & 0xff, writer, reader), (1, &1, &0));
    assert!(
        store.starts_with("scatter") && load.starts_with("gather"),
        "{race}"
    );
}

#[test]
fn a_write_races_unless_a_barrier_or_atomics_order_it() {
    let (store, load) = ("store v3, v2", "v6 = load.i8 v5");
    let fenced = "call fn0()\nv6 = load.i8 v5";
    for (first, second, count, races) in [
        (store, "v6 = load.i8 v2", 40, false),
        ("v7 = load.i8 v2", load, 40, false),
        ("v7 = load.i8 v2", "store v3, v5", 40, true),
        (store, "store v3, v5", 40, true),
        (store, fenced, 256, false),
        // A barrier does not reach the next group.
        (store, fenced, 257, true),
        ("atomic_store v3, v2", "v6 = atomic_load.i8 v5", 300, false),
        (
            "v7 = atomic_rmw.i8 add v2, v3",
            "atomic_store v3, v5",
            300,
            false,
        ),
        ("atomic_store v3, v2", load, 40, true),
        ("v7 = atomic_load.i8 v2", load, 40, false),
        // A uniform access is each lane's.
        ("store v3, v1", "", 2, true),
        ("store v3, v1", "", 1, false),
        ("v7 = load.i8 v1", store, 40, true),
    ] {
        assert_eq!(
            race(first, second, count).is_some(),
            races,
            "{first}; {second}; {count}"
        );
    }
}
