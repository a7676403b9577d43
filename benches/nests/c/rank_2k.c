// Damps the upper triangle of C, and adds X Y' + Y X' to it.

#include "kernel.h"

KERNEL void kernel(int n, int rank, double c[n][n], double x[n][rank], double y[n][rank],
                   double damping) {
    for (int r = 0; r < n; r++) {
        for (int s = r; s < n; s++)
            c[r][s] *= damping;
        for (int k = 0; k < rank; k++)
            for (int s = r; s < n; s++)
                c[r][s] += x[r][k] * y[s][k] + y[r][k] * x[s][k];
    }
}

static void *x, *y, *c;
static int size, rank;

void prepare(int n) {
    size = n, rank = n + n / 8;
    x = random_doubles(n * rank, 1);
    y = random_doubles(n * rank, 1);
    c = random_doubles(n * n, 1);
}

uint64_t step(void) {
    kernel(size, rank, c, x, y, 0.5);
    return 0;
}
