#!/usr/bin/env bash
# Rebuilds wasm/NAME.wasm and wasm/NAME.simd.wasm from the kernels' sources.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=/dev/null
source support/compile.sh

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
