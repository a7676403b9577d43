//! The text form, and the rules that a kernel keeps.

use super::{assemble, wrap};
use crate::gpu::{Argument, Kernel, Simulator};

/// Users store such text, so this must parse for ever.
const VERSION_1: &str = "simd-gpu 1
.kernel %stored
.width 16
.registers 12
.peak 7
.slots 16
.spills 8
.param i32
.param i64 uniform
.result f32
    arg (16) r2.0<1>:ud, 0:ud
    arg (1) r0.8<0>:uq, 1:ud {nomask}
    slot (8|M8) r8.0<1>:uq, 4:ud
    cmp.nge (16) f3, r2.0<1>:f, 0x3f800000:f
    do
        (!f3) if
            add (8|M8) r4.0<2>:d, r[r3.0<2>:uw]:w, -5:b
            (r0.8<0>:ub) continue
        else
            spill (16) 4:ud, r2.0<1>:ud
            (f3) trap.user7 @002a
        endif
        atomic.umax.heap_oob (8) r6.0<1>:ud, r0.8<0>:uq, 0x12345:ud
        break
    loop
    barrier
    (f3) sel (16) r2.0<1>:f, r2.0<1>:f, 0x0:f
    result (16) 0:ud, r2.0<1>:f
    halt
.end
";

#[test]
fn stored_text_reads_and_prints_the_same() {
    assert_eq!(VERSION_1.parse::<Kernel>().unwrap().to_string(), VERSION_1);
}

#[test]
fn kernels_in_a_row_are_read_with_their_line_numbers() {
    let text = format!("{VERSION_1}\n; another\n{}", wrap(""));
    let kernels = Kernel::parse_all(&text).unwrap();
    assert!(kernels.iter().map(Kernel::name).eq(["%stored", "%test"]));
    let error = Kernel::parse_all(&text.replace(".width 8", ".width 9")).unwrap_err();
    assert_eq!(error.line, 35);
}

#[test]
fn comments_and_decimal_floats_are_read() {
    let plain = assemble("mov (8) r1.0<1>:f, 0x3fc00000:f");
    assert_eq!(
        assemble("mov (8|M0) r1.0<1>:f,1.5:f ; one and a half"),
        plain
    );
}

#[test]
fn a_bad_header_or_end_is_named() {
    for (from, to, line, cause) in [
        ("simd-gpu 1", "simd-gpu 2", 1, "version 2"),
        ("simd-gpu 1", "", 2, "expected `simd-gpu 1`"),
        (".width 16", ".width 12", 3, "8, 16 or 32"),
        (".width 16", "", 1, "no `.width`"),
        (".peak 7", ".registers 9", 5, "given twice"),
        (".slots 16", ".slots 4000000000", 6, "at most"),
        (".param i32", ".param i128", 8, "`i128`"),
        (".end", "", 30, "expected `.end`"),
        (".end", ".end\nhalt", 31, "nothing may follow"),
    ] {
        let error = VERSION_1.replace(from, to).parse::<Kernel>().unwrap_err();
        assert!(
            error.line == line && error.message.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn each_broken_rule_is_named() {
    for (inst, cause) in [
        ("frob (8) r1.0<1>:ud", "no operation"),
        ("mov r1.0<1>:ud, 0:ud", "needs its channels"),
        ("mov (8) r1.0<1>:ud", "takes 2 operands"),
        ("mov (4|M2) r1.0<1>:ud, 0:ud", "aligned power of two"),
        ("mov (16) r1.0<1>:ud, 0:ud", "within the width"),
        ("mov (8) r1.2<1>:ud, 0:ud", "aligned to its type"),
        ("mov (8) r1.0<4>:ud, 0:ud", "only two registers"),
        ("mov (8) r7.0<1>:uq, 0:ud", "past the last register"),
        ("mov (8) r1.0<0>:ud, 0:ud", "all channels write one"),
        ("mov (1) 0:ud, 0:ud", "constant is written"),
        ("mov (8) r1.0<1>:ud, 256:ub", "is no `ub`"),
        ("mov (+8) r1.0<1>:ud, 0:ud", "not a number"),
        ("mov (8) r1.0<1>:ud, 0x+1:ud", "is no `ud`"),
        ("mov (8) r1.0<1>:f, nan:f", "is no `f`"),
        ("mov (8) r1.0<1>:f, 1e39:f", "is no `f`"),
        ("trap.user0", "no operation"),
        ("mov (8) f4, 0:ub", "no `f4`"),
        ("add (8) r1.0<1>:f, 1:f, 1:d", "floats of one type"),
        ("sqrt (8) r1.0<1>:d, 1:d", "takes floats"),
        ("sel (8) r1.0<1>:d, 1:d, 2:d", "needs a predicate"),
        ("(r0.0<1>:ud) halt", "flag or a scalar"),
        ("gather (8) r1.0<1>:ud, r0.0<1>:ud", "an address is a `uq`"),
        ("fill (8) r1.0<1>:ud, 4:ud", "no `ud` at 4"),
        ("arg (1) r1.0<0>:ud, 0:ud {nomask}", "uniform parameter"),
        ("break", "in no loop"),
        ("endif", "ends nothing"),
        ("do", "never ended"),
    ] {
        let error = wrap(inst).parse::<Kernel>().unwrap_err();
        assert!(
            error.line == 10 && error.message.contains(cause),
            "{inst}: {error}"
        );
    }
}

#[test]
fn damaged_text_is_refused_or_runs_without_a_panic() {
    let mut ran = 0;
    for (at, _) in VERSION_1.char_indices() {
        for damage in ["", "0", "1", "8", "f", "q", "-", " ", "é", "99999999999"] {
            let text = format!("{}{damage}{}", &VERSION_1[..at], &VERSION_1[at + 1..]);
            let Ok(kernel) = text.parse::<Kernel>() else {
                continue;
            };
            assert_eq!(kernel.to_string().parse(), Ok(kernel.clone()));
            let mut simulator = Simulator::new().step_limit(100);
            let arguments = [
                Argument::Index,
                Argument::Buffer(simulator.add_buffer([0; 8])),
            ];
            let _ = simulator.dispatch(&kernel, 11, &arguments);
            ran += 1;
        }
    }
    assert!(ran > 100);
}
