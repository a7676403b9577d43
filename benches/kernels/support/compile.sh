# shellcheck shell=bash
# How a source becomes a module with a kernel's exports. Both functions take the source, the output
# and further flags.
#
# Needs clang with wasm-ld, and rustc with the wasm32-unknown-unknown target. Set CLANG or RUSTC to
# choose them. The committed files come from clang 19 and Rust 1.94.

support=$(dirname "${BASH_SOURCE[0]}")

# Function names stay, for remarks and profiles. Keep wasm-opt off the PATH, or clang runs it too.
build_c() {
    local source=$1 output=$2
    shift 2
    "${CLANG:-clang-19}" --target=wasm32 -std=c17 -Wall -Wextra -Werror -nostdlib -I"$support" \
        -Wl,--no-entry,--strip-debug,-z,stack-size=16384 "$@" \
        "$source" "$support/driver.c" -o "$output"
    chmod -x "$output"
}

build_rust() {
    local source=$1 output=$2
    shift 2
    "${RUSTC:-rustc}" --target wasm32-unknown-unknown --edition 2024 --crate-type cdylib \
        -D warnings -C opt-level=3 -C lto -C panic=abort -C strip=debuginfo \
        -C link-arg=-zstack-size=16384 "$@" "$source" -o "$output"
    chmod -x "$output"
}
