// Changes the brightness of an 8-bit image in place, with saturation.

#include "kernel.h"

KERNEL void kernel(uint8_t *pixels, int n, int delta) {
    for (int i = 0; i < n; i++) {
        int v = pixels[i] + delta;
        if (v < 0)
            v = 0;
        if (v > 255)
            v = 255;
        pixels[i] = v;
    }
}

static uint8_t *pixels;
static int delta;
static int count;

void prepare(int n) {
    pixels = random_bytes(n);
    delta = 20;
    count = n;
}

uint64_t step(void) {
    delta = -delta;
    kernel(pixels, count, delta);
    return 0;
}
