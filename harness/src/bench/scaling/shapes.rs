//! Functions that grow in one direction each.
//!
//! Each of those here has a loop that can be vectorized, so that no pass can dismiss it at a glance.

use super::graphs;

/// One way for a function to be large.
pub(in crate::bench) struct Shape {
    pub name: &'static str,
    /// How many of its parts the smaller function has.
    pub(super) size: u32,
    pub(super) generate: fn(u32) -> Source,
}

/// A module or a file with one function.
pub(super) enum Source {
    Wat(String),
    Clif(String),
}

const fn shape(name: &'static str, size: u32, generate: fn(u32) -> Source) -> Shape {
    Shape {
        name,
        size,
        generate,
    }
}

pub(in crate::bench) static SHAPES: &[Shape] = &[
    shape("loops", 50, |n| wat(0, &repeat(n, |k| map_loop(&mix(k))))),
    shape("live-loops", 50, live_loops),
    shape("nest", 30, nest),
    shape("block", 1000, |n| wat(0, &(stores(n) + &map_loop(&mix(0))))),
    shape("block-in-loop", 100, |n| wat(0, &map_loop(&repeat(n, mix)))),
    shape("stores-in-loop", 50, |n| wat(0, &map_loop(&stores(n)))),
    shape("diamonds", 300, |n| {
        wat(0, &(map_loop(&mix(0)) + &repeat(n, diamond)))
    }),
    shape("diamonds-in-loop", 30, |n| {
        wat(0, &map_loop(&repeat(n, diamond)))
    }),
    shape("slots", 300, slots),
    shape("flow-one-exit", 1000, graphs::one_exit),
    shape("flow-two-exits", 333, graphs::two_exits),
    shape("flow-many-exits", 500, graphs::many_exits),
    shape("flow-nest", 100, graphs::nest),
    shape("flow-nest-escapes", 100, graphs::nest_with_escapes),
    shape("flow-irreducible", 333, graphs::irreducible),
    shape("flow-ladder", 1000, graphs::ladder),
];

fn repeat(n: u32, part: impl Fn(u32) -> String) -> String {
    (0..n).map(part).collect()
}

/// A function with `locals` more locals, `$v0` and up. It returns `$x`.
fn wat(locals: u32, body: &str) -> Source {
    let locals = repeat(locals, |k| format!("(local $v{k} i32)"));
    Source::Wat(format!(
        "(module (memory 1)
           (func (export \"f\") (param $to i32) (param $from i32) (param $end i32) (param $x i32)
                 (result i32) (local $i i32) {locals}
             {body}
             (local.get $x)))"
    ))
}

/// `to[i] = body(from[i])`, where `body` works on `$x`.
fn map_loop(body: &str) -> String {
    format!(
        "(local.set $i (i32.const 0))
         (loop
           (local.set $x (i32.load (i32.add (local.get $from) (local.get $i))))
           {body}
           (i32.store (i32.add (local.get $to) (local.get $i)) (local.get $x))
           (local.set $i (i32.add (local.get $i) (i32.const 4)))
           (br_if 0 (i32.ne (local.get $i) (local.get $end))))"
    )
}

/// Arithmetic on `$x` that does not fold with its neighbours.
fn mix(k: u32) -> String {
    format!(
        "(local.set $x (i32.xor (i32.add (local.get $x) (i32.const {k}))
                                (i32.shr_u (local.get $x) (i32.const 3))))"
    )
}

/// Many accesses to rows that may overlap.
fn stores(n: u32) -> String {
    repeat(n, |k| {
        let offset = (k + 1) * 1024;
        format!(
            "(i32.store offset={offset} (i32.add (local.get $to) (local.get $i))
               (i32.add (i32.load offset={offset} (i32.add (local.get $from) (local.get $i)))
                        (local.get $x)))"
        )
    })
}

fn diamond(k: u32) -> String {
    format!(
        "(if (i32.lt_s (local.get $x) (i32.const {k}))
           (then (local.set $x (i32.add (local.get $x) (local.get $end))))
           (else (local.set $x (i32.xor (local.get $x) (i32.const {k})))))"
    )
}

/// Each loop's sum stays live across all the later loops.
fn live_loops(n: u32) -> Source {
    let add = |to: &str, from: &str| {
        format!("(local.set {to} (i32.add (local.get {to}) (local.get {from})))")
    };
    let loops = repeat(n, |k| map_loop(&(mix(k) + &add(&format!("$v{k}"), "$x"))));
    wat(n, &(loops + &repeat(n, |k| add("$x", &format!("$v{k}")))))
}

fn nest(depth: u32) -> Source {
    let open = repeat(depth, |k| {
        format!("(local.set $v{k} (local.get $end)) (loop ")
    });
    let close = repeat(depth, |k| {
        let k = depth - 1 - k;
        format!("(br_if 0 (local.tee $v{k} (i32.sub (local.get $v{k}) (i32.const 1)))))")
    });
    wat(depth, &(open + &map_loop(&mix(0)) + &close))
}

/// Wasm has no stack slots, so this is a frontend's function. Every slot is live across its loop.
fn slots(n: u32) -> Source {
    let declare = repeat(n, |k| format!("ss{k} = explicit_slot 8\n"));
    let value = |k: u32, nth: u32| format!("v{}", 100 + 3 * k + nth);
    let fill = repeat(n, |k| {
        let address = value(k, 0);
        format!("{address} = stack_addr.i64 ss{k}\n store notrap v2, {address}\n")
    });
    let sum = repeat(n, |k| {
        let (address, loaded, before, after) =
            (value(k, 0), value(k, 1), value(k, 2), value(k + 1, 2));
        format!("{loaded} = load.i64 notrap {address}\n {after} = iadd {before}, {loaded}\n")
    });
    let (first, last) = (value(0, 2), value(n, 2));
    Source::Clif(format!(
        "function %slots(i64, i64, i64) -> i64 {{
             {declare}
         block0(v0: i64, v1: i64, v2: i64):
             {fill}
             {first} = iconst.i64 0
             jump block1({first})
         block1(v3: i64):
             v4 = iadd v1, v3
             v5 = load.i32 notrap v4
             v6 = iadd v5, v5
             v7 = iadd v0, v3
             store notrap v6, v7
             v8 = iconst.i64 4
             v9 = iadd v3, v8
             v10 = icmp ne v9, v2
             brif v10, block1(v9), block2
         block2:
             {sum}
             return {last}
         }}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use cranelift_codegen::{settings, verify_function};

    #[test]
    fn every_shape_is_valid() {
        let engine = wasmtime::Engine::default();
        for shape in SHAPES {
            match (shape.generate)(3) {
                Source::Wat(text) => {
                    wasmtime::Module::validate(&engine, &wat::parse_str(text).unwrap()).unwrap();
                }
                Source::Clif(text) => {
                    let functions = cranelift_reader::parse_functions(&text).unwrap();
                    let flags = settings::Flags::new(settings::builder());
                    verify_function(&functions[0], &flags).unwrap();
                }
            }
        }
    }
}
