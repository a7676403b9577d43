#!/usr/bin/env bash
# Builds the programs with DWARF that the tests read. Needs clang, wasm-ld, and rustc with the wasm32-unknown-unknown target.
set -euo pipefail
cd "$(dirname "$0")"

# Given -O when it links, clang would run wasm-opt, which drops DWARF and names.
"${CLANG:-clang-19}" --target=wasm32 -Wall -Wextra -Werror -O2 -g -fdebug-compilation-dir=. -c loops.c -o loops.o
"${CLANG:-clang-19}" --target=wasm32 -nostdlib -Wl,--no-entry loops.o -o loops.c.wasm
rm loops.o
"${RUSTC:-rustc}" --target wasm32-unknown-unknown --edition 2024 --crate-type cdylib -D warnings -C opt-level=3 -C lto \
    -C debuginfo=1 --remap-path-prefix "$PWD=." loops.rs -o loops.rs.wasm
chmod -x ./*.wasm
