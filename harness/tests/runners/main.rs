//! The runners themselves, through the command line: a wrong expectation must fail, and a bad file
//! must be explained.

mod checks;
mod execution;
mod people;
mod wast;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// A file in a folder of its own.
struct Input {
    folder: TempDir,
    name: &'static str,
}

struct Output {
    code: Option<i32>,
    /// Standard output, then standard error.
    text: String,
}

impl Input {
    fn clif(text: impl AsRef<[u8]>) -> Self {
        Self::new("t.clif", text)
    }

    fn new(name: &'static str, text: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), text).unwrap();
        Self { folder, name }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join(self.name)
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flyjib-harness"));
        command.args(args.split(' ')).arg(self.name);
        command
            .current_dir(&self.folder)
            .env_remove("CRANELIFT_TEST_BLESS");
        command
    }

    fn run(&self, args: &str) -> Output {
        Output::of(&mut self.command(args))
    }
}

impl Output {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    #[track_caller]
    fn has(self, part: &str) -> Self {
        assert!(self.text.contains(part), "no `{part}` in:\n{}", self.text);
        self
    }

    /// Checks the tally, and the exit code that goes with it.
    #[track_caller]
    fn counts(self, passed: u32, failed: u32, skipped: u32) -> Self {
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

#[test]
fn a_bad_command_line_is_explained() {
    let input = Input::clif("");
    for (args, cause) in [
        ("test missing.clif", "cannot read missing.clif"),
        ("test --passes unroll", "unknown pass `unroll`"),
        ("test --target vax", "invalid value 'vax'"),
        ("wast .", ". holds no .wast file"),
    ] {
        assert_eq!(input.run(args).has(cause).code, Some(1));
    }
}
