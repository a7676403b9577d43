// Filters the inside of an image with a square mask of any radius.

#include "kernel.h"

KERNEL void kernel(float *out, const float *in, int width, int height, const float *mask,
                   int radius) {
    int side = 2 * radius + 1;
    for (int y = radius; y < height - radius; y++)
        for (int x = radius; x < width - radius; x++) {
            float sum = 0;
            for (int dy = -radius; dy <= radius; dy++)
                for (int dx = -radius; dx <= radius; dx++)
                    sum += in[(y + dy) * width + x + dx] * mask[(dy + radius) * side + dx + radius];
            out[y * width + x] = sum;
        }
}

static float *out, *in, *mask;
static int width, height, radius;

void prepare(int n) {
    width = n + n / 3, height = n, radius = n < 40 ? 1 : n < 200 ? 2 : 4;
    out = random_floats(width * height, 1);
    in = random_floats(width * height, 1);
    mask = random_floats((2 * radius + 1) * (2 * radius + 1), 1);
}

uint64_t step(void) {
    kernel(out, in, width, height, mask, radius);
    return 0;
}
