// Diffusion in a cube, with two buffers that swap after each step.

#include "kernel.h"

KERNEL void kernel(double *now, double *next, int n, double rate, int steps) {
    for (int t = 0; t < steps; t++) {
        for (int z = 1; z < n - 1; z++)
            for (int y = 1; y < n - 1; y++)
                for (int x = 1; x < n - 1; x++) {
                    int at = (z * n + y) * n + x;
                    double around = now[at - 1] + now[at + 1] + now[at - n] + now[at + n] +
                                    now[at - n * n] + now[at + n * n];
                    next[at] = now[at] + rate * (around - 6 * now[at]);
                }
        double *last = now;
        now = next;
        next = last;
    }
}

static double *now, *next;
static int size, steps;

void prepare(int n) {
    size = n, steps = 2 * (n / 4 + 1);
    now = random_doubles(n * n * n, 100);
    next = random_doubles(n * n * n, 100);
}

uint64_t step(void) {
    kernel(now, next, size, 0.1, steps);
    return 0;
}
