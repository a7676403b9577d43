// The covariance of each pair of features, which are the columns of a table of samples.

#include "kernel.h"

KERNEL void kernel(double *cov, double *mean, const double *x, int samples, int features) {
    for (int f = 0; f < features; f++) {
        mean[f] = 0;
        for (int s = 0; s < samples; s++)
            mean[f] += x[s * features + f];
        mean[f] /= samples;
    }
    for (int f = 0; f < features; f++)
        for (int g = 0; g <= f; g++) {
            double sum = 0;
            for (int s = 0; s < samples; s++)
                sum += (x[s * features + f] - mean[f]) * (x[s * features + g] - mean[g]);
            cov[f * features + g] = cov[g * features + f] = sum / (samples - 1);
        }
}

static double *cov, *mean, *x;
static int samples, features;

void prepare(int n) {
    samples = n + 2, features = n;
    cov = random_doubles(n * n, 1);
    mean = random_doubles(n, 1);
    x = random_doubles(samples * features, 10);
}

uint64_t step(void) {
    kernel(cov, mean, x, samples, features);
    return 0;
}
