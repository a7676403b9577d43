// Adds many vectors of one to four elements, a call for each.

#include "kernel.h"

KERNEL void kernel(float *out, const float *a, const float *b, int n) {
    for (int i = 0; i < n; i++)
        out[i] = a[i] + b[i];
}

static float *out, *a, *b;
static int count;

void prepare(int n) {
    a = random_floats(n, 1);
    b = random_floats(n, 1);
    out = random_floats(n, 1);
    count = n;
}

uint64_t step(void) {
    for (int i = 0; i + 4 <= count; i += 4)
        kernel(out + i, a + i, b + i, i / 4 % 4 + 1);
    return 0;
}
