// A product as a sum of outer products, with unsigned counters.

#include "kernel.h"

KERNEL void kernel(double *c, const double *a, const double *b, size_t m, size_t p, size_t n) {
    for (size_t k = 0; k < p; k++)
        for (size_t i = 0; i < m; i++)
            for (size_t j = 0; j < n; j++)
                c[i * n + j] += a[i * p + k] * b[k * n + j];
}

#include "product.h"
