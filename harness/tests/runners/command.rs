//! Runs `flyjib-harness` on a file, and checks what it prints.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

pub const TARGETS: &str = "target x86_64\ntarget aarch64";

pub const DIVIDE: &str = "function %div(i32, i32) -> i32 {
block0(v0: i32, v1: i32):
    v2 = udiv v0, v1
    return v2
}";

/// A file in a folder of its own.
pub struct Input {
    pub folder: TempDir,
    name: &'static str,
}

pub struct Output {
    pub code: Option<i32>,
    /// Standard output, then standard error.
    pub text: String,
}

impl Input {
    pub fn clif(text: impl AsRef<[u8]>) -> Self {
        Self::new("t.clif", text)
    }

    pub fn new(name: &'static str, text: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), text).unwrap();
        Self { folder, name }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(self.name)
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flyjib-harness"));
        command.args(args.split(' ')).arg(self.name);
        command
            .current_dir(&self.folder)
            .env_remove("CRANELIFT_TEST_BLESS");
        command
    }

    pub fn run(&self, args: &str) -> Output {
        Output::of(&mut self.command(args))
    }
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    #[track_caller]
    pub fn has(self, part: &str) -> Self {
        assert!(self.text.contains(part), "no `{part}` in:\n{}", self.text);
        self
    }

    /// Checks the tally, and the exit code that goes with it.
    #[track_caller]
    pub fn counts(self, passed: u32, failed: u32, skipped: u32) -> Self {
        let tally = format!("{passed} passed, {failed} failed, {skipped} skipped");
        assert!(
            self.text.lines().any(|l| l == tally),
            "not {tally}:\n{}",
            self.text
        );
        assert_eq!(self.code, Some(i32::from(failed > 0)), "{}", self.text);
        assert!(!self.text.contains("RUST_BACKTRACE"), "{}", self.text);
        self
    }
}
