// The exports of every C kernel. `driver.rs` is its twin for Rust.

#include "kernel.h"

#define EXPORT(name) __attribute__((export_name(#name)))

enum { PAGE = 65536, GAP = 16 };

static uint8_t *start, *end;
static uint32_t state;
static uint64_t results;

static uint32_t next(void) {
    state = state * 1664525 + 1013904223;
    return state >> 8;
}

static uint8_t *memory_end(void) {
    return (uint8_t *)(__builtin_wasm_memory_size(0) * PAGE);
}

void *random_bytes(size_t size) {
    uint8_t *buffer = end;
    end += (size + 15) / 16 * 16 + GAP;
    while (end > memory_end())
        if (__builtin_wasm_memory_grow(0, 1) == SIZE_MAX)
            __builtin_trap();
    for (uint8_t *p = buffer; p < end; p++)
        *p = next() >> 16;
    return buffer;
}

float *random_floats(size_t count, float limit) {
    float *buffer = random_bytes(count * sizeof *buffer);
    for (size_t i = 0; i < count; i++)
        buffer[i] = (next() / 8388608.0f - 1) * limit;
    return buffer;
}

double *random_doubles(size_t count, double limit) {
    double *buffer = random_bytes(count * sizeof *buffer);
    for (size_t i = 0; i < count; i++)
        buffer[i] = (next() / 8388608.0 - 1) * limit;
    return buffer;
}

char *random_text(size_t size) {
    static const char sample[] = "The Quick brown Fox jumps over a lazy Dog, 42 times.\n";
    char *buffer = random_bytes(size);
    for (size_t i = 0; i < size; i++)
        buffer[i] = sample[next() % (sizeof sample - 1)];
    return buffer;
}

EXPORT(setup) void setup(uint32_t seed, int n) {
    if (!start)
        start = memory_end();
    end = start;
    state = seed;
    results = 0;
    // A gap in front shows a write below the first buffer.
    random_bytes(0);
#ifdef N
    for (const struct array *array = arrays; array->data; array++)
        for (size_t i = 0; i < array->size / sizeof(double); i++)
            ((double *)array->data)[i] = next() / 8388608.0 - 1;
#endif
    prepare(n);
}

EXPORT(run) void run(uint32_t rounds) {
    while (rounds--)
        results = results * 31 + step();
}

EXPORT(checksum) uint64_t checksum(void) {
    uint64_t hash = results;
    for (const uint8_t *p = start; p < end; p++)
        hash = (hash ^ *p) * 0x100000001b3;
#ifdef N
    for (const struct array *array = arrays; array->data; array++)
        for (size_t i = 0; i < array->size; i++)
            hash = (hash ^ ((const uint8_t *)array->data)[i]) * 0x100000001b3;
#endif
    return hash;
}
