#!/usr/bin/env bash
# Rebuilds the modules in wasm/. Needs clang 19 with wasi-libc, and clang 22.
#
# Set CLANG or CLANG22 to choose them. Keep wasm-opt off the PATH, or clang runs it too.
set -euo pipefail
cd "$(dirname "$0")"

build() {
    local source=$1 output=wasm/$2.wasm
    shift 2
    "${CLANG:-clang-19}" --target=wasm32-wasi --sysroot=/usr -nostartfiles -Wl,--no-entry,--strip-debug \
        "$@" "$source" -o "$output"
    chmod -x "$output"
}

build slower.c slower -O2
build library_loops.c library_loops -O2
build other_builds.c plain -O2
build other_builds.c simd -O3 -msimd128

object=$(mktemp --suffix=.o)
trap 'rm "$object"' EXIT
"${CLANG22:-clang-22}" --target=wasm32 -ffreestanding -O3 -c other_builds.c -o "$object"
build "$object" llvm22
