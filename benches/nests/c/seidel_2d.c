// Successive over-relaxation for Poisson's equation, in place.

#include "kernel.h"

KERNEL void kernel(int n, double u[n][n], double source[n][n], double omega, int sweeps) {
    for (int sweep = 0; sweep < sweeps; sweep++)
        for (int y = 1; y < n - 1; y++)
            for (int x = 1; x < n - 1; x++) {
                double around = u[y - 1][x] + u[y + 1][x] + u[y][x - 1] + u[y][x + 1];
                u[y][x] += omega * (0.25 * (around - source[y][x]) - u[y][x]);
            }
}

static void *u, *source;
static int size, sweeps;

void prepare(int n) {
    size = n, sweeps = n / 10 + 2;
    u = random_doubles(n * n, 100);
    source = random_doubles(n * n, 1);
}

uint64_t step(void) {
    kernel(size, u, source, 1.5, sweeps);
    return 0;
}
