// Adds a multiple of one vector to another.

#include "kernel.h"

KERNEL void kernel(int n, float a, const float *restrict x, float *restrict y) {
    for (int i = 0; i < n; i++)
        y[i] += a * x[i];
}

static float *x, *y;
static int count;

void prepare(int n) {
    x = random_floats(n, 1);
    y = random_floats(n, 1);
    count = n;
}

uint64_t step(void) {
    kernel(count, 0.25f, x, y);
    return 0;
}
