//! Compiles a scalar function for the SIMD GPU, and runs 24 invocations of it on the simulator.
//!
//! ```text
//! cargo run --release --example gpu
//! ```

use flyjib::cranelift_codegen::data_value::DataValue;
use flyjib::gpu::{self, Argument, Options, Simulator, Width};

/// `out[i] = gcd(number, i)`, by Euclid's method. It traps when `i` is zero.
const SOURCE: &str = "
function %gcd(i32, i32, i64) {
block0(v0: i32, v1: i32, v2: i64):
    jump block1(v1, v0)
block1(v3: i32, v4: i32):
    v5 = urem v3, v4
    brif v5, block1(v4, v5), block2
block2:
    v6 = uextend.i64 v0
    v7 = iadd v2, v6
    istore8 v4, v7
    return
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let functions = cranelift_reader::parse_functions(SOURCE)?;
    let options = Options::default().width(Width::Simd16).uniform([1, 2]);
    let kernel = gpu::compile(&functions[0], &functions, &options)?;
    println!("{kernel}");

    let mut simulator = Simulator::new();
    let out = simulator.add_buffer([0; 24]);
    let arguments = [
        Argument::Index,
        Argument::Uniform(DataValue::I32(360)),
        Argument::Buffer(out),
    ];
    let dispatch = simulator.dispatch(&kernel, 24, &arguments)?;

    println!("{:?}", simulator.buffer(out));
    for trap in dispatch.outcomes.iter().filter_map(|o| o.as_ref().err()) {
        println!("{trap}");
    }
    let counters = dispatch.counters;
    let percent = 100.0 * counters.lane_use();
    println!("{} cycles, {percent:.0}% of lanes in use", counters.cycles);
    Ok(())
}
