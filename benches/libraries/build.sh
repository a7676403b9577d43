#!/usr/bin/env bash
# Fetches the libraries that are named, or all of them, and builds NAME.wasm, NAME.simd.wasm and the native NAME.so of each.
#
# They go to ~/.cache/flyjib/libraries, or to LIBRARY_DIR. Needs apt with Debian 12's repositories, clang 19 with wasi-libc
# and libc++ for wasm32, and cargo with the wasm32-unknown-unknown target. Set CLANG or CARGO to choose those.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
out=$(realpath --canonicalize-missing "${LIBRARY_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/flyjib/libraries}")
clang=${CLANG:-clang-19}
# shellcheck source=/dev/null
source "$here/support/fetch.sh"
# shellcheck source=/dev/null
source "$here/support/recipes.sh"

# The level with AVX2. Elsewhere the baseline has vectors.
cpu=
[[ $(uname -m) != x86_64 ]] || cpu=x86-64-v3

# Compiles the recipe's sources and the driver with the flags given, on all cores, into an empty $out/objects.
compile() {
    local source options pid running=() count=0
    rm -rf "$out/objects"
    mkdir "$out/objects"
    for source in "$here/$folder/$name.$folder" "${sources[@]}" "$here"/support/*.c; do
        options=(-w)
        [[ $source != "$here"/* ]] || options=(-Wall -Wextra -Werror -I"$here/support")
        [[ $source != *.cpp ]] || options+=(--driver-mode=g++ -fno-exceptions)
        if ((${#running[@]} == $(nproc))); then
            wait "${running[0]}"
            running=("${running[@]:1}")
        fi
        count=$((count + 1))
        "$clang" "$@" -DNDEBUG "${flags[@]}" "${options[@]}" -c "$source" -o "$out/objects/$count.o" &
        running+=($!)
    done
    for pid in "${running[@]}"; do wait "$pid"; done
}

# Without -O, clang does not run wasm-opt on the module.
link() {
    local mode=gcc
    [[ $folder != cpp ]] || mode=g++
    "$clang" --driver-mode=$mode "$out"/objects/*.o "$@" -lm
}

build_c() {
    local sources=() flags=() level=-O2 wasi=(--target=wasm32-wasi --sysroot=/usr)
    local module=("${wasi[@]}" -nostartfiles "-Wl,--no-entry,--strip-debug,--stack-first,-z,stack-size=1048576")
    "recipe_$name"
    compile "${wasi[@]}" "$level"
    link "${module[@]}" -o "$out/$name.wasm"
    compile "${wasi[@]}" -O3 -msimd128
    link "${module[@]}" -o "$out/$name.simd.wasm"
    compile -O3 ${cpu:+"-march=$cpu"} -ffp-contract=off -fPIC -fvisibility=hidden
    link -shared -Wl,-Bsymbolic,--no-undefined -o "$out/$name.so"
}

# Takes the folder to build in, rustc's flags, and cargo's. The variable keeps matrixmultiply from its hand-written kernels.
cargo_build() {
    RUSTFLAGS=$2 MMTEST_FEATURE=fallback "${CARGO:-cargo}" build --quiet --release --locked \
        --manifest-path "$here/rust/Cargo.toml" --target-dir "$out/cargo/$1" --example "$name" --features "$name" "${@:3}"
}

build_rust() {
    local target=wasm32-unknown-unknown
    cargo_build plain "" --target $target
    cp "$out/cargo/plain/$target/release/examples/$name.wasm" "$out/$name.wasm"
    cargo_build simd -Ctarget-feature=+simd128 --target $target
    cp "$out/cargo/simd/$target/release/examples/$name.wasm" "$out/$name.simd.wasm"
    cargo_build native "${cpu:+-Ctarget-cpu=$cpu}"
    cp --remove-destination "$out/cargo/native/release/examples/lib$name.so" "$out/$name.so"
}

mapfile -t names < <(grep -o '^[a-z]\+' "$here/libraries.txt")
[[ $# == 0 ]] || names=("$@")
mkdir -p "$out"
for name in "${names[@]}"; do
    folder=$(awk -v name="$name" '$1 == name { print $2 }' "$here/libraries.txt")
    echo "Building $name" >&2
    case $folder in
    c | cpp) build_c ;;
    rust) build_rust ;;
    *)
        echo "error: libraries.txt lists no $name" >&2
        exit 1
        ;;
    esac
done
