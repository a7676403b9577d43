#!/usr/bin/env bash
# Rebuilds the modules in wasm/ from the sources of the nests that are named, or of all of them.
# The clang must have Polly in it. Also needs clang 22 and wasm-opt: set CLANG22 or WASM_OPT to choose
# them. The committed files come from clang 22.1 and Binaryen 108.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=/dev/null
source ../kernels/support/compile.sh

optimize() {
    "${WASM_OPT:-wasm-opt}" -O3 --debuginfo --enable-bulk-memory "$1.wasm" -o "$1.wasm-opt.wasm"
}

# Bulk memory is the default from clang 20 on. Polly packs matrices into buffers on the stack.
build_all_c() {
    local source=$1 stem=wasm/$2
    shift 2
    set -- -mbulk-memory "$@"
    build_c "$source" "$stem.wasm" -O2 "$@"
    build_c "$source" "$stem.o3.wasm" -O3 "$@"
    build_c "$source" "$stem.simd.wasm" -O3 -msimd128 "$@"
    CLANG=${CLANG22:-clang-22} build_c "$source" "$stem.clang22.wasm" -O3 "$@"
    CLANG=${CLANG22:-clang-22} build_c "$source" "$stem.clang22-simd.wasm" -O3 -msimd128 "$@"
    build_c "$source" "$stem.os.wasm" -Os "$@"
    optimize "$stem"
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
        build_rust "rust/$name.rs" "wasm/$name.os.wasm" -C opt-level=s
        optimize "wasm/$name"
        ;;
    esac
done
