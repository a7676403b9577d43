//! The embedder's example. A process has one logger, so each gets a process of its own.

#[path = "../../examples/embedder.rs"]
#[expect(dead_code, reason = "its `main` would read this binary's arguments")]
mod example;

use crate::GREETING;
use std::env;
use std::process::Command;

const LOGGER: &str = "FLYJIB_TEST_LOGGER";

#[test]
fn the_embedders_logger_gets_its_own_lines_and_none_of_the_seams() {
    if let Ok(logger) = env::var(LOGGER) {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/hello.wat");
        return assert_eq!(example::host(&logger, file).unwrap(), 0);
    }
    for logger in ["env_logger", "tracing"] {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["embedder::", "--nocapture"]);
        let output = child.env(LOGGER, logger).env_remove("RUST_LOG").output();
        let output = output.unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{log}");
        assert!(String::from_utf8(output.stdout).unwrap().contains(GREETING));

        let lines: Vec<_> = log.lines().collect();
        assert_eq!(lines.len(), 2, "{log}");
        assert!(lines.iter().all(|line| line.contains("INFO")), "{log}");
        assert!(lines[0].ends_with(&format!("through {logger}")), "{log}");
        assert!(lines[1].contains("to_upper: vectorized"), "{log}");
    }
}
