// One step of the heat equation on a rod.

#include "kernel.h"

KERNEL void kernel(double *next, const double *u, int n, double k) {
    for (int i = 1; i < n - 1; i++)
        next[i] = u[i] + k * (u[i - 1] - 2 * u[i] + u[i + 1]);
}

static double *after, *before;
static int count;

void prepare(int n) {
    before = random_doubles(n, 100);
    after = random_doubles(n, 100);
    count = n;
}

uint64_t step(void) {
    kernel(after, before, count, 0.1);
    return 0;
}
