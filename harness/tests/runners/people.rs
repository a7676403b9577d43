//! The harness at a person's desk: their editor's files, and their terminal.

use crate::Input;
use flyjib_harness::terminal::watch;

const CLIF: &str = "test interpret
function %f() -> i8 {
block0:
    v0 = iconst.i8 1
    return v0
}
; run: %f() == 1
; run: %f() == 2
";
const SCRIPT: &str = "(module (func (export \"f\") (result i32) (i32.const 1)))
(assert_return (invoke \"f\") (i32.const 1))
(assert_return (invoke \"f\") (i32.const 2))
";
const CASE: &str = ";; language: wasm
;; settings:
;; input: 0(1)
(module (func (export \"run\") (param i32) (result i32) (local.get 0)))
";

#[test]
fn files_from_any_editor_read_like_clean_ones() {
    for (command, text) in [("test", CLIF), ("wast", SCRIPT), ("fuzz", CASE)] {
        let clean = Input::new("t", text).run(command).has("1 passed").text;
        let saved = format!("\u{feff}{text};; \u{202b}שלום\u{202c}").replace('\n', "\r\n");
        let wide = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let tabbed = text.replace(' ', "\t");
        for variant in [saved.into_bytes(), wide, tabbed.into_bytes()] {
            assert_eq!(Input::new("t", variant).run(command).text, clean);
        }
    }
}

#[test]
fn older_syntax_is_named() {
    let older = CLIF.replace("return v0", "v1 = iadd_imm v0, 1");
    let output = Input::clif(older).run("test");
    output.has("t.clif:5").has("`iadd_imm` is CLIF of an older");
}

#[test]
fn each_bar_comes_and_goes() {
    for (args, text, bar) in [
        ("test", CLIF, "Testing ["),
        ("fuzz", CASE, "Replaying ["),
        ("fuzz --cases 2 -j 1 --out", "", "Fuzzing ["),
        ("reduce", CASE, "Reducing "),
        ("bench --check", "(module)", "Running ["),
    ] {
        let input = Input::new("t.wat", text);
        let mut command = input.command(args);
        command.env("TERM", "xterm");
        command.env("FLYJIB_PROGRESS_DELAY", "0");
        let screen = watch(command).unwrap();
        assert!(screen.written.starts_with(bar), "{screen:?}");

        let plain = input.command(args).output().unwrap();
        let plain = String::from_utf8([plain.stderr, plain.stdout].concat()).unwrap();
        assert_eq!(screen.left, plain);
    }
}
