// Copies LZ77 matches that overlap their source, so that every overlap test fails.

#include "kernel.h"

KERNEL void kernel(uint8_t *out, int distance, int length) {
    const uint8_t *from = out - distance;
    while (length-- > 0)
        *out++ = *from++;
}

static uint8_t *window;
static int count;

void prepare(int n) {
    window = random_bytes(n + 8);
    count = n;
}

uint64_t step(void) {
    for (int i = 0; i + 50 <= count; i += 50)
        kernel(window + 8 + i, i % 7 + 1, 43);
    return 0;
}
