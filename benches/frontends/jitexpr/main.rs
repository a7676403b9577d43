//! Times some expressions over the columns of a thousand rows.

#[path = "../timing.rs"]
mod timing;

use jitexpr::compile::{CompiledFnCtx, compile};
use jitexpr::types::{VarType, VariableValue};
use std::collections::HashMap;

const EXPRESSIONS: [(&str, &str); 4] = [
    (
        "score",
        "(ADD (MULTIPLY a 0.7f64) (MULTIPLY b 0.3f64) (SQRT c))",
    ),
    ("clamp", "(MIN (MAX (SUBTRACT a b) 0f64) c)"),
    (
        "choice",
        "(IF (AND (GT a b) (LT c 400f64)) (DIVIDE a c) (ABS (SUBTRACT b c)))",
    ),
    (
        "buckets",
        "(IF (LT a 100f64) 1f64 (IF (LT a 300f64) b (IF (LT a 700f64) c 4f64)))",
    ),
];

fn main() {
    let types = HashMap::from(["a", "b", "c"].map(|column| (column, VarType::F64)));
    let row =
        |at: u32| [7, 31, 101].map(|step| VariableValue::from(f64::from(1 + at * step % 997)));
    let rows = Vec::from_iter((0..1000).map(row));
    for (name, text) in EXPRESSIONS {
        let expression = jitexpr::ast::deserialize(text).unwrap();
        let build = || CompiledFnCtx::new(compile(&expression, &types).unwrap());
        timing::report(name, build, |code| {
            // SAFETY: each expression reads three columns of floats, and gives a float.
            let values = rows
                .iter()
                .filter_map(|row| unsafe { code.call(row).as_f64() });
            values.sum::<f64>()
        });
    }
}
