// Applies a key stream. The caller passes one buffer as both input and output.

#include "kernel.h"

KERNEL void kernel(uint8_t *out, const uint8_t *in, const uint8_t *key, size_t n) {
    for (size_t i = 0; i < n; i++)
        out[i] = in[i] ^ key[i];
}

static uint8_t *message, *key;
static int count;

void prepare(int n) {
    message = random_bytes(n);
    key = random_bytes(n);
    count = n;
}

uint64_t step(void) {
    kernel(message, message, key, count);
    return 0;
}
