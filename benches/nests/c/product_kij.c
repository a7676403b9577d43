// A product as a sum of outer products, with unsigned counters.

#include "kernel.h"

KERNEL void kernel(double *c, const double *a, const double *b, size_t m, size_t p, size_t n) {
    for (size_t k = 0; k < p; k++)
        for (size_t i = 0; i < m; i++)
            for (size_t j = 0; j < n; j++)
                c[i * n + j] += a[i * p + k] * b[k * n + j];
}

static double *a, *b, *c;
static int rows, inner, columns;

void prepare(int n) {
    rows = n, inner = n + n / 16 + 1, columns = n - n / 16;
    a = random_doubles(rows * inner, 1);
    b = random_doubles(inner * columns, 1);
    c = random_doubles(rows * columns, 1);
}

uint64_t step(void) {
    kernel(c, a, b, rows, inner, columns);
    return 0;
}
