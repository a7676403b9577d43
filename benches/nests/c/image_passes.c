// Two passes over an image: one subtracts its background, and the next adds to a running exposure.

#include "kernel.h"

KERNEL void kernel(float *signal, float *exposure, const float *image, const float *background,
                   int h, int w) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++)
            signal[y * w + x] = image[y * w + x] - background[y * w + x];
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++)
            exposure[y * w + x] += signal[y * w + x] * image[y * w + x];
}

static float *signal, *exposure, *image, *background;
static int height, width;

void prepare(int n) {
    height = n, width = n + n / 8;
    signal = random_floats(height * width, 1);
    exposure = random_floats(height * width, 1);
    image = random_floats(height * width, 1);
    background = random_floats(height * width, 1);
}

uint64_t step(void) {
    kernel(signal, exposure, image, background, height, width);
    return 0;
}
