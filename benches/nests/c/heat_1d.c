// Heat along a rod, in two buffers that change roles after each step.

#include "kernel.h"

KERNEL double *kernel(double *now, double *next, int n, int steps) {
    for (int t = 0; t < steps; t++) {
        for (int x = 1; x < n - 1; x++)
            next[x] = now[x] + 0.2 * (now[x - 1] + now[x + 1] - 2 * now[x]);
        double *old = now;
        now = next, next = old;
    }
    return now;
}

static double *even, *odd;
static int length, steps;

void prepare(int n) {
    length = n, steps = n / 1000 + 13;
    even = random_doubles(n, 100);
    odd = random_doubles(n, 100);
}

uint64_t step(void) {
    return kernel(even, odd, length, steps) == odd;
}
