//! A `test` line.

use anyhow::{Result, bail};
use cranelift_reader::{TestCommand, TestOption};
use flyjib::Options;
use flyjib::cli::PassFlags;

/// Cranelift's tests of its own analyses and printers.
const FOREIGN: &[&str] = &[
    "alias-analysis",
    "cat",
    "domtree",
    "inline",
    "legalizer",
    "print-cfg",
    "safepoint",
    "unwind",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Run,
    Interpret,
    Compile,
    Optimize,
    Verifier,
    Foreign,
}

#[derive(Debug)]
pub(super) struct Command {
    pub name: String,
    pub kind: Kind,
    /// `passes=a,b`: these passes, in place of the standard ones.
    pub passes: Option<Vec<String>>,
    pub precise_output: bool,
    pub remarks: bool,
    /// Whether the kernels of the named passes are checked, in place of the function.
    pub kernels: bool,
    pub expect_fail: bool,
}

impl Command {
    /// Reads what follows the word `test`.
    pub fn parse(text: &str) -> Result<Self> {
        let line = TestCommand::new(text);
        let name = line.command;
        let kind = match name {
            "run" => Kind::Run,
            "interpret" => Kind::Interpret,
            "compile" => Kind::Compile,
            "optimize" => Kind::Optimize,
            "verifier" => Kind::Verifier,
            _ if FOREIGN.contains(&name) => Kind::Foreign,
            _ => bail!(
                "unknown test `{name}`: expected run, interpret, compile, optimize or verifier"
            ),
        };
        let mut command = Self {
            name: name.to_owned(),
            kind,
            passes: None,
            precise_output: false,
            remarks: false,
            kernels: false,
            expect_fail: false,
        };
        for option in &line.options {
            match (kind, option) {
                (Kind::Foreign, _) => {}
                (_, TestOption::Value("passes", list)) => {
                    command.passes = Some(list.split(',').map(str::to_owned).collect());
                }
                (Kind::Compile | Kind::Optimize, TestOption::Flag("precise-output")) => {
                    command.precise_output = true;
                }
                (Kind::Optimize, TestOption::Flag("remarks")) => command.remarks = true,
                (Kind::Optimize, TestOption::Flag("kernels")) => command.kernels = true,
                (Kind::Compile, TestOption::Flag("expect-fail")) => command.expect_fail = true,
                _ => bail!("`test {name}` has no option `{option}`"),
            }
        }
        command.options(&PassFlags::default())?;
        Ok(command)
    }

    /// Whether it acts on run lines.
    pub fn executes(&self) -> bool {
        matches!(self.kind, Kind::Run | Kind::Interpret)
    }

    /// A pass that this line names and the command line forbids.
    pub fn pass_ruled_out_by(&self, flags: &PassFlags) -> Option<&str> {
        let ruled_out = self.named_passes().find(|pass| {
            flags.stock
                || flags.skip_pass.contains(pass)
                || flags
                    .passes
                    .as_ref()
                    .is_some_and(|only| !only.contains(pass))
        });
        ruled_out.map(String::as_str)
    }

    /// The optimizer's options, or none under `--stock`.
    pub fn options(&self, flags: &PassFlags) -> Result<Option<Options>> {
        let mut flags = flags.clone();
        flags.passes = self.passes.clone().or(flags.passes);
        flags.verify_each = true;
        let mut options = flags.options()?;
        // A required pass may run after those that the line names, and hide their work.
        for pass in self.named_passes().filter(|_| self.kind == Kind::Optimize) {
            options = options.map(|own| own.print_after(pass)).transpose()?;
        }
        Ok(options)
    }

    /// The passes that the line itself asks for.
    pub fn named_passes(&self) -> impl Iterator<Item = &String> {
        self.passes.iter().flatten().filter(|pass| *pass != "none")
    }
}
