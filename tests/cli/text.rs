//! Files as people save them, of the wrong kind, or in an older syntax.

use crate::{Folder, HELLO};

const CLIF: &str = "test run
set opt_level=speed
target x86_64 has_avx
; callee %g: reads(0, 8)
; slots %f: volatile(ss0)
function %f(i64) -> i64 {
    ss0 = explicit_slot 8
block0(v0: i64): ; the entry
    return v0
}
; run: %f(1) == 1
";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// `text` in other forms that mean the same. Its comments start with `;;`.
fn variants(text: &str) -> [Vec<u8>; 9] {
    let marked = format!("\u{feff}{text}").replace('\n', "\r\n");
    let scripts = ";; größe 長さ 🏗 \u{202b}שלום\u{202c} \u{2067}مرحبا\u{2069}\n";
    [
        marked.clone().into(),
        format!(";; joined\n{marked}").into(),
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
        text.replace('\n', " \t\n\t").into(),
        text.replace('\n', &format!("\n{scripts}")).into(),
        format!("{text}{}", scripts.trim_end()).into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
    ]
}

fn output(command: &str, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let folder = Folder::new().with("in", contents);
    folder.flyjib(&format!("{command} in -o out")).quietly();
    folder.read("out")
}

#[test]
fn every_variant_reads_like_the_clean_file() {
    for (command, text) in [("opt", CLIF), ("compile", HELLO)] {
        let clean = output(command, text);
        for (index, variant) in variants(text).iter().enumerate() {
            assert!(output(command, variant) == clean, "{command}: {index}");
        }
    }
}

#[test]
fn a_tab_is_a_space_in_facts_and_run_lines_too() {
    let text = |clif| String::from_utf8(output("opt", clif)).unwrap();
    let tabbed = text(CLIF.replace(' ', "\t")).replace('\t', " ");
    assert_eq!(tabbed, text(CLIF.to_owned()));
}

#[test]
fn a_string_keeps_its_marks_of_direction() {
    let module = |data| format!("(module (memory 1) (data (i32.const 0) \"{data}\"))");
    let [raw, bytes] = ["a\u{202b}b", r"a\e2\80\abb"].map(|data| output("compile", module(data)));
    assert!(raw == bytes);
}

#[test]
fn another_encoding_is_named() {
    let cases: [(&[u8], &str); 2] = [
        (b";;\n;; gr\xf6\xdfe\n", "in:2: this is not UTF-8 text"),
        (b"\xff\xfe\n\0;", "in:2: this is not UTF-16LE text"),
    ];
    for (bytes, cause) in cases {
        for command in ["opt in", "run in"] {
            let outcome = Folder::new().with("in", bytes).flyjib(command);
            outcome.assert_fails(1, &[cause, "save it as UTF-8"]);
        }
    }
    // With no byte-order mark, UTF-16 is taken for UTF-8 that is full of zeros.
    let unmarked = Folder::new().with("in", utf16(CLIF, u16::to_le_bytes));
    unmarked
        .flyjib("opt in")
        .assert_fails(1, &["in:1: the character U+0000"]);
    let pasted = CLIF.replace("return v0", "return\u{a0}v0");
    let outcome = Folder::new().pipe(&pasted, "opt -");
    outcome.assert_fails(1, &["<stdin>:9: the character U+00A0"]);
    let outcome = Folder::new().pipe(&CLIF.replace("; the", "// the"), "opt -");
    outcome.assert_fails(1, &["<stdin>:8: the character U+002F, '/'"]);
    let outcome = Folder::new().pipe(&format!("{CLIF}\x1b[0m"), "opt -");
    outcome.assert_fails(1, &["<stdin>:12: the character U+001B"]);
}

#[test]
fn a_file_of_another_kind_is_sent_to_its_command() {
    let folder = Folder::new()
        .with("f.clif", CLIF)
        .with("m.wat", HELLO)
        .with("m.wasm", b"\0asm\x01\0\0\0")
        .with("s.wast", "(module) (assert_return (invoke \"f\"))");
    for (args, advice) in [
        ("run f.clif", "f.clif: this is CLIF"),
        ("compile f.clif", "`flyjib opt`"),
        ("opt m.wat", "m.wat: this is WebAssembly"),
        ("opt m.wasm", "`flyjib compile"),
        ("run s.wast", "`flyjib-harness wast`"),
    ] {
        folder.flyjib(args).assert_fails(1, &[advice]);
    }
}

#[test]
fn older_syntax_is_told_what_to_write() {
    let in_body = [
        ("v1 = stack_load.i64 ss0", "`stack_addr`, and then `load"),
        ("stack_store v0, ss0", "`stack_addr`, and then `store"),
        ("v1 = iadd_imm v0, 1", "`iconst`, and then `iadd`"),
        ("v1 = icmp_imm eq v0, 1", "`iconst`, and then `icmp`"),
        ("v1 = global_value.i64 gv0", "`symbol_value`"),
        ("v1 = heap_addr.i64 heap0, v0, 0, 4", "check the bounds"),
        ("brz v0, block0(v0)", "`brif CONDITION, OTHERWISE"),
        ("v1 = load.i64 notrap heap v0", "alias region"),
        ("trap unreachable", "`user1`"),
    ];
    let in_preamble = [
        ("heap0 = static gv0, min 0", "leave it out"),
        ("jt0 = jump_table [block0]", "`br_table v0"),
        ("sig0 = (i64) -> b1", "is an `i8`"),
    ];
    for (place, at, cases) in [
        ("return v0", "<stdin>:9: `", &in_body[..]),
        ("ss0 = explicit_slot 8", "<stdin>:7: `", &in_preamble),
    ] {
        for (line, advice) in cases {
            let outcome = Folder::new().pipe(&CLIF.replace(place, line), "opt -");
            outcome.assert_fails(1, &[at, "an older Cranelift", advice]);
        }
    }
    let typo = CLIF.replace("return v0", "v1 = frob v0 ; was iadd_imm");
    let outcome = Folder::new().pipe(&typo, "opt -");
    outcome.assert_fails(1, &["'frob'"]);
}
