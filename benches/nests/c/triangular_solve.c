// Solves L X = B, for many right-hand sides.

#include "kernel.h"

KERNEL void kernel(double *x, const double *lower, const double *b, int n, int sides) {
    for (int s = 0; s < sides; s++)
        for (int i = 0; i < n; i++) {
            double rest = b[i * sides + s];
            for (int k = 0; k < i; k++)
                rest -= lower[i * n + k] * x[k * sides + s];
            x[i * sides + s] = rest / lower[i * n + i];
        }
}

static double *x, *lower, *b;
static int size, sides;

void prepare(int n) {
    size = n, sides = n - n / 8;
    x = random_doubles(n * sides, 1);
    b = random_doubles(n * sides, 1);
    lower = random_doubles(n * n, 1);
    for (int i = 0; i < n; i++)
        lower[i * n + i] += n + 1;
}

uint64_t step(void) {
    kernel(x, lower, b, size, sides);
    return 0;
}
