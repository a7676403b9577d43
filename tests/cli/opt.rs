//! `flyjib opt`.

use crate::{Folder, Outcome};

const FIVE: &str = "function %five() -> i32 {
block0:
    v0 = iconst.i32 2
    v1 = iconst.i32 3
    v2 = iadd v0, v1
    return v2
}
; run: %five() == 5
";

fn opt(header: &str, args: &str) -> Outcome {
    Folder::new().pipe(&format!("{header}{FIVE}"), &format!("opt - {args}"))
}

#[test]
fn cranelift_optimizes_unless_passes_are_named_or_the_file_says_no() {
    let folds = |header, args| !opt(header, args).quietly().contains("iadd");
    assert!(folds("", ""));
    assert!(folds("", "--stock"));
    assert!(!folds("", "--passes vectorize"));
    assert!(!folds("", "--passes none"));
    assert!(!folds("set opt_level=none\n", ""));
}

#[test]
fn the_output_is_input_again() {
    let facts = "; host: accesses-never-trap\n; sandbox: reserved(0x10)\n";
    for target in ["", "set opt_level=speed_and_size\ntarget aarch64 has_lse\n"] {
        let once = opt(&format!("test run\n{target}{facts}"), "").quietly();
        for kept in ["test run\n", target, facts, "; run: %five() == 5\n"] {
            assert!(once.contains(kept), "{once}");
        }
        let twice = Folder::new().pipe(&once, "opt - --passes none").quietly();
        assert_eq!(twice, once);
    }
}

#[test]
fn the_flag_and_the_file_choose_the_target() {
    let chosen = |header, args| {
        let output = opt(header, args).quietly();
        let line = output.lines().find_map(|line| line.strip_prefix("target "));
        line.unwrap().to_owned()
    };
    let both = "target x86_64 has_avx\ntarget aarch64 has_lse\n";
    assert_eq!(chosen(both, "--target aarch64"), "aarch64 has_lse");
    assert_eq!(chosen(both, "--target x86_64"), "x86_64 has_avx");
    assert_eq!(chosen("target aarch64\n", "--target x86_64"), "x86_64");
    assert_eq!(chosen("target s390x\ntarget aarch64\n", ""), "aarch64");
    let unusable_last = "target aarch64\nset opt_level=none\ntarget s390x\n";
    assert!(opt(unusable_last, "").quietly().contains("opt_level=speed"));
    opt("\ntarget s390x\n", "").assert_fails(1, &["<stdin>:2", "`s390x`"]);
    opt("target x86_64\nset unwind_info\n", "").assert_fails(1, &["<stdin>:2", "no effect"]);
    assert!(chosen("", "").starts_with(std::env::consts::ARCH));
    opt("", "--target aarch64_be").assert_fails(1, &["unsupported target `aarch64_be`"]);
    opt("", "--target vax").assert_fails(1, &["unsupported target `vax`"]);

    let asm = |target| opt("", &format!("--emit asm --target {target}")).quietly();
    assert!(asm("aarch64").contains("movz w0, #5"));
    assert!(asm("x86_64").contains("%eax"));
}

#[test]
fn a_fact_about_a_slot_does_not_pass_to_the_slot_that_takes_its_number() {
    let fact = "; slots %f: indexed(ss0, 0..8)\n";
    let source = "function %f(i64) -> i64 {
            ss0 = explicit_slot 8
            ss1 = explicit_slot 64
        block0(v0: i64):
            v1 = stack_addr.i64 ss1
            v2 = iadd v1, v0
            v3 = load.i64 v2
            return v3
        }";
    let after = |passes| {
        let args = format!("opt - --passes {passes}");
        Folder::new()
            .pipe(&format!("{fact}{source}"), &args)
            .quietly()
    };
    assert!(after("none").contains(fact));
    let renumbered = after("sroa");
    assert!(
        renumbered.contains("ss0 = explicit_slot 64"),
        "{renumbered}"
    );
    assert!(!renumbered.contains("indexed"), "{renumbered}");
}

#[test]
fn dynamic_vector_types_read_back() {
    let source = "target aarch64
        function %f(i32) -> i32x4 {
            gv0 = dyn_scale_target_const.i32x4
            dt0 = i32x4*gv0
            dss0 = explicit_dynamic_slot dt0
        block0(v0: i32):
            v1 = splat.dt0 v0
            v2 = extract_vector v1, 0
            return v2
        }";
    let print = |text: &str| Folder::new().pipe(text, "opt - --passes none").quietly();
    let once = print(source);
    assert!(once.contains("splat.dt0"), "{once}");
    assert_eq!(print(&once), once);
}

#[test]
fn bad_input_names_its_line_and_leaves_no_file() {
    let body = |insts| format!("{FIVE}function %f(i32) {{\nblock0(v0: i32):\n{insts}\nreturn\n}}");
    let cases: [(String, &[&str]); 10] = [
        (String::new(), &["empty"]),
        ("; nothing\n".into(), &["no function"]),
        (FIVE[..60].into(), &["f.clif:3"]),
        (format!("; host: fast\n{FIVE}"), &["f.clif:1", "`fast`"]),
        (format!("set fast\n{FIVE}"), &["f.clif:1", "fast"]),
        ("function %f() {}".into(), &["f.clif:1", "%f"]),
        (body("v1 = frob v0"), &["f.clif:11", "frob"]),
        (body("v1 = fadd v0, v0"), &["f.clif:11", "i32"]),
        (body("v4000000000 = iconst.i8 0"), &["f.clif:11", "high"]),
        (body("v1 = load.i64x8 v0"), &["f.clif:", "%f"]),
    ];
    for (text, fragments) in cases {
        let folder = Folder::new().with("f.clif", text);
        let outcome = folder.flyjib("opt f.clif --emit asm -o out");
        outcome.assert_fails(1, &[fragments, &["f.clif"]].concat());
        assert_eq!(folder.names(), ["f.clif"]);
    }
}

#[test]
fn no_cut_of_a_file_is_a_crash() {
    let folder = Folder::new();
    for end in 1..FIVE.find('}').unwrap() {
        folder
            .pipe(&FIVE[..end], "opt -")
            .assert_fails(1, &["<stdin>"]);
    }
}

#[test]
fn three_writes_reach_a_read_in_the_chains() {
    let source = "function %f(i64, i64) -> i64 {
        block0(v0: i64, v1: i64):
            store notrap v1, v0
            istore16 notrap v1, v0+2
            istore8 notrap v1, v0
            v2 = load.i64 notrap v0
            return v2
        }";
    let listing = Folder::new().pipe(source, "opt - --emit chains").quietly();
    assert!(listing.contains("] <- 0 1 2\n"), "{listing}");
}

#[test]
fn spills_are_weighted_by_loop_depth() {
    // No float register survives a call: one spill before the loop, and one reload in it.
    let source = "function %f(f64) -> f64 {
            fn0 = %g(f64) -> i32
        block0(v0: f64):
            jump block1
        block1:
            v1 = call fn0(v0)
            brif v1, block1, block2
        block2:
            v2 = f64const 0.0
            return v2
        }";
    for target in ["x86_64", "aarch64"] {
        let args = format!("opt - --stats --passes none --target {target}");
        let told = Folder::new().pipe(source, &args).told();
        for side in ["stock", "flyjib"] {
            let has = |count, what| told.contains(&format!(" {count}  {side}: {what}, times 10 "));
            assert!(has(1, "spills") && has(10, "reloads"), "{told}");
        }
    }
}
