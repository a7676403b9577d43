// PNG's Sub filter, in place and so from the end.

#include "kernel.h"

KERNEL void kernel(uint8_t *row, int size, int bytes_per_pixel) {
    for (int i = size - 1; i >= bytes_per_pixel; i--)
        row[i] -= row[i - bytes_per_pixel];
}

static uint8_t *row;
static int count;

void prepare(int n) {
    row = random_bytes(n);
    count = n;
}

uint64_t step(void) {
    kernel(row, count, 3);
    return 0;
}
