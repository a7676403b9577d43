#!/usr/bin/env bash
# Rebuilds wasm/NAME.wasm and wasm/NAME.simd.wasm from the kernels' sources.
#
# Needs clang with wasm-ld, and rustc with the wasm32-unknown-unknown target. Set CLANG or RUSTC to
# choose them. The committed files come from clang 19 and Rust 1.94.
set -euo pipefail
cd "$(dirname "$0")"

clang=${CLANG:-clang-19}
rustc=${RUSTC:-rustc}

# Function names stay, for remarks and profiles. Keep wasm-opt off the PATH, or clang runs it too.
build_c() {
    local source=$1 output=$2
    shift 2
    "$clang" --target=wasm32 -std=c17 -Wall -Wextra -Werror -nostdlib -Isupport "$@" \
        -Wl,--no-entry,--strip-debug,-z,stack-size=16384 "$source" support/driver.c -o "$output"
}

build_rust() {
    local source=$1 output=$2
    shift 2
    "$rustc" --target wasm32-unknown-unknown --edition 2024 --crate-type cdylib -D warnings \
        -C opt-level=3 -C lto -C panic=abort -C strip=debuginfo -C link-arg=-zstack-size=16384 \
        "$@" "$source" -o "$output"
}

for source in c/*.c neutral/*.c; do
    name=$(basename "$source" .c)
    build_c "$source" "wasm/$name.wasm" -O2
    build_c "$source" "wasm/$name.simd.wasm" -O3 -msimd128
done
for source in rust/*.rs; do
    name=$(basename "$source" .rs)
    build_rust "$source" "wasm/$name.wasm"
    build_rust "$source" "wasm/$name.simd.wasm" -C target-feature=+simd128
done
chmod -x wasm/*.wasm
