//! The tap and the host's logger. A process has one logger, so each test here has a process.

use crate::{KERNEL, in_own_process, install_tap, no_passes, precompile, stock};
use cranelift_codegen::ir::UserExternalName;
use flyjib::wasm::{self, EngineBuilder, EngineError, Tap};
use log::{LevelFilter, Log, Metadata, Record};
use std::sync::Mutex;
use wasmtime::{Config, Inlining};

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
        assert!(
            precompile(&engine, KERNEL) == stock(Config::new().wasm_branch_hinting(true), KERNEL)
        );
        let lines = RECORDER.0.lock().unwrap().clone();
        assert!(
            matches!(&lines[..], [line] if line.contains("set_max_level")),
            "{lines:?}"
        );
        assert_tap_missing();
    });
}

#[test]
fn the_level_is_trace_only_while_something_compiles() {
    in_own_process(|| {
        install_tap();
        for inlining in [Inlining::No, Inlining::Yes] {
            let mut config = Config::new();
            let engine = wasm::engine(config.compiler_inlining(inlining), Default::default());
            let engine = engine.unwrap();
            assert_eq!(log::max_level(), LevelFilter::Debug);
            assert!(precompile(&engine, KERNEL) != stock(&config, KERNEL));
            assert_eq!(log::max_level(), LevelFilter::Debug);
            assert!(
                engine
                    .precompile_module(b"(module (func (i32.add)))")
                    .is_err()
            );
            assert_eq!(log::max_level(), LevelFilter::Debug);
        }
    });
}

/// Takes warnings from `quiet`, and everything from `chatty`.
struct ByTarget;

impl Log for ByTarget {
    fn enabled(&self, metadata: &Metadata) -> bool {
        (metadata.target(), metadata.level()) == ("quiet", log::Level::Warn)
            || metadata.target() == "chatty"
    }

    fn log(&self, record: &Record) {
        RECORDER.log(record);
    }

    fn flush(&self) {}
}

#[test]
fn a_logger_that_filters_costs_no_trace_until_it_wants_one() {
    in_own_process(|| {
        Tap::new().forward_to(ByTarget).install().unwrap();
        log::warn!(target: "quiet", "one");
        assert_eq!(log::max_level(), LevelFilter::Debug);
        log::info!(target: "chatty", "two");
        log::trace!(target: "chatty", "three");
        let lines = RECORDER.0.lock().unwrap();
        assert_eq!(*lines, ["WARN one", "INFO two", "TRACE three"]);
    });
}

#[test]
fn a_logger_that_takes_everything_gets_it_after_a_compilation_too() {
    in_own_process(|| {
        Tap::new().forward_to(&RECORDER).install().unwrap();
        precompile(&wasm::engine(Config::new(), no_passes()).unwrap(), KERNEL);
        log::trace!("last");
        assert_eq!(RECORDER.0.lock().unwrap().last().unwrap(), "TRACE last");
    });
}
