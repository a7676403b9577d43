//! The runners themselves, through the command line: a wrong expectation must fail, and a bad file
//! must be explained.

mod checks;
mod command;
mod execution;
mod people;
mod wast;

use command::{Input, Output};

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
