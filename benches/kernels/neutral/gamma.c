// Maps pixels through a table. The address of each load depends on the data.

#include "kernel.h"

KERNEL void kernel(uint8_t *out, const uint8_t *in, const uint8_t *table, int n) {
    for (int i = 0; i < n; i++)
        out[i] = table[in[i]];
}

static uint8_t *out, *in, *table;
static int count;

void prepare(int n) {
    table = random_bytes(256);
    in = random_bytes(n);
    out = random_bytes(n);
    count = n;
}

uint64_t step(void) {
    kernel(out, in, table, count);
    return 0;
}
