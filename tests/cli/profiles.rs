//! `--profile-generate` and `--profile-use`.

use crate::{COMPONENT, Folder, GREETING, HELLO};

fn recorded() -> Folder {
    let folder = Folder::new().with("hello.wat", HELLO);
    assert_eq!(
        folder
            .flyjib("run --profile-generate p hello.wat")
            .quietly(),
        GREETING
    );
    folder
}

#[test]
fn a_profile_serves_run_and_compile() {
    let folder = recorded();
    assert_eq!(
        folder.flyjib("run --profile-use p hello.wat").quietly(),
        GREETING
    );
    folder.flyjib("compile --profile-use p hello.wat").quietly();
    assert_eq!(
        folder
            .flyjib("run --allow-precompiled hello.cwasm")
            .quietly(),
        GREETING
    );
}

#[test]
fn a_guest_that_traps_leaves_its_profile() {
    let wat = r#"(module (func (loop (br 0))) (func (export "_start") (loop unreachable)))"#;
    let folder = Folder::new().with("m.wat", wat);
    folder
        .flyjib("run --profile-generate p m.wat")
        .assert_fails(134, &["unreachable"]);
    let told = folder
        .flyjib("compile --profile-use p --stats m.wat")
        .told();
    assert!(
        told.contains(" 1  flyjib: functions that are cold\n"),
        "{told}"
    );
}

#[test]
fn a_run_that_never_starts_keeps_the_old_profile() {
    let folder = recorded().with("c.wat", COMPONENT);
    let old = folder.read("p");
    folder
        .flyjib("run --profile-generate p c.wat")
        .assert_fails(1, &["p: nothing ran"]);
    assert!(folder.read("p") == old);
}

#[test]
fn a_wrong_profile_is_named_with_its_fault() {
    let folder = recorded().with("other.wat", HELLO.replace("hello", "jello"));
    let whole = folder.read("p");
    let folder = folder
        .with("cut", &whole[..whole.len() / 2])
        .with("empty", "");
    for (args, message) in [
        (
            "p other.wat",
            "p: the profile is of another module, or of another build",
        ),
        ("cut hello.wat", "cut: the profile is cut short"),
        ("empty hello.wat", "empty: the profile is cut short"),
        ("other.wat hello.wat", "other.wat: this is not a profile"),
        ("missing hello.wat", "missing: cannot read"),
    ] {
        for command in ["run", "compile"] {
            folder
                .flyjib(&format!("{command} --profile-use {args}"))
                .assert_fails(1, &[message]);
        }
    }
}

#[test]
fn a_profile_replaces_no_input_and_no_output_replaces_one() {
    let folder = recorded();
    folder
        .flyjib("run --profile-generate hello.wat hello.wat")
        .assert_fails(1, &["would replace the input"]);
    folder
        .flyjib("compile --profile-use p hello.wat -o p")
        .assert_fails(1, &["would replace the input"]);
    folder
        .flyjib("run --profile-generate no/p hello.wat")
        .assert_fails(1, &["no/p: cannot write"]);
}

#[test]
fn the_guest_profiler_samples_until_the_timeout() {
    let wat = r#"(module (func $spin (export "_start") (loop (br 0))))"#;
    let folder = Folder::new().with("m.wat", wat);
    let outcome = folder.flyjib("run --profile guest,samples.json,1ms -W timeout=500ms m.wat");
    outcome.assert_fails(134, &["timed out"]);
    let samples: serde_json::Value = serde_json::from_slice(&folder.read("samples.json")).unwrap();
    assert!(samples["threads"][0]["samples"]["length"].as_u64() > Some(0));
    assert!(samples.to_string().contains("spin"));
    (folder.flyjib("run --profile guest,m.wat m.wat")).assert_fails(1, &["m.wat"]);
    (folder.flyjib("run --profile fast m.wat")).assert_fails(2, &["`jitdump`"]);
}

#[cfg(target_os = "linux")]
#[test]
fn jitdump_writes_its_file() {
    let folder = Folder::new().with("hello.wat", HELLO);
    assert_eq!(
        folder.flyjib("run --profile jitdump hello.wat").quietly(),
        GREETING
    );
    assert!(
        folder.names()[1].starts_with("jit-"),
        "{:?}",
        folder.names()
    );
}

#[test]
fn an_artifact_says_how_it_was_made() {
    let folder = recorded();
    let info = |flags: &str| {
        folder
            .flyjib(&format!("compile {flags} hello.wat"))
            .quietly();
        assert_eq!(
            folder
                .flyjib("run --stock --allow-precompiled hello.cwasm")
                .quietly(),
            GREETING
        );
        folder.flyjib("info hello.cwasm").quietly()
    };
    let version = env!("CARGO_PKG_VERSION");
    let expected = format!("made by: Flyjib {version}\npasses: sroa, vectorize\nprofile: yes\n");
    assert_eq!(info("--passes vectorize,sroa --profile-use p"), expected);
    assert_eq!(info("--stock"), "made by: stock Wasmtime, or an embedder\n");
    (folder.flyjib("info hello.wat")).assert_fails(1, &["no artifact"]);
}
