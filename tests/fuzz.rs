//! A seeded run of the fuzzer, and proof that its oracle and its reducer find planted faults.
//!
//! The fuzzer's workers are this same program, so it has a `main` of its own.

use clap::Parser;
use flyjib_harness::fuzz::{self, Aspect, Campaign, Culprit, Finding, Generator, Summary, Symptom};
use flyjib_harness::reduce::reduce;
use libtest_mimic::{Arguments, Failed, Trial};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

/// The seeds below this are tried.
const SEEDS: u64 = 10240;

/// A fault, the pass and the generator under which it is planted, and how it must show.
const FAULTS: &[(&str, &str, &str, Symptom)] = {
    use {Aspect::*, Symptom::*};
    &[
        ("lost-store", "vectorize", "wasm-loops", Difference(Memory)),
        ("lost-store", "vectorize", "clif-loops", Difference(Memory)),
        (
            "lost-call",
            "loop-form",
            "wasm-loops",
            Difference(Behaviour),
        ),
        ("lost-call", "loop-form", "clif-flow", Difference(Behaviour)),
        ("lost-fuel", "loop-form", "wasm-loops", Difference(Fuel)),
        (
            "wrong-sign",
            "vectorize",
            "clif-flow",
            Difference(Behaviour),
        ),
        (
            "wrong-trap",
            "loop-form",
            "wasm-smith",
            Difference(Behaviour),
        ),
        (
            "moved-trap",
            "vectorize",
            "wasm-loops",
            Difference(Location),
        ),
        ("moved-trap", "loop-form", "clif-flow", Difference(Location)),
        (
            "over-read",
            "vectorize",
            "wasm-loops",
            Difference(Behaviour),
        ),
        (
            "over-read",
            "vectorize",
            "clif-loops",
            Difference(Behaviour),
        ),
        ("write-back", "vectorize", "clif-loops", Difference(Stores)),
        ("waste", "vectorize", "wasm-loops", Cost),
        ("crash", "vectorize", "wasm-loops", Crash),
        ("invalid-code", "vectorize", "wasm-loops", Error),
        ("invalid-code", "loop-form", "clif-flow", Error),
    ]
};

/// A generator, a pass, and a counter of a rarer transformation that its cases must reach.
const REACHED: &[(&str, &str, &str)] = &[
    ("wasm-loops", "vectorize", "loops that skip arms"),
    ("wasm-loops", "vectorize", "loops that skip stores"),
    ("wasm-loops", "vectorize", "loops kept from near stores"),
    ("wasm-loops", "local-dataflow", "floats copied around calls"),
    ("wasm-shapes", "vectorize", "loops with guessed strides"),
    ("wasm-shapes", "vectorize", "loops with a pitch"),
    ("wasm-shapes", "vectorize", "loops with gathers"),
    ("wasm-shapes", "vectorize", "loops with short groups"),
    ("wasm-shapes", "vectorize", "loops with statements in lanes"),
    ("wasm-shapes", "vectorize", "loops that find a position"),
    ("wasm-shapes", "vectorize", "searches"),
    ("wasm-idioms", "local-dataflow", "parameters widened"),
    ("wasm-idioms", "local-dataflow", "operands swapped"),
    ("wasm-idioms", "local-dataflow", "blocks moved out of line"),
    ("wasm-idioms", "local-dataflow", "edges moved out of line"),
];

/// A fault in counting, and what the checking runtime must say of it.
const MISCOUNTS: &[(&str, &str)] = &[
    ("leak", "leaks"),
    ("double-free", "release of object"),
    ("early-free", "use of object"),
];

/// The settings of hosts that interrupt their guests.
const HOSTS: &[&str] = &[
    "fuel",
    "epochs",
    "fuel,async,checks",
    "epochs,async,checks",
    "fuel,epochs,async,pooling,checks",
];

/// A fault that only an interrupting host can see, that host's settings, and how it must show.
const FAULTS_AT_POLLS: &[(&str, &str, Aspect)] = &[
    ("late-poll", "--fuel --async", Aspect::Memory),
    ("stale-load", "--fuel --async", Aspect::Behaviour),
    ("early-store", "--fuel --async", Aspect::Memory),
    ("stale-load", "--epochs", Aspect::Polls),
    ("early-store", "--epochs", Aspect::Polls),
    ("early-store", "--epochs --ticks --async", Aspect::Polls),
    ("stuck-poll", "--epochs", Aspect::Polls),
];

fn main() -> ExitCode {
    if env::args().skip(1).eq(fuzz::WORKER_ARGS) {
        fuzz::serve().unwrap();
        return ExitCode::SUCCESS;
    }
    let mut trials = vec![
        Trial::test("every_pass_is_aimed_at", every_pass_is_aimed_at),
        Trial::test("a_hang_is_found_and_the_worker_replaced", hang),
        Trial::test("a_fault_of_stock_is_told_apart", stock_fault),
        Trial::test("an_exposed_nan_payload_is_set_aside", nan_payload),
        Trial::test("an_unwritten_slot_shows_with_no_step", unwritten_slot),
        Trial::test("each_input_starts_with_ungrown_memory", grown_memory),
        Trial::test("write_back_is_allowed_only_in_private_pages", write_back),
        Trial::test("a_load_that_feeds_a_switch_keeps_its_place", fused_load),
        Trial::test("polls_with_equal_memory_are_told_apart", equal_polls),
        Trial::test("a_seed_alone_gives_the_same_case", reproducible),
        Trial::test("saved_cases_pass", saved_cases),
        Trial::test("bad_files_get_clear_errors", bad_files),
    ];
    for generator in fuzz::GENERATORS {
        let name = format!("no_difference::{}", generator.name);
        trials.push(Trial::test(name, || no_difference(generator)));
    }
    for &(fault, pass, generator, symptom) in FAULTS {
        let name = format!("planted::{fault}::{generator}");
        trials.push(Trial::test(name, move || {
            planted(fault, pass, generator, symptom)
        }));
    }
    for host in HOSTS {
        trials.push(Trial::test(format!("interrupted::{host}"), || {
            interrupted(host)
        }));
    }
    for &(fault, settings, aspect) in FAULTS_AT_POLLS {
        let name = format!(
            "planted::{fault}::{}",
            settings.replace("--", "").replace(' ', ",")
        );
        trials.push(Trial::test(name, move || {
            planted_at_polls(fault, settings, aspect)
        }));
    }
    for &(fault, message) in MISCOUNTS {
        let name = format!("planted::{fault}::clif-owned");
        trials.push(Trial::test(name, move || miscounted(fault, message)));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn campaign(flags: &str, out: &Path) -> Campaign {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        campaign: Campaign,
    }
    let words = ["fuzz"].into_iter().chain(flags.split_whitespace());
    let mut campaign = Flags::parse_from(words).campaign;
    campaign.out = out.to_owned();
    campaign
}

fn run(flags: &str, out: &Path) -> Summary {
    campaign(flags, out).run(&|_| {}).unwrap()
}

fn replay(text: &str) -> Result<Summary, Failed> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("case");
    fs::write(&path, text)?;
    let conditions = campaign("", folder.path()).conditions;
    fuzz::replay(&[path], &conditions, &|_| {}).map_err(|error| format!("{error:#}").into())
}

fn only(summary: Summary) -> (PathBuf, Finding) {
    let [finding] = summary.findings.try_into().expect("exactly one finding");
    finding
}

fn no_difference(generator: &'static Generator) -> Result<(), Failed> {
    let name = generator.name;
    let cases = (0..SEEDS)
        .filter(|&seed| Generator::of(seed).name == name)
        .count() as u64;
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fuzz");
    let summary = run(
        &format!("--generator {name} --cases {cases} --max-failures 5"),
        &out,
    );
    let failures: Vec<_> = summary.failures().collect();
    assert!(failures.is_empty(), "{failures:#?}");

    let tally = &summary.tallies[name];
    assert_eq!(tally.cases, cases);
    assert!(
        tally.runs > 4 * tally.set_aside && tally.runs > cases,
        "{tally:#?}"
    );
    for &aim in generator.aims {
        let pass = &tally.passes[aim];
        assert!(
            5 * pass.fired >= cases,
            "{aim} is seldom reached: {pass:#?}"
        );
        assert!(
            2 * pass.fast_cases >= pass.versioned,
            "{aim}'s fast copies seldom run: {pass:#?}"
        );
    }
    for &(_, pass, stat) in REACHED.iter().filter(|it| it.0 == name) {
        let count = tally.passes[pass].stats.get(stat).copied().unwrap_or(0);
        assert!(200 * count >= cases, "{pass} counts only {count} {stat}");
    }
    Ok(())
}

fn interrupted(host: &str) -> Result<(), Failed> {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("fuzz")
        .join(host);
    for (generators, cases) in [
        ("wasm-loops", 64),
        ("wasm-shapes", 64),
        ("wasm-nests", 16),
        ("wasm-blocks", 16),
    ] {
        let flags = format!("--with {host} --generator {generators} --cases {cases}");
        let summary = run(&format!("{flags} --seed {SEEDS}"), &out);
        let failures: Vec<_> = summary.failures().collect();
        assert!(failures.is_empty(), "{failures:#?}");
        let tally = &summary.tallies[generators];
        assert!(tally.runs > 4 * tally.set_aside, "{tally:#?}");
        assert!(
            tally.polls > cases || !host.contains("epochs"),
            "{tally:#?}"
        );
        assert!(
            tally.yields > cases || !host.contains("fuel,") || !host.contains("async"),
            "{tally:#?}"
        );
    }
    Ok(())
}

/// A case whose function has `body`, with an input for each of these options.
fn case_of_a_loop(settings: &str, options: impl Iterator<Item = String>, body: &str) -> String {
    let inputs = options.map(|option| format!(";; input: 0(0) memory=random-i32 {option}\n"));
    format!(
        r#";; language: wasm
;; settings: --passes=loop-form {settings}
{}(module
  (memory (export "memory") 1)
  (func (export "run") (param $at i32) (result i32) (local $sum i32) {body}))"#,
        String::from_iter(inputs)
    )
}

fn interrupting_hosts() -> impl Iterator<Item = String> {
    (0..40).map(|seed| format!("interrupts={seed}"))
}

fn planted_at_polls(fault: &str, settings: &str, aspect: Aspect) -> Result<(), Failed> {
    // The last store hides what `early-store` does in the last iteration.
    let body = "(local.set $sum (i32.load (i32.const 4096)))
        (loop $words
          (local.set $sum (i32.add (local.get $sum) (i32.load (i32.const 4096))))
          (i32.store (local.get $at) (local.get $sum))
          (local.set $at (i32.add (local.get $at) (i32.const 4)))
          (br_if $words (i32.ne (local.get $at) (i32.const 400))))
        (memory.fill (i32.const 400) (i32.const 0) (i32.const 4))
        (local.get $sum)";
    let faulty = format!("{settings} --inject={fault}@loop-form");
    for harmless in [
        case_of_a_loop(settings, interrupting_hosts(), body),
        case_of_a_loop(&faulty, std::iter::once(String::new()), body),
    ] {
        let summary = replay(&harmless)?;
        assert!(summary.findings.is_empty(), "{:?}", summary.findings);
    }
    let (_, finding) = only(replay(&case_of_a_loop(
        &faulty,
        interrupting_hosts(),
        body,
    ))?);
    assert_eq!(
        (finding.culprit, finding.symptom),
        (Culprit::Flyjib, Symptom::Difference(aspect)),
        "{finding}"
    );
    Ok(())
}

/// The loop only reads, and under `--ticks` a poll's number does not tell where it is either.
fn equal_polls() -> Result<(), Failed> {
    let body = "(loop $words
          (local.set $sum (i32.add (local.get $sum) (i32.load (local.get $at))))
          (local.set $at (i32.add (local.get $at) (i32.const 4)))
          (br_if $words (i32.ne (local.get $at) (i32.const 200))))
        (local.get $sum)";
    let case = case_of_a_loop("--fuel --epochs --ticks", interrupting_hosts(), body);
    let summary = replay(&case)?;
    assert!(summary.findings.is_empty(), "{:?}", summary.findings);
    assert_eq!(summary.tallies["replayed"].set_aside, 0);
    Ok(())
}

fn saved_cases() -> Result<(), Failed> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    for file in fs::read_dir(folder)? {
        let path = file?.path();
        let summary = replay(&fs::read_to_string(&path)?)?;
        assert!(
            summary.findings.is_empty(),
            "{path:?}: {:?}",
            summary.findings
        );
        assert!(summary.tallies["replayed"].runs > 0, "{path:?}");
    }
    Ok(())
}

fn every_pass_is_aimed_at() -> Result<(), Failed> {
    for pass in flyjib_passes::all_passes() {
        let is_aimed_at = fuzz::GENERATORS.iter().any(|g| g.aims.contains(&pass.name));
        assert!(is_aimed_at, "no generator aims at {}", pass.name);
    }
    Ok(())
}

fn planted(fault: &str, pass: &str, generator: &str, symptom: Symptom) -> Result<(), Failed> {
    let folder = tempfile::tempdir()?;
    let passes: Vec<_> = flyjib_passes::all_passes().map(|pass| pass.name).collect();
    let flags = format!(
        "--generator {generator} --passes {} --inject {fault}@{pass} --cases 3000 --jobs 1 --max-failures 1",
        passes.join(",")
    );
    let (path, finding) = only(run(&flags, folder.path()));
    assert_eq!(
        (finding.culprit, finding.symptom),
        (Culprit::Flyjib, symptom),
        "{finding}"
    );

    // The file alone is enough, so no flag is repeated.
    let conditions = campaign("", folder.path()).conditions;
    let reduction = reduce(&path, &conditions, Duration::MAX).unwrap();
    let text = reduction.text();
    assert_eq!(
        reduction.step.map(|step| step.pass).as_deref(),
        Some(pass),
        "{text}"
    );
    let code = text.lines().filter(|line| !line.starts_with(";;"));
    assert!(code.map(str::len).sum::<usize>() < 1000, "{text}");
    assert!(text.matches(";; input:").count() <= 1, "{text}");
    assert_eq!(only(replay(&text)?).1.symptom, symptom, "{text}");

    let mended = text.replace(&format!("--inject={fault}@{pass}"), "");
    assert!(replay(&mended)?.findings.is_empty(), "{mended}");
    Ok(())
}

/// The reducer relies on this to reject the programs that it has made meaningless.
fn unwritten_slot() -> Result<(), Failed> {
    let case = |store: &str| {
        replay(&format!(
            ";; language: clif\n;; settings: --canonical-nans --opt-bisect-limit=0\n;; input: 0(7)\n\
             function %f(i64) -> i64 {{\nss0 = explicit_slot 8\nblock0(v0: i64):\n\
             v1 = stack_addr.i64 ss0\n{store}\nv2 = load.i64 v1\nreturn v2\n}}"
        ))
    };
    assert!(case("store v0, v1")?.findings.is_empty());
    assert_eq!(case("istore8 v0, v1")?.findings.len(), 1);
    Ok(())
}

fn miscounted(fault: &str, message: &str) -> Result<(), Failed> {
    let folder = tempfile::tempdir()?;
    let flags = format!(
        "--generator clif-owned --passes copy-prop,lower-ownership --inject {fault}@copy-prop --cases 300 --jobs 1 --max-failures 20"
    );
    let summary = run(&flags, folder.path());
    let findings = Vec::from_iter(summary.findings.iter().map(|(_, finding)| finding));
    assert!(findings.iter().all(|it| it.culprit == Culprit::Flyjib));
    assert!(
        findings.iter().any(|it| it.to_string().contains(message)),
        "{findings:#?}"
    );
    Ok(())
}

fn hang() -> Result<(), Failed> {
    let folder = tempfile::tempdir()?;
    let flags = "--generator clif-loops --cases 2 --jobs 1 --timeout 0.5 --passes vectorize";
    let summary = run(&format!("{flags} --inject hang@vectorize"), folder.path());
    let findings = summary.findings.iter().map(|(_, f)| (f.culprit, f.symptom));
    assert_eq!(
        Vec::from_iter(findings),
        [(Culprit::Flyjib, Symptom::Timeout); 2]
    );
    Ok(())
}

/// Cranelift deletes the first store at `speed`, though `%observe` sees it.
fn stock_fault() -> Result<(), Failed> {
    let summary = replay(
        ";; language: clif
;; settings: --passes=none
;; input: 0(@64, 1)
function %run(i64, i64) {
    fn0 = %observe(i64) system_v
block0(v0: i64, v1: i64):
    v2 = iconst.i64 111
    store notrap v2, v0
    brif v1, block1(v1), block3
block1(v3: i64):
    call fn0(v3)
    jump block2(v3)
block2(v4: i64):
    call fn0(v4)
    v5 = ishl v4, v1
    trapz v5, user1
    jump block2(v5)
block3:
    store notrap v1, v0
    return
}",
    )?;
    assert_eq!(summary.failures().count(), 0);
    assert_eq!(only(summary).1.culprit, Culprit::Stock);
    Ok(())
}

/// The fault turns on a choice between two NaNs in the first input, and two numbers in the second.
fn nan_payload() -> Result<(), Failed> {
    let summary = replay(
        ";; language: clif
;; settings: --inject=wrong-sign@vectorize
;; input: 0(0x7fc00001, 0x7fc00002)
;; input: 0(0x3f800000, 0x40000000)
function %run(f32, f32) -> f32 {
block0(v0: f32, v1: f32):
    v2 = iconst.i32 -1
    v3 = iconst.i32 0
    v4 = icmp slt v2, v3
    v5 = select v4, v0, v1
    v6 = fadd v5, v5
    return v6
}",
    )?;
    assert_eq!(summary.tallies["replayed"].set_aside, 1);
    assert_eq!(only(summary).1.input, Some(1));
    Ok(())
}

/// Stock moves this trap too. It is asked only about the second input, and must start alike.
fn grown_memory() -> Result<(), Failed> {
    let summary = replay(
        r#";; language: wasm
;; settings: --threads --passes=local-dataflow
;; input: 0(0)
;; input: 0(1)
(module
  (memory (export "memory") 1 3 shared)
  (func (export "run") (param i32)
    (drop (memory.grow (i32.const 1)))
    (if (local.get 0) (then unreachable))))"#,
    )?;
    assert_eq!(summary.findings.len(), 0);
    Ok(())
}

/// The fault writes the source of a copy back. The first input has that in the target's page.
fn write_back() -> Result<(), Failed> {
    for (link, failing_input) in [
        (r#"(import "host" "memory")"#, 0),
        (r#"(export "memory")"#, 1),
    ] {
        let summary = replay(&format!(
            r#";; language: wasm
;; settings: --passes=vectorize --inject=write-back@vectorize
;; input: 0(0, 2048)
;; input: 0(0, 4096)
(module
  (memory {link} 1)
  (func (export "run") (param $to i32) (param $from i32) (local $at i32)
    (loop $bytes
      (i32.store8 (i32.add (local.get $to) (local.get $at))
        (i32.load8_u (i32.add (local.get $from) (local.get $at))))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (br_if $bytes (i32.ne (local.get $at) (i32.const 1024))))))"#
        ))?;
        let (_, finding) = only(summary);
        assert_eq!(finding.symptom, Symptom::Difference(Aspect::Stores));
        assert_eq!(finding.input, Some(failing_input), "{link}");
    }
    Ok(())
}

/// The e-graph leaves the subtraction with no place, and `local-dataflow` lets the load fuse with it.
fn fused_load() -> Result<(), Failed> {
    let summary = replay(
        r#";; language: wasm
;; settings: --passes=local-dataflow
;; input: 0(65536)
(module
  (memory (export "memory") 1)
  (func (export "run") (param $at i32)
    (loop $tokens
      (local.set $at (i32.add (local.get $at) (i32.const 4)))
      (block $end
        (br_table $end $tokens $tokens (i32.sub (i32.load (local.get $at)) (i32.const 40)))))))"#,
    )?;
    assert_eq!(
        summary.tallies["replayed"].passes["local-dataflow"].fired,
        1
    );
    assert!(summary.findings.is_empty(), "{:?}", summary.findings);
    Ok(())
}

fn reproducible() -> Result<(), Failed> {
    let (all, one) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let fault = "--passes vectorize --inject invalid-code@vectorize --max-failures 100";
    let summary = run(
        &format!("{fault} --generator clif-loops --cases 40 --jobs 2"),
        all.path(),
    );
    let (path, _) = summary
        .findings
        .iter()
        .max_by_key(|(path, _)| path)
        .unwrap();
    let seed = path
        .file_stem()
        .unwrap()
        .to_str()
        .unwrap()
        .rsplit('-')
        .next()
        .unwrap();
    let (again, _) = only(run(&format!("{fault} --seed {seed} --cases 1"), one.path()));
    assert_eq!(fs::read_to_string(path)?, fs::read_to_string(again)?);
    Ok(())
}

fn bad_files() -> Result<(), Failed> {
    for (text, cause) in [
        ("", "line 1: expected `;; language"),
        (";; language: wasm\n", "no program"),
        (
            ";; language: wasm\n;; input: 0(x)\n(module)",
            "line 2: bad argument `x`",
        ),
        (
            ";; language: wasm\n;; input: 0() memory=a\n(module)",
            "no memory image is named `a`",
        ),
        (
            ";; language: wasm\n;; settings: --passes=x\n(module)",
            "unknown pass `x`",
        ),
        (
            ";; language: wasm\n;; settings: --bounds=x\n(module)",
            "invalid value 'x'",
        ),
    ] {
        let error = replay(text).expect_err(text);
        assert!(error.message().unwrap().contains(cause), "{error:?}");
    }
    for text in [
        ";; language: wasm\n(module (func",
        ";; language: clif\nfunction",
    ] {
        assert_eq!(only(replay(text)?).1.culprit, Culprit::Case);
    }

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("sound.wat");
    fs::write(&path, ";; language: wasm\n(module)")?;
    let conditions = campaign("", folder.path()).conditions;
    let error = reduce(&path, &conditions, Duration::MAX).unwrap_err();
    assert!(
        error.to_string().ends_with("sound.wat does not fail"),
        "{error}"
    );
    Ok(())
}
