// A product in the order that suits Fortran, on arrays that are stored by rows.

#include "kernel.h"

KERNEL void kernel(double *c, const double *a, const double *b, int m, int p, int n) {
    for (int j = 0; j < n; j++)
        for (int k = 0; k < p; k++)
            for (int i = 0; i < m; i++)
                c[i * n + j] += a[i * p + k] * b[k * n + j];
}

#include "product.h"
