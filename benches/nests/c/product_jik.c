// A product by columns, with the sum in a variable.

#include "kernel.h"

KERNEL void kernel(double *c, const double *a, const double *b, int m, int p, int n) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
            double sum = 0;
            for (int k = 0; k < p; k++)
                sum += a[i * p + k] * b[k * n + j];
            c[i * n + j] = sum;
        }
}

#include "product.h"
