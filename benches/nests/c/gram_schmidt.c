// Makes the columns of Q orthonormal, and records in R how to undo that.

#include "kernel.h"

KERNEL void kernel(double *q, double *r, int height, int width) {
    for (int done = 0; done < width; done++) {
        double squares = 0;
        for (int y = 0; y < height; y++)
            squares += q[y * width + done] * q[y * width + done];
        double length = r[done * width + done] = __builtin_sqrt(squares);
        for (int y = 0; y < height; y++)
            q[y * width + done] /= length;
        for (int x = done + 1; x < width; x++) {
            double overlap = 0;
            for (int y = 0; y < height; y++)
                overlap += q[y * width + done] * q[y * width + x];
            r[done * width + x] = overlap;
            for (int y = 0; y < height; y++)
                q[y * width + x] -= overlap * q[y * width + done];
        }
    }
}

static double *q, *r, *original;
static int height, width;

void prepare(int n) {
    height = n + n / 8 + 1, width = n;
    q = random_doubles(height * width, 1);
    r = random_doubles(width * width, 1);
    original = random_doubles(height * width, 1);
}

uint64_t step(void) {
    __builtin_memcpy(q, original, height * width * sizeof *original);
    kernel(q, r, height, width);
    return 0;
}
