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

#include "product.h"
