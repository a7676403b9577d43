//! The `flyjib` command, as a user meets it.

mod compile;
mod components;
mod diagnostics;
mod embedder;
mod explore;
mod gpu;
mod module;
mod opt;
#[cfg(unix)]
mod outputs;
mod profiles;
mod progress;
mod remarks;
mod run;
mod settings;
mod source;
mod text;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

const HELLO: &str = include_str!("../../examples/hello.wat");
const GREETING: &str = "HELLO FROM A LOOP THAT TAKES SIXTEEN BYTES AT A TIME, NOT JUST ONE\n";
const COMPONENT: &str = include_str!("../seam/programs/component.wat");

/// A fresh folder that commands run in.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flyjib"));
        command.args(args.split_whitespace()).current_dir(&self.0);
        command.env("RUST_BACKTRACE", "1");
        command.env_remove("FLYJIB_LOG").env_remove("WASMTIME_LOG");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn flyjib(&self, args: &str) -> Outcome {
        self.pipe("", args)
    }

    fn pipe(&self, stdin: &str, args: &str) -> Outcome {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(stdin.as_bytes()).unwrap();
        drop(pipe);
        child.wait_with_output().unwrap().into()
    }
}

#[derive(Debug)]
struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// The stdout of a run that succeeded and had nothing else to say.
    #[track_caller]
    fn quietly(self) -> String {
        assert_eq!((self.code, &*self.stderr), (Some(0), ""));
        self.stdout
    }

    /// The stderr of a run that succeeded.
    #[track_caller]
    fn told(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stderr
    }

    #[track_caller]
    fn assert_fails(&self, code: i32, fragments: &[&str]) {
        assert_eq!((self.code, &*self.stdout), (Some(code), ""), "{self:?}");
        assert!(self.stderr.starts_with("error: "), "{self:?}");
        for fragment in fragments {
            assert!(self.stderr.contains(fragment), "no `{fragment}`: {self:?}");
        }
        for sign_of_a_crash in ["panicked", "internal error", "ack backtrace", ".rs:"] {
            assert!(!self.stderr.contains(sign_of_a_crash), "{self:?}");
        }
    }
}
