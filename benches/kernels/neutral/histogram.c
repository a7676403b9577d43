// Counts byte values. The address of each store depends on the data.

#include "kernel.h"

KERNEL void kernel(uint32_t *bins, const uint8_t *data, size_t n) {
    for (size_t i = 0; i < n; i++)
        bins[data[i]]++;
}

static uint32_t *bins;
static uint8_t *data;
static int count;

void prepare(int n) {
    data = random_bytes(n);
    bins = random_bytes(256 * sizeof *bins);
    count = n;
}

uint64_t step(void) {
    kernel(bins, data, count);
    return 0;
}
