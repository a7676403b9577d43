//! The tap and the host's logger. A process has one logger, so each test here has a process.

use crate::{KERNEL, no_passes, precompile, stock};
use cranelift_codegen::ir::UserExternalName;
use flyjib::wasm::{self, EngineBuilder, EngineError, Tap};
use log::{LevelFilter, Log, Metadata, Record};
use std::process::Command;
use std::sync::Mutex;
use wasmtime::Config;

/// Runs `test` in a child that runs only the calling test.
fn in_own_process(test: impl FnOnce()) {
    const CHILD: &str = "FLYJIB_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        return test();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]);
    let stdout = child.env(CHILD, "1").output().unwrap().stdout;
    let stdout = String::from_utf8_lossy(&stdout);
    assert!(stdout.contains("ok. 1 passed"), "{stdout}");
}

/// Like many small loggers, it leaves all filtering to the global level.
struct Recorder(Mutex<Vec<String>>);

static RECORDER: Recorder = Recorder(Mutex::new(Vec::new()));

impl Log for Recorder {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let line = format!("{} {}", record.level(), record.args());
        self.0.lock().unwrap().push(line);
    }

    fn flush(&self) {}
}

fn install_recorder() {
    log::set_max_level(LevelFilter::Warn);
    Tap::new().forward_to(&RECORDER).install().unwrap();
}

fn assert_tap_missing() {
    let error = wasm::engine(Config::new(), no_passes()).unwrap_err();
    assert!(matches!(error, EngineError::TapMissing), "{error}");
    assert!(error.to_string().contains("Tap::new().install()"));
}

#[test]
fn a_missing_tap_is_an_error() {
    in_own_process(|| {
        assert_tap_missing();
        log::set_logger(&RECORDER).unwrap();
        log::set_max_level(LevelFilter::Trace);
        assert!(Tap::new().install().is_err());
        assert_tap_missing();
    });
}

#[test]
fn the_host_hears_its_own_level_and_our_warnings() {
    in_own_process(|| {
        install_recorder();
        let faulty = EngineBuilder::new(Config::new(), no_passes()).instrument(|func, _| {
            func.declare_imported_user_function(UserExternalName::new(0, 9));
        });
        precompile(&faulty.build().unwrap(), KERNEL);
        assert!(!log::log_enabled!(log::Level::Info));
        let lines = RECORDER.0.lock().unwrap();
        let warning = "WARN wasm[0]::function[0]::add gets stock code";
        assert!(
            matches!(&lines[..], [line] if line.starts_with(warning) && line.contains("callee")),
            "{lines:?}"
        );
    });
}

#[test]
fn lowering_the_level_later_is_not_silent() {
    in_own_process(|| {
        install_recorder();
        let engine = wasm::engine(Config::new(), Default::default()).unwrap();
        log::set_max_level(LevelFilter::Info);
        assert!(precompile(&engine, KERNEL) == stock(&Config::new(), KERNEL));
        let lines = RECORDER.0.lock().unwrap().clone();
        assert!(
            matches!(&lines[..], [line] if line.contains("set_max_level")),
            "{lines:?}"
        );
        assert_tap_missing();
    });
}
