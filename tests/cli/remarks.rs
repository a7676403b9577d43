//! The names and places of remarks, as text and as JSON.

use crate::{Folder, GREETING, HELLO};
use serde_json::{Value, json};

const CALLING_LOOP: &str = "(param i32) (loop (br_if 0 (call 0 (local.get 0))))";
const IMPORT: &str = r#"(import "" "" (func (param i32) (result i32)))"#;

fn objects(lines: &str) -> Vec<Value> {
    let objects = lines.lines().map(serde_json::from_str);
    objects.collect::<Result<_, _>>().unwrap()
}

fn wasm_remarks(text: &str) -> Vec<Value> {
    let args = "compile - -o out --passes vectorize --remarks-format json";
    objects(&Folder::new().pipe(text, args).told())
}

/// The text of the line at which each remark of `pass` is placed.
fn clif_places(text: &str, passes: &str, pass: &str) -> Vec<String> {
    let args = format!("opt - --target x86_64 --passes {passes} --remarks-format json");
    let remarks = objects(&Folder::new().pipe(text, &args).told());
    let remarks = remarks.iter().filter(|remark| remark["pass"] == pass);
    let lines = remarks.map(|remark| remark["line"].as_u64().unwrap() as usize);
    let lines = lines.map(|line| text.lines().nth(line - 1).unwrap());
    lines.map(|line| line.trim().to_owned()).collect()
}

#[test]
fn functions_have_the_names_of_their_source() {
    let long = "x".repeat(120);
    let cases = [
        ("$_ZN4gain6kernel17hcd7524983a139147E", "gain::kernel"),
        ("$_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
        ("$core::fmt::write::h0123456789abcdef", "core::fmt::write"),
        ("$_ZN5image4blurEPhi", "image::blur(unsigned char*, int)"),
        (&format!("$_ZN1a120{long}E"), &format!("a::{long}")),
        ("$f", "f"),
        (r#"(@name "größe[0]")"#, "größe[0]"),
        (r#"$inner (export "outer")"#, "inner"),
        (r#"(export "exported")"#, "exported"),
        ("", "wasm[0]::function[10]"),
    ];
    let functions = cases.map(|(name, _)| format!("(func {name} {CALLING_LOOP})"));
    let remarks = wasm_remarks(&format!("(module {IMPORT} {})", functions.concat()));
    let names: Vec<_> = remarks.iter().map(|remark| &remark["function"]).collect();
    assert_eq!(names, cases.map(|(_, name)| name));
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let text = format!(r#"(module {IMPORT} (func (@name "a\1b[2J\0ab") {CALLING_LOOP}))"#);
    let args = "compile - -o out --passes vectorize --pass-remarks-missed";
    let told = Folder::new().pipe(&text, args).told();
    assert!(told.contains(r": a\u{1b}[2J\nb: vectorize"), "{told}");
}

#[test]
fn an_offset_lies_in_the_loop_of_the_right_module() {
    let module = |name| format!("(core module {IMPORT} (func ${name} {CALLING_LOOP}))");
    let (first, second) = (module("first"), module("second"));
    let text = format!("(component (component {first}) {second})");
    let binary = wat::parse_str(&text).unwrap();
    let is_loop = |&at: &usize| binary[at..].starts_with(b"\x03\x40\x20\x00\x10\x00");
    let loops = (0..binary.len()).filter(is_loop);
    let expected = (0..).zip(["first", "second"]).zip(loops);
    let expected = expected.map(|((module, function), start)| {
        json!({
            "kind": "missed", "pass": "vectorize", "file": "<stdin>", "line": null,
            "offset": start + 4, "function": function, "module": module, "index": 1,
            "block": "block2", "message": format!("the loop makes a call (the call at {:#x})", start + 4),
            "source_file": null, "source_line": null, "source_column": null, "inlined": null,
            "advice": "have the callee inlined, or move the call out of the loop",
            "share": null, "entered": null, "fast_copy_ran": null,
        })
    });
    assert_eq!(wasm_remarks(&text), expected.collect::<Vec<_>>());
}

#[test]
fn slots_and_instructions_have_their_own_lines() {
    let text = "; callee %clone: clone(0, 1, 8)
        function %f(i64, i64) {
            ss0 = explicit_slot 8
            ss1 = explicit_slot 8
            fn0 = %clone(i64, i64)
        block0(v0: i64, v1: i64):
            v2 = stack_addr.i64 ss1
            store v0, v2
            call fn0(v0, v1)
            return
        }";
    let slots = ["ss0 = explicit_slot 8", "ss1 = explicit_slot 8"];
    assert_eq!(clif_places(text, "sroa", "sroa"), slots);
    let clones = clif_places(text, "copy-prop", "copy-prop");
    assert_eq!(clones, ["call fn0(v0, v1)"]);
    let told = Folder::new().with("f.clif", text);
    let told = told.flyjib("opt f.clif --pass-remarks").told();
    let start = "remark: f.clif:3: %f: sroa: ss0 is never read\n";
    assert!(told.starts_with(start), "{told}");
}

#[test]
fn a_file_gets_the_remarks_of_every_input() {
    let folder = Folder::new().with("a.wat", HELLO).with("b.wat", HELLO);
    let args = "run --preload b=b.wat --remarks-output out --remarks-format json a.wat";
    assert_eq!(folder.flyjib(args).quietly(), GREETING);
    let remarks = objects(str::from_utf8(&folder.read("out")).unwrap());
    let applied = remarks.iter().filter(|remark| remark["kind"] == "applied");
    let files: Vec<_> = applied.map(|remark| &remark["file"]).collect();
    assert_eq!(files, ["a.wat", "b.wat"]);
}

#[test]
fn remarks_change_no_code() {
    let text = include_str!("../filetests/loop-nest/product.clif");
    let folder = Folder::new().with("f.clif", text).with("m.wat", HELLO);
    for command in ["opt f.clif", "opt f.clif --emit asm", "compile m.wat"] {
        folder.flyjib(&format!("{command} -o plain")).quietly();
        let args = format!("{command} -o watched --remarks-output remarks");
        folder.flyjib(&args).quietly();
        assert!(!folder.read("remarks").is_empty());
        assert_eq!(folder.read("plain"), folder.read("watched"));
    }
}

#[test]
fn the_loops_of_a_fast_copy_get_no_remarks() {
    let nest = include_str!("../filetests/loop-nest/product.clif");
    let args = "opt - --target x86_64 --pass-remarks --pass-remarks-missed";
    let told = Folder::new().pipe(nest, args).told();
    assert!(told.contains("loop-nest: ") && told.contains("vectorize: "));
    assert!(!told.contains("marked cold"), "{told}");
}
