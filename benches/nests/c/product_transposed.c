// A product with a transposed matrix: each element is the dot product of two rows.

#include "kernel.h"

static double dot(const double *x, const double *y, int n) {
    double sum = 0;
    while (n--)
        sum += *x++ * *y++;
    return sum;
}

KERNEL void kernel(double *c, const double *a, const double *b, int m, int p, int n) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++)
            *c++ = dot(a + i * p, b + j * p, p);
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
