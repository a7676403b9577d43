//! What the passes remove from the real output of Roto. Those files are kept outside the repository,
//! and without them these tests are reported as ignored.

use flyjib::Options;
use flyjib_harness::roto::{census, ownership};
use flyjib_harness::tally;
use libtest_mimic::{Arguments, Completion, Trial};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// From the root of the workspace.
const SHARED: &str = "../shared/clif/roto";

fn main() -> ExitCode {
    let trials = vec![
        trial("sroa-removes-its-share", sroa_removes_its_share),
        trial("most-clones-go", most_clones_go),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trial(name: &str, check: fn(&[PathBuf])) -> Trial {
    Trial::ignorable_test(name, move || {
        let folder = Path::new("..").join(SHARED);
        if !folder.is_dir() {
            return Ok(Completion::ignored_with(format!("{SHARED} is missing")));
        }
        check(&tally::find_files(&folder, "clif")?);
        Ok(Completion::Completed)
    })
}

fn sroa_removes_its_share(files: &[PathBuf]) {
    let options = Options::default().only(["sroa"]).unwrap();
    let [emitted, without, with] = census(files, &options).unwrap();
    assert!(emitted.slots > 0 && emitted.accesses > 0);
    for (left, slots, accesses) in [(without, 78, 65), (with, 50, 40)] {
        assert!(100 * left.slots <= slots * emitted.slots, "{left:?}");
        assert!(
            100 * left.accesses <= accesses * emitted.accesses,
            "{left:?}"
        );
    }
}

fn most_clones_go(files: &[PathBuf]) {
    let [emitted, without, with] = ownership::clones(files, &Options::default()).unwrap();
    assert!(100 * with.clones <= 40 * emitted.clones, "{with:?}");
    assert!(with.slots < without.slots && without.clones < emitted.clones);
}
