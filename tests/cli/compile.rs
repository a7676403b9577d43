//! `flyjib compile`, and the bad input that it shares with `run`.

use crate::{COMPONENT, Folder, GREETING, HELLO};

#[test]
fn the_artifact_runs_without_the_plug_in() {
    let folder = Folder::new().with("a.wat", HELLO).with("c.wat", COMPONENT);
    folder.flyjib("compile a.wat").quietly();
    folder.flyjib("compile c.wat -o out").quietly();
    let run = |args| folder.flyjib(&format!("run --stock --allow-precompiled {args}"));
    assert_eq!(run("a.cwasm").quietly(), GREETING);
    assert_eq!(run("--invoke double(2) out").quietly(), "4\n");
    run("-W fuel=9 a.cwasm").assert_fails(1, &["a.cwasm", "fuel"]);
    let untrusted = folder.flyjib("run a.cwasm");
    untrusted.assert_fails(1, &["a.cwasm", "--allow-precompiled"]);
}

#[test]
fn an_artifact_is_known_for_one_even_if_it_is_cut_short() {
    let folder = Folder::new().with("a.wat", HELLO);
    for compile in ["compile a.wat", "compile --stock a.wat"] {
        folder.flyjib(compile).quietly();
        let artifact = folder.read("a.cwasm");
        // A cut in the stamp loses no code.
        let stamp = b"\0made by: Flyjib";
        let end = (artifact.windows(stamp.len()))
            .position(|bytes| bytes == stamp)
            .unwrap_or(artifact.len());
        for length in [8, 64, end / 2, end - 1] {
            let folder = Folder::new().with("cut", &artifact[..length]);
            let outcome = folder.flyjib("run --allow-precompiled cut");
            outcome.assert_fails(1, &["cut: this precompiled file is cut short"]);
        }
        for command in ["compile", "opt", "explore"] {
            let outcome = folder.flyjib(&format!("{command} a.cwasm -o out"));
            outcome.assert_fails(1, &["a.cwasm: this is precompiled"]);
        }
    }
}

#[test]
fn with_no_passes_the_artifact_is_stocks() {
    let folder = Folder::new().with("a.wat", HELLO);
    let compile = |args: String| {
        folder.flyjib(&format!("compile a.wat {args}")).quietly();
        folder.read("a.cwasm")
    };
    let stocks = ["", "-W fuel=1", "--target aarch64-unknown-linux-gnu"].map(|settings| {
        let stock = compile(format!("{settings} --stock"));
        assert!(compile(format!("{settings} --passes none")) == stock);
        stock
    });
    assert!(stocks[0] != stocks[1] && stocks[0] != stocks[2]);
}

#[test]
fn bad_input_names_its_file_position_and_cause() {
    let binary = wat::parse_str(HELLO).unwrap();
    let ill_typed = wat::parse_str("(module (func (result i32) i64.const 1))").unwrap();
    let cases: [(&[u8], &[&str]); 10] = [
        (b"", &["empty"]),
        (b"\0as", &["cut short", "offset"]),
        (&binary[..binary.len() / 2], &["unexpected end", "offset"]),
        (&ill_typed, &["type mismatch", "offset"]),
        (b"(module\n  (func i32.nope))", &["bad:2:9", "unknown"]),
        (b"(module\n\xff)", &["bad:2", "UTF-8"]),
        (b"\x1f\x8b\x08\0\0\0\0\0", &["compressed with gzip"]),
        (b"\x28\xb5\x2f\xfd\x24\x08", &["compressed with zstd"]),
        (b"\x7fELF", &["not WebAssembly"]),
        (b"\0asm\x0d\0\x01\0\x01\x05", &["10..15"]),
    ];
    for (contents, fragments) in cases {
        let folder = Folder::new().with("bad", contents).with("old", "kept");
        for args in ["run bad", "compile bad", "compile bad -o old"] {
            folder
                .flyjib(args)
                .assert_fails(1, &[fragments, &["bad"]].concat());
        }
        assert_eq!(folder.names(), ["bad", "old"]);
        assert_eq!(folder.read("old"), b"kept");
    }
}

#[test]
fn bad_settings_are_named_and_leave_no_file() {
    let folder = Folder::new().with("a.wat", HELLO);
    for (args, cause) in [
        ("--passes vectorise", "unknown pass `vectorise`"),
        ("--skip-pass nope", "unknown pass `nope`"),
        ("--print-after nope", "unknown pass `nope`"),
        ("-C compiler=winch", "Winch"),
        ("-C cranelift-nope", "nope"),
        ("--target nope", "nope"),
        ("--target aarch64_be-unknown-linux-gnu", "little-endian"),
        ("-o nowhere/a.cwasm", "nowhere/a.cwasm"),
        ("-o nowhere/", "nowhere/: cannot write"),
    ] {
        let outcome = folder.flyjib(&format!("compile a.wat {args}"));
        outcome.assert_fails(1, &[cause]);
        assert_eq!(folder.names(), ["a.wat"]);
    }
    let missing = folder.flyjib("compile missing.wasm");
    missing.assert_fails(1, &["missing.wasm"]);
}

#[cfg(unix)]
#[test]
fn the_output_is_written_as_any_file_would_be() {
    let folder = Folder::new().with("a.wat", HELLO).with("real", "old");
    std::os::unix::fs::symlink("real", folder.path("link")).unwrap();
    folder.flyjib("compile a.wat -o link").quietly();
    folder.flyjib("compile a.wat").quietly();
    assert!(folder.path("link").is_symlink());
    assert!(folder.read("real") == folder.read("a.cwasm"));
    let permissions = |name| folder.path(name).metadata().unwrap().permissions();
    assert_eq!(permissions("a.cwasm"), permissions("a.wat"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::new().with("a.wat", HELLO);
    for args in ["compile a.wat -o - --stats", "--print-passes"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = folder.command(args);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert!(command.status().unwrap().success(), "{args}");
    }
}
