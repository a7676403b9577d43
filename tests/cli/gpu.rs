//! `flyjib opt --target simd-gpu`.

use crate::{Folder, Outcome};
use flyjib::gpu::{Kernel, Width};

const SOURCE: &str = "function %twice(i64) -> i64 {
block0(v0: i64):
    v1 = iadd v0, v0
    return v1
}

function %main(i64) -> i64 {
    fn0 = %twice(i64) -> i64
block0(v0: i64):
    v1 = call fn0(v0)
    return v1
}
";

fn opt(source: &str, emit: &str) -> Outcome {
    Folder::new().pipe(source, &format!("opt - --target simd-gpu --emit {emit}"))
}

#[test]
fn the_listing_is_one_kernel_with_its_callees_inlined() {
    let kernel: Kernel = opt(SOURCE, "asm").quietly().parse().unwrap();
    assert_eq!(kernel.width(), Width::Simd16);
    assert!(kernel.to_string().contains(".kernel %main"));
}

#[test]
fn a_listing_of_several_kernels_reads_back() {
    let apart = SOURCE.replace("call fn0(v0)", "bnot v0");
    let kernels = Kernel::parse_all(&opt(&apart, "asm").quietly()).unwrap();
    assert!(kernels.iter().map(Kernel::name).eq(["%twice", "%main"]));
}

#[test]
fn the_chains_show_which_writes_keep_the_rest() {
    let listing = opt(SOURCE, "chains").quietly();
    let adds = listing.lines().filter(|line| line.contains("add (8"));
    assert!(
        adds.map(|line| line.ends_with("keeps the rest"))
            .eq([false, true]),
        "{listing}"
    );
}

#[test]
fn what_the_gpu_lacks_is_named_with_its_place() {
    let recursive = SOURCE.replace("fn0 = %twice", "fn0 = %main");
    opt(&recursive, "asm").assert_fails(1, &[":7:", "`v1 = call fn0(v0)`", "recursive"]);
}
