// A kernel's exports, for every library in C or C++. `rust/driver.rs` is its twin.

#include "driver.h"

#ifdef __wasm__
#define EXPORT(name) __attribute__((export_name(#name)))
// Unless the module calls this itself, the linker has every export call it.
void __wasm_call_ctors(void);
#else
#define EXPORT(name) __attribute__((visibility("default")))
#endif

static uint64_t hash;

void absorb(const void *data, size_t size) {
    for (const uint8_t *byte = data; size--; byte++)
        hash = (hash ^ *byte) * 0x100000001b3;
}

EXPORT(setup) void setup(uint32_t seed, uint32_t size) {
    static int is_prepared;
    (void)size;
    if (is_prepared)
        return;
    is_prepared = 1;
#ifdef __wasm__
    __wasm_call_ctors();
#endif
    seed_inputs(seed);
    prepare();
}

EXPORT(run) void run(uint32_t rounds) {
    while (rounds--)
        work();
}

EXPORT(checksum) uint64_t checksum(void) {
    hash = 0xcbf29ce484222325;
    digest();
    return hash;
}
