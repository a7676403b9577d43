//! No output replaces an input or another output, whatever the files are called.

use crate::{Folder, HELLO, Outcome};
use std::fs::{self, File};
use std::os::unix::fs::symlink;

const CLIF: &str = "function %f() {\nblock0:\nreturn\n}\n";

fn folder() -> Folder {
    let folder = Folder::new()
        .with("m.wat", HELLO)
        .with("lib.wat", "(module)")
        .with("f.clif", CLIF)
        .with("flags.toml", "[wasm]\n")
        .with("cache.toml", "[cache]\n");
    fs::create_dir(folder.path("sub")).unwrap();
    symlink("..", folder.path("sub/up")).unwrap();
    folder
}

#[test]
fn no_output_replaces_an_input() {
    for (args, input) in [
        ("compile m.wat -o {}", "m.wat"),
        ("compile m.wat --remarks-output {}", "m.wat"),
        ("compile m.wat --config flags.toml -o {}", "flags.toml"),
        (
            "compile m.wat -C cache-config=cache.toml -o {}",
            "cache.toml",
        ),
        ("run --remarks-output {} m.wat", "m.wat"),
        (
            "run --preload l=lib.wat --remarks-output {} m.wat",
            "lib.wat",
        ),
        ("opt f.clif -o {}", "f.clif"),
        ("opt f.clif --remarks-output {}", "f.clif"),
        ("explore m.wat -o {}", "m.wat"),
        ("explore m.wat --config flags.toml -o {}", "flags.toml"),
        ("explore f.clif -o {}", "f.clif"),
    ] {
        let folder = folder();
        symlink(input, folder.path("soft")).unwrap();
        fs::hard_link(folder.path(input), folder.path("hard")).unwrap();
        let (names, contents) = (folder.names(), folder.read(input));
        for spelling in [input, &format!("sub/up/./{input}"), "soft", "hard"] {
            let outcome = folder.flyjib(&args.replace("{}", spelling));
            outcome.assert_fails(1, &[spelling, &format!("replace the input {input}")]);
            assert_eq!(folder.read(input), contents);
            assert_eq!(folder.names(), names);
        }
    }
}

#[test]
fn no_output_replaces_another_that_is_yet_to_be_written() {
    let folder = folder();
    symlink("../m.cwasm", folder.path("sub/dangling")).unwrap();
    let names = folder.names();
    for command in ["compile m.wat", "opt f.clif -o m.cwasm"] {
        for spelling in ["m.cwasm", "sub/up/m.cwasm", "sub/dangling"] {
            let outcome = folder.flyjib(&format!("{command} --remarks-output {spelling}"));
            outcome.assert_fails(1, &["replace the output m.cwasm"]);
            assert_eq!(folder.names(), names);
        }
    }
}

#[test]
fn no_output_replaces_the_file_behind_stdin_or_stdout() {
    let folder = folder().with("log", "");
    for args in ["opt - -o f.clif", "run --remarks-output f.clif m.wat"] {
        let stdin = File::open(folder.path("f.clif")).unwrap();
        Outcome::of(folder.command(args).stdin(stdin)).assert_fails(1, &["replace the input"]);
        assert_eq!(folder.read("f.clif"), CLIF.as_bytes());
    }
    for args in [
        "opt f.clif --remarks-output log",
        "run --remarks-output log m.wat",
    ] {
        let stdout = File::create(folder.path("log")).unwrap();
        Outcome::of(folder.command(args).stdout(stdout)).assert_fails(1, &["replace the output"]);
    }
}

#[test]
fn outputs_may_share_a_device_or_a_stream() {
    let folder = folder();
    let discarded = "compile m.wat -o /dev/null --remarks-output /dev/null";
    assert_eq!(folder.flyjib(discarded).quietly(), "");
    let stdout = File::create(folder.path("log")).unwrap();
    Outcome::of(
        folder
            .command("opt f.clif --remarks-output -")
            .stdout(stdout),
    )
    .quietly();
    assert!(folder.read("log").ends_with(b"return\n}\n"));
}

#[test]
fn a_link_to_a_new_file_is_written_through() {
    let folder = folder();
    symlink("../new", folder.path("sub/link")).unwrap();
    let printed = folder.flyjib("opt f.clif").quietly();
    folder.flyjib("opt f.clif -o sub/link").quietly();
    assert!(folder.path("sub/link").is_symlink());
    assert_eq!(folder.read("new"), printed.as_bytes());
}
