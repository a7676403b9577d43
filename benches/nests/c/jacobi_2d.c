// Jacobi's method for Laplace's equation, back and forth between two grids.

#include "kernel.h"

static void relax(double *to, const double *from, int h, int w) {
    for (int y = 1; y < h - 1; y++)
        for (int x = 1; x < w - 1; x++)
            to[y * w + x] = 0.25 * (from[(y - 1) * w + x] + from[y * w + x - 1] +
                                    from[y * w + x + 1] + from[(y + 1) * w + x]);
}

KERNEL void kernel(double *even, double *odd, int h, int w, int steps) {
    for (int t = 0; t < steps; t += 2) {
        relax(odd, even, h, w);
        relax(even, odd, h, w);
    }
}

static double *even, *odd;
static int height, width, steps;

void prepare(int n) {
    height = n, width = n + n / 16, steps = n / 6 + 4;
    even = random_doubles(height * width, 100);
    odd = random_doubles(height * width, 100);
}

uint64_t step(void) {
    kernel(even, odd, height, width, steps);
    return 0;
}
