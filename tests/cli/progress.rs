//! The progress bar, on a pseudo-terminal.

use crate::{Folder, GREETING, HELLO};
use flyjib_harness::terminal::{Screen, watch};
use std::process::Command;

fn command(folder: &Folder, args: &str, delay: &str) -> Command {
    let mut command = folder.command(args);
    command.env("TERM", "xterm");
    command.env("FLYJIB_PROGRESS_DELAY", delay);
    command
}

fn folder() -> Folder {
    let clif = "function %f() {\nblock0:\nreturn\n}";
    Folder::new().with("m.wat", HELLO).with("f.clif", clif)
}

#[test]
fn the_bar_comes_and_goes() {
    let folder = folder();
    for (args, bar) in [
        ("run --pass-remarks m.wat", "Compiling ["),
        ("run --stock m.wat", "Compiling "),
        ("opt f.clif", "Optimizing ["),
        ("explore m.wat", "Compiling ["),
    ] {
        let Screen { written, left } = watch(command(&folder, args, "0")).unwrap();
        assert!(written.starts_with(bar), "{written:?}");
        let plain = folder.flyjib(args);
        assert_eq!(left, plain.stderr + &plain.stdout);
    }
}

#[test]
fn the_bar_counts_functions_and_stays_out_of_the_log() {
    let folder = folder();
    let args = "compile m.wat -C parallel-compilation=n";
    let mut logged = command(&folder, args, "0");
    logged.env("FLYJIB_LOG", "wasmtime_internal_cranelift::compiler=debug");
    let Screen { written, left } = watch(logged).unwrap();
    // Each line of the log has the bar drawn again.
    for count in ["] 0/2 functions", "] 1/2 functions", "] 2/2 functions"] {
        assert!(written.contains(count), "{written:?}");
    }
    assert!(left.lines().count() > 2 && !left.contains("Compiling "));
}

#[test]
fn a_pipe_a_dumb_terminal_and_short_work_get_no_bar() {
    let folder = folder();
    let piped = command(&folder, "run m.wat", "0").output().unwrap();
    assert_eq!(piped.stderr, b"");
    let mut dumb = command(&folder, "run m.wat", "0");
    dumb.env("TERM", "dumb");
    let delayed = ["86400", "inf"].map(|delay| command(&folder, "run m.wat", delay));
    for command in delayed.into_iter().chain([dumb]) {
        assert_eq!(watch(command).unwrap().written, GREETING);
    }
}

#[test]
fn the_bar_changes_no_code() {
    let folder = folder();
    watch(command(&folder, "compile m.wat -o watched", "0")).unwrap();
    folder.flyjib("compile m.wat -o plain").quietly();
    assert_eq!(folder.read("watched"), folder.read("plain"));
}
