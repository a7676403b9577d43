// Sums floats. The order of the additions is part of the result.

#include "kernel.h"

KERNEL float kernel(const float *values, int n) {
    float sum = 0;
    for (int i = 0; i < n; i++)
        sum += values[i];
    return sum;
}

static float *values;
static int count;

void prepare(int n) {
    values = random_floats(n, 1);
    count = n;
}

uint64_t step(void) {
    return (int64_t)(kernel(values, count) * 1e9f);
}
