// Heat in a rod: each step computes a new array, and copies it back.

#include "kernel.h"

KERNEL void kernel(double *u, double *next, int n, int steps) {
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            next[i] = 0.5 * u[i] + 0.25 * (u[i - 1] + u[i + 1]);
        for (int i = 1; i < n - 1; i++)
            u[i] = next[i];
    }
}

static double *u, *next;
static int size, steps;

void prepare(int n) {
    size = n, steps = n < 1000 ? n / 3 : 500;
    u = random_doubles(n, 100);
    next = random_doubles(n, 100);
}

uint64_t step(void) {
    kernel(u, next, size, steps);
    return 0;
}
