//! Remarks in terms of the source, and of what a profile saw.

use crate::Folder;
use serde_json::Value;

const C: (&str, &[u8]) = (
    include_str!("programs/loops.c"),
    include_bytes!("programs/loops.c.wasm"),
);
const RUST: (&str, &[u8]) = (
    include_str!("programs/loops.rs"),
    include_bytes!("programs/loops.rs.wasm"),
);

/// The number of the first line of `source` with this comment.
fn line(source: &str, comment: &str) -> usize {
    let is_it = |text: &str| {
        text.split_once("// ")
            .is_some_and(|(_, own)| own.split(' ').next() == Some(comment))
    };
    1 + source.lines().position(is_it).unwrap()
}

fn remarks(wasm: &[u8], flags: &str) -> Vec<String> {
    let told = Folder::new()
        .with("m.wasm", wasm)
        .flyjib(&format!("compile m.wasm {flags}"))
        .told();
    told.lines().map(str::to_owned).collect()
}

#[test]
fn each_loop_of_c_has_one_verdict_at_its_line() {
    let at = |comment| format!("loops.c:{}:", line(C.0, comment));
    let told = remarks(C.1, "--pass-remarks --pass-remarks-missed");
    for (place, words) in [
        (
            "scale",
            "5: remark: scale, inlined in step: vectorize: vectorized with 4 lanes".to_owned(),
        ),
        (
            "energy",
            format!(
                "may be reordered (the value at {}13). Try: if it is a sum",
                at("sum")
            ),
        ),
        (
            "calling",
            format!(
                "5: missed: step: vectorize: the loop makes a call (the call at {}16)",
                at("call")
            ),
        ),
    ] {
        let own = Vec::from_iter(told.iter().filter(|line| line.starts_with(&at(place))));
        assert!(
            own.len() == 1 && own[0].contains(&words),
            "{place}: {told:#?}"
        );
    }
    let missed = remarks(C.1, "--pass-remarks-missed");
    assert!(
        !missed.iter().any(|line| line.starts_with(&at("scale"))),
        "{missed:#?}"
    );
}

#[test]
fn a_loop_in_rust_s_library_is_placed_where_it_is_called() {
    let told = remarks(RUST.1, "--remarks-format json");
    let objects = Vec::from_iter(told.iter().map(|line| line.parse::<Value>().unwrap()));
    for (function, comment, inlined) in [
        ("mix", "add", Some("loops::add")),
        ("energy", "energy", None),
    ] {
        let own = objects
            .iter()
            .find(|own| own["function"] == function)
            .unwrap();
        assert_eq!(own["source_file"], "loops.rs");
        assert_eq!(own["source_line"], line(RUST.0, comment) + 1);
        assert_eq!(own["inlined"].as_str(), inlined);
    }
}

#[test]
fn broken_dwarf_costs_only_the_lines() {
    let flags = "--pass-remarks";
    let sections =
        C.1.windows(7)
            .enumerate()
            .filter(|(_, name)| name == b".debug_");
    for (start, _) in sections {
        for (skip, byte) in [(14, 0xff), (20, 0), (31, 0x81)] {
            let mut broken = C.1.to_vec();
            broken[start + skip..][..6].fill(byte);
            let told = remarks(&broken, flags);
            assert!(
                told.len() == 1 && told[0].contains("step: vectorize: vectorized"),
                "{told:?}"
            );
        }
    }
}

#[test]
fn a_profile_puts_the_hottest_loop_first_and_says_how_each_test_came_out() {
    let folder = Folder::new().with("m.wasm", C.1);
    let told = |flags: &str, size| {
        folder
            .flyjib(&format!(
                "run {flags} --profile-generate p --invoke run m.wasm {size}"
            ))
            .quietly();
        folder
            .flyjib("compile --profile-use p --pass-remarks --pass-remarks-missed m.wasm")
            .told()
    };
    for flags in [
        "",
        "-W epoch-interruption",
        "-W fuel=99999999999 -O memory-reservation=0",
    ] {
        let told = told(flags, 4096);
        let hottest = format!("loops.c:{}:5: missed: [", line(C.0, "energy"));
        assert!(told.starts_with(&hottest), "{told}");
        assert_eq!(told.matches(&hottest).count(), 1, "{told}");
        assert!(
            told.contains("the fast copy runs 40 of 50 times, and otherwise its arrays overlap\n"),
            "{flags}: {told}"
        );
    }
}
