// A product that clears each row, and then adds multiples of rows to it.

#include "kernel.h"

KERNEL void kernel(double *c, const double *a, const double *b, int m, int p, int n) {
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++)
            c[i * n + j] = 0;
        for (int k = 0; k < p; k++) {
            double factor = a[i * p + k];
            for (int j = 0; j < n; j++)
                c[i * n + j] += factor * b[k * n + j];
        }
    }
}

#include "product.h"
