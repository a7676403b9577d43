// A product of variable-length arrays, in the worst order.

#include "kernel.h"

KERNEL void kernel(int m, int p, int n, double c[restrict m][n], double a[restrict m][p],
                   double b[restrict p][n]) {
    for (int k = 0; k < p; k++)
        for (int j = 0; j < n; j++)
            for (int i = 0; i < m; i++)
                c[i][j] += a[i][k] * b[k][j];
}

static void *a, *b, *c;
static int rows, inner, columns;

void prepare(int n) {
    rows = n, inner = n + n / 16 + 1, columns = n - n / 16;
    a = random_doubles(rows * inner, 1);
    b = random_doubles(inner * columns, 1);
    c = random_doubles(rows * columns, 1);
}

uint64_t step(void) {
    kernel(rows, inner, columns, c, a, b);
    return 0;
}
