// Quantizes transform coefficients, and counts those that survive.

#include "kernel.h"

KERNEL int kernel(int16_t *levels, const int16_t *coefficients, const uint8_t *scale, int bias,
                  int n) {
    int nonzero = 0;
    for (int i = 0; i < n; i++) {
        int c = coefficients[i], level;
        if (c > 0)
            level = (c * scale[i] + bias) >> 16;
        else
            level = -((bias - c * scale[i]) >> 16);
        levels[i] = level;
        nonzero += level != 0;
    }
    return nonzero;
}

static int16_t *levels, *coefficients;
static uint8_t *scale;
static int count;

void prepare(int n) {
    coefficients = random_bytes(n * sizeof *coefficients);
    scale = random_bytes(n);
    levels = random_bytes(n * sizeof *levels);
    count = n;
}

uint64_t step(void) {
    return kernel(levels, coefficients, scale, 21845, count);
}
