//! `opt --module`.

use crate::Folder;

const LENGTH: &str = "
function %length(i64) -> i64 {
    DECLARED
block0(v0: i64):
    v1 = load.i64 FLAGS v0+8
    MORE
    return v1
}

function %main(i64) -> i64 {
    ss0 = explicit_slot 16
    fn0 = %length(i64) -> i64
block0(v0: i64):
    v1 = stack_addr.i64 ss0
    store v0, v1+8
    v2 = call fn0(v1)
    return v2
}";

fn optimize(changes: &[(&str, &str)]) -> (String, String) {
    let blanks = ["DECLARED", "FLAGS", "MORE"].map(|word| (word, ""));
    let text = (changes.iter().chain(&blanks))
        .fold(LENGTH.to_owned(), |text, (old, new)| text.replace(old, new));
    let args = "opt - --module --target x86_64 --pass-remarks --pass-remarks-missed";
    let outcome = Folder::new().pipe(&text, args);
    let main = outcome
        .stdout
        .split("function %main")
        .nth(1)
        .unwrap_or_default()
        .to_owned();
    (main, outcome.told())
}

#[test]
fn a_callee_that_takes_a_slot_is_inlined_and_the_slot_goes() {
    let (main, told) = optimize(&[]);
    assert!(told.contains("inline: the callee is inlined"), "{told}");
    assert!(
        main.contains("return v0") && !main.contains("call ") && !main.contains("ss0"),
        "{main}"
    );
}

#[test]
fn a_callee_that_stays_still_tells_what_it_does_through_its_pointers() {
    let long = String::from_iter((10..400).map(|number| format!("v{number} = sdiv v1, v1\n")));
    for (change, reason) in [
        (("MORE", &*long), "the callee is too large"),
        (
            ("MORE", "v2 = get_stack_pointer.i64"),
            "the callee needs a frame of its own",
        ),
        (("FLAGS", "notrap readonly"), "`readonly` loads"),
    ] {
        let (main, told) = optimize(&[
            change,
            (
                "function %length",
                "set preserve_frame_pointers\nfunction %length",
            ),
            ("store v0, v1+8", "store v0, v1+8\nstore v0, v1"),
        ]);
        assert!(told.contains(reason), "{told}");
        assert_eq!(
            (
                main.matches("call ").count(),
                main.matches("store ").count()
            ),
            (1, 1),
            "{main}"
        );
    }
}

#[test]
fn a_callee_that_keeps_an_address_has_no_facts() {
    let keeps = [
        ("MORE", "store v0, v1"),
        ("FLAGS", "notrap readonly"),
        ("store v0, v1+8", "store v0, v1+8\nstore v0, v1"),
    ];
    let (main, _) = optimize(&keeps);
    assert_eq!(main.matches("store ").count(), 2, "{main}");
}

#[test]
fn a_large_buffer_stays_in_its_own_frame() {
    let (main, told) = optimize(&[
        ("DECLARED", "ss0 = explicit_slot 65536\nfn0 = %fill(i64)"),
        ("MORE", "v2 = stack_addr.i64 ss0\ncall fn0(v2)"),
    ]);
    assert!(told.contains("frame too large"), "{told}");
    assert!(!main.contains("65536"), "{main}");
}

#[test]
fn a_fact_without_a_size_does_not_take_that_of_a_caller_s_slot() {
    let (main, told) = optimize(&[
        (
            "function %length",
            "; callee %fill: initializes(0)\nfunction %length",
        ),
        ("DECLARED", "fn0 = %fill(i64)"),
        ("v1 = load", "call fn0(v0)\nv1 = load"),
    ]);
    assert!(told.contains("whose fact has no size"), "{told}");
    assert!(main.contains("store "), "{main}");
}

#[test]
fn cold_code_stays_cold_on_both_sides() {
    let text = LENGTH.replace("DECLARED", "").replace("FLAGS", "");
    let cold = "jump block1\nblock1 cold:\n";
    for (text, blocks) in [
        (text.replace("MORE", cold), 1),
        (
            text.replace("MORE", "")
                .replace("v2 = call", &format!("{cold}v2 = call")),
            3,
        ),
    ] {
        let args = "opt - --module --passes inline --target x86_64";
        let output = Folder::new().pipe(&text, args).quietly();
        let main = output.split("function %main").nth(1).unwrap();
        assert_eq!(main.matches(" cold:").count(), blocks, "{main}");
    }
}
