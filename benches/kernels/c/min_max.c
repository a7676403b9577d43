// Finds the range of an array.

#include "kernel.h"

KERNEL void kernel(const int32_t *values, int n, int32_t *min, int32_t *max) {
    int32_t low = INT32_MAX, high = INT32_MIN;
    for (int i = 0; i < n; i++) {
        if (values[i] < low)
            low = values[i];
        if (values[i] > high)
            high = values[i];
    }
    *min = low;
    *max = high;
}

static int32_t *values;
static int count;

void prepare(int n) {
    values = random_bytes(n * sizeof *values);
    count = n;
}

uint64_t step(void) {
    int32_t min, max;
    kernel(values, count, &min, &max);
    return (uint64_t)min * 65599 + max;
}
