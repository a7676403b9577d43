#!/usr/bin/env bash
# Rebuilds the modules in wasm/ from the sources of the nests that are named, or of all of them.
# The clang must have Polly in it.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=/dev/null
source ../kernels/support/compile.sh

# Bulk memory is the default from clang 20 on. Polly packs matrices into buffers on the stack.
build_all_c() {
    local source=$1 stem=wasm/$2
    shift 2
    set -- -mbulk-memory "$@"
    build_c "$source" "$stem.wasm" -O2 "$@"
    build_c "$source" "$stem.o3.wasm" -O3 "$@"
    build_c "$source" "$stem.simd.wasm" -O3 -msimd128 "$@"
    build_c "$source" "$stem.polly.wasm" -O3 -msimd128 -mllvm -polly \
        -mllvm -polly-vectorizer=stripmine -Wl,-z,stack-size=33554432 multi3.c "$@"
}

grep '^[a-z]' nests.txt | while read -r name folder _ small moderate large _; do
    [[ $# == 0 || " $* " == *" $name "* ]] || continue
    case $folder in
    c) build_all_c "c/$name.c" "$name" ;;
    fixed)
        for size in "$small" "$moderate" "$large"; do
            build_all_c "fixed/$name.c" "$name.$size" "-DN=$size"
        done
        ;;
    rust)
        build_rust "rust/$name.rs" "wasm/$name.wasm" -C opt-level=2
        build_rust "rust/$name.rs" "wasm/$name.o3.wasm"
        build_rust "rust/$name.rs" "wasm/$name.simd.wasm" -C target-feature=+simd128
        ;;
    esac
done
