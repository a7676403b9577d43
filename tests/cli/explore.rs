//! `flyjib explore`: what its page holds. `tests/browser/` tests what the page does with that.

use crate::{COMPONENT, Folder, HELLO};
use base64::prelude::{BASE64_STANDARD, Engine};
use object::{Object, ObjectSymbol};
use serde_json::{Value, json};

const FRONTEND: &str = include_str!("../browser/frontend.clif");
const NEST: &[u8] = include_bytes!("../../benches/nests/wasm/lu.wasm");

struct Page(String);

impl Page {
    #[track_caller]
    fn of(folder: &Folder, args: &str) -> Self {
        Self(folder.flyjib(&format!("explore -o - {args}")).quietly())
    }

    fn unpack(&self, id: &str) -> Option<Value> {
        let (_, rest) = self.0.split_once(&format!("id=\"{id}\">"))?;
        let packed = BASE64_STANDARD.decode(rest.split('<').next()?).unwrap();
        let json = miniz_oxide::inflate::decompress_to_vec_zlib(&packed).unwrap();
        Some(serde_json::from_slice(&json).unwrap())
    }

    fn about(&self) -> Value {
        self.unpack("index").unwrap()["about"].take()
    }

    fn functions(&self) -> Vec<Value> {
        list(&self.unpack("index").unwrap()["functions"]).to_vec()
    }

    /// One field of each function.
    fn column(&self, field: &str) -> Value {
        let functions = self.functions().into_iter();
        functions.map(|function| function[field].clone()).collect()
    }

    /// Each stage's name and lines, rebuilt from the differences.
    fn stages(&self, id: &str) -> Vec<(String, Vec<String>)> {
        let code = self.unpack(&format!("code-{id}")).unwrap();
        let mut previous = Vec::new();
        let stages = list(&code["stages"]).iter().map(|stage| {
            let edits: Vec<(usize, usize, Vec<String>)> =
                serde_json::from_value(stage["edits"].clone()).unwrap();
            let (mut lines, mut rest) = (Vec::new(), &previous[..]);
            for (keep, drop, add) in edits {
                lines.extend(rest[..keep].iter().cloned().chain(add));
                rest = &rest[keep + drop..];
            }
            assert!(rest.is_empty());
            previous = lines.clone();
            (stage["name"].as_str().unwrap().to_owned(), lines)
        });
        stages.collect()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

fn without_aliases(clif: &str) -> String {
    let functions = cranelift_reader::parse_functions(clif).unwrap();
    String::from_iter(functions.into_iter().map(|mut func| {
        func.dfg.resolve_all_aliases();
        func.to_string()
    }))
}

/// The size of each Wasm function in an artifact.
fn sizes(artifact: &[u8]) -> Vec<u64> {
    let file = object::File::parse(artifact).unwrap();
    let symbols = file.symbols();
    let functions = symbols.filter(|symbol| symbol.name().unwrap().contains("::function["));
    functions.map(|symbol| symbol.size()).collect()
}

#[test]
fn the_code_is_that_of_compile() {
    let folder = Folder::new().with("a.wat", HELLO).with("nest.wasm", NEST);
    let cases = [
        ("nest.wasm", ""),
        ("a.wat -C inlining=y", ""),
        ("a.wat", ""),
        ("a.wat", "--passes vectorize"),
        ("a.wat", "--opt-bisect-limit 2"),
        ("a.wat --target aarch64-unknown-linux-gnu", ""),
        ("a.wat -W fuel=1", ""),
        ("a.wat -O memory-reservation=0 -O opt-level=0", ""),
        ("a.wat -W nan-canonicalization", "--stock"),
    ];
    for (input, passes) in cases {
        let functions = Page::of(&folder, &format!("{input} {passes}")).functions();
        for (side, passes) in [("stock", "--stock"), ("flyjib", passes)] {
            let args = format!("compile -o out {input} {passes}");
            folder.flyjib(&args).told();
            let shown = functions.iter().map(|f| f[side]["bytes"].as_u64().unwrap());
            assert_eq!(Vec::from_iter(shown), sizes(&folder.read("out")), "{args}");
        }
    }
}

#[test]
fn the_listings_are_those_of_opt() {
    let folder = Folder::new().with("a.clif", FRONTEND);
    for flags in ["", "--target aarch64", "--passes sroa"] {
        let page = Page::of(&folder, &format!("a.clif {flags}"));
        let target = flags.strip_suffix("--passes sroa").unwrap_or(flags);
        for (side, flags) in [("stock", &*format!("{target} --stock")), ("flyjib", flags)] {
            let listings = ["%slots", "%references", "%tangle"].iter().zip(0..);
            let listings = listings.map(|(name, index)| {
                let code = page.unpack(&format!("code-0.{index}")).unwrap();
                format!(
                    "; function {name}\n{}",
                    code[side]["text"].as_str().unwrap()
                )
            });
            let expected = folder.flyjib(&format!("opt a.clif --emit asm {flags}"));
            assert_eq!(Vec::from_iter(listings).join("\n"), expected.quietly());
        }
    }
}

#[test]
fn each_stage_is_what_its_pass_left() {
    let folder = Folder::new().with("nest.wasm", NEST);
    let stages = Page::of(&folder, "nest.wasm --function kernel").stages("0.0");
    let names: Vec<_> = stages.iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(names[..3], ["input", "loop-nest", "vectorize"]);
    assert_eq!(names[names.len() - 2..], ["cranelift", "local-dataflow"]);

    for (pass, lines) in &stages {
        if pass != "input" && pass != "cranelift" {
            let args = format!("compile nest.wasm --print-after {pass}");
            let dumps = folder.flyjib(&args).told();
            let (_, dump) = dumps.split_once('\n').unwrap();
            // After Cranelift's optimizer, the function is followed by its fast copies.
            let parts = lines.iter().filter(|line| *line == "}").count();
            assert_eq!(parts > 1, pass == "local-dataflow", "{pass}");
            let dump = String::from_iter(dump.split_inclusive("\n}").take(parts));
            assert!(
                words(&lines.join("\n")) == words(&without_aliases(&dump)),
                "{pass}"
            );
        }
    }
}

#[test]
fn aliases_are_resolved_but_names_that_look_like_them_are_not() {
    let text = "function %v2(i32) -> i32 {
        block0(v0: i32):
            v1 -> v0
            v2 -> v1
            v20 = iadd v2, v1
            return v20
        }";
    let stages = Page::of(&Folder::new().with("a.clif", text), "a.clif").stages("0.0");
    assert!(stages[0].1[0].starts_with("function %v2(i32) -> i32"));
    let body = ["block0(v0: i32):", "v20 = iadd v0, v0", "return v20", "}"];
    assert_eq!(stages[0].1[1..], body);
}

#[test]
fn remarks_and_refusals_have_their_places() {
    let folder = Folder::new().with("a.wat", HELLO).with("a.clif", FRONTEND);
    let page = Page::of(&folder, "a.wat --passes vectorize");
    assert_eq!(page.column("name"), json!(["to_upper", "_start"]));
    assert_eq!(page.column("status"), json!(["changed", "declined"]));
    let reason = "it holds nothing that the enabled passes work on";
    assert_eq!(page.column("reason"), json!([null, reason]));
    let note = &page.functions()[0]["steps"][0]["notes"][0];
    assert_eq!(note["applied"], true);
    assert_eq!(note["offset"], 0x72);

    let page = Page::of(&folder, "a.clif --passes sroa");
    let function = &page.functions()[0];
    let notes = list(&function["steps"][0]["notes"]).iter();
    let notes: Value = notes.map(|n| json!([n["applied"], n["line"]])).collect();
    assert_eq!(notes, json!([[true, 10], [false, 11]]));
}

#[test]
fn a_components_modules_and_adapter_are_kept_apart() {
    let page = Page::of(&Folder::new().with("c.wat", COMPONENT), "c.wat");
    assert_eq!(page.about()["kind"], "component");
    assert_eq!(page.column("module"), json!([0, 1, 2]));
    assert_eq!(list(&page.column("name"))[..2], ["double", "quadruple"]);
}

#[test]
fn the_kind_of_a_file_is_found_without_an_extension() {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for (text, kind) in [(HELLO, "module"), (FRONTEND, "clif")] {
        let page = Page(Folder::new().pipe(&saved(text), "explore - -o -").quietly());
        assert_eq!(page.about()["kind"], kind);
    }
    let empty = Page(Folder::new().pipe("(module)", "explore - -o -").quietly());
    assert_eq!(empty.about()["total"], 0);
}

#[test]
fn no_name_reaches_the_markup() {
    let name = "</script><img src=x onerror=boom()>{nonce}/*{script}*/";
    let text = format!(r#"(module (func (@name "{name}")))"#);
    let page = Page::of(&Folder::new().with("<boom>.wat", text), "<boom>.wat");
    assert_eq!(page.column("name"), json!([name]));
    assert_eq!(page.about()["file"], "<boom>.wat");
    assert!(!page.0.contains("boom()") && !page.0.contains("<boom>"));
}

#[test]
fn what_is_left_out_is_told() {
    let text = HELLO.replace("  (func $to_upper", "(func $first) (func $to_upper");
    let folder = Folder::new().with("a.wat", text);
    let chosen = Page::of(&folder, "a.wat --function upper --function 3");
    assert_eq!(chosen.column("name"), json!(["to_upper", "_start"]));
    assert_eq!(chosen.about()["total"], 3);

    // With room for the changed function alone, the one before it must not take any.
    let (_, rest) = chosen.0.split_once("id=\"code-0.2\">").unwrap();
    let room = (rest.find('<').unwrap() + 10) as f64 / 1e6;
    let outcome = folder.flyjib(&format!("explore a.wat -o - --size-limit {room}"));
    let page = Page(outcome.stdout.clone());
    assert!(
        outcome
            .told()
            .contains("lacks the code of 2 of its functions")
    );
    assert_eq!(page.about()["left_out"], 2);
    let has_code = [1, 2, 3].map(|index| page.unpack(&format!("code-0.{index}")).is_some());
    assert_eq!(has_code, [false, true, false]);
    assert_eq!(page.functions(), Page::of(&folder, "a.wat").functions());
}

#[test]
fn a_function_that_cranelift_cannot_compile_keeps_its_stages() {
    let text = "function %wide(i128) {\nblock0(v0: i128):\nreturn\n}";
    let outcome = Folder::new().pipe(text, "explore - -o - --target x86_64");
    let page = Page(outcome.stdout.clone());
    assert!(
        outcome
            .told()
            .contains(":1: %wide: Cranelift cannot compile it")
    );
    assert_eq!(page.stages("0.0")[0].0, "input");
    let error = &page.unpack("code-0.0").unwrap()["stock"]["error"];
    assert!(error.as_str().unwrap().contains("i128"));
}

#[test]
fn the_page_is_the_same_on_every_run() {
    let folder = Folder::new().with("nest.wasm", NEST);
    folder.flyjib("explore nest.wasm").quietly();
    assert!(Page::of(&folder, "nest.wasm").0.as_bytes() == folder.read("nest.html"));
}

#[test]
fn bad_input_gets_the_error_of_compile_or_opt_and_leaves_no_file() {
    let ill_typed = wat::parse_str("(module (func (result i32) i64.const 1))").unwrap();
    let cases: [(&[u8], _); 8] = [
        (b"", "compile"),
        (b"\0as", "compile"),
        (&NEST[..NEST.len() / 2], "compile"),
        (&ill_typed, "compile"),
        (b"(module\n  (func i32.nope))", "compile"),
        (b"\x7fELF", "compile"),
        (b"function %f() {\nblock0:\n  nope\n}", "opt"),
        (b"function %f() -> i32 {\nblock0:\n  return\n}", "opt"),
    ];
    for (contents, peer) in cases {
        let folder = Folder::new().with("bad", contents).with("old", "kept");
        let expected = folder.flyjib(&format!("{peer} bad")).stderr;
        for args in ["explore bad", "explore bad -o old"] {
            folder.flyjib(args).assert_fails(1, &["bad", &expected]);
        }
        assert_eq!(folder.names(), ["bad", "old"]);
        assert_eq!(folder.read("old"), b"kept");
    }
}

#[test]
fn bad_settings_are_named_and_leave_no_file() {
    let folder = Folder::new().with("a.wat", HELLO).with("a.clif", FRONTEND);
    for (args, fragment) in [
        ("a.wat -o no/folder", "cannot write"),
        ("a.wat --function nope", "no function matches `nope`"),
        ("a.wat --passes nope", "nope"),
        ("a.clif -W fuel=1", "do not apply to CLIF"),
        ("a.clif --target simd-gpu", "no GPU code"),
        ("-", "name the output file"),
    ] {
        let outcome = folder.flyjib(&format!("explore {args}"));
        outcome.assert_fails(1, &[fragment]);
    }
    assert_eq!(folder.names(), ["a.clif", "a.wat"]);
    assert_eq!(folder.read("a.wat"), HELLO.as_bytes());
}
