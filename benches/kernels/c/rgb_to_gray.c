// Computes the luma of interleaved RGB pixels.

#include "kernel.h"

KERNEL void kernel(uint8_t *gray, const uint8_t *rgb, int n) {
    for (int i = 0; i < n; i++)
        gray[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2] + 128) >> 8;
}

static uint8_t *gray, *rgb;
static int count;

void prepare(int n) {
    rgb = random_bytes(3 * n);
    gray = random_bytes(n);
    count = n;
}

uint64_t step(void) {
    kernel(gray, rgb, count);
    return 0;
}
