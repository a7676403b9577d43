// A layer of a neural network: a 3 by 3 convolution from every channel to every channel.

#include "kernel.h"

KERNEL void kernel(int channels, int n, float out[channels][n][n], float in[channels][n + 2][n + 2],
                   float weights[channels][channels][3][3], float bias[channels]) {
    for (int to = 0; to < channels; to++)
        for (int y = 0; y < n; y++)
            for (int x = 0; x < n; x++) {
                float sum = bias[to];
                for (int from = 0; from < channels; from++)
                    for (int v = 0; v < 3; v++)
                        for (int u = 0; u < 3; u++)
                            sum += weights[to][from][v][u] * in[from][y + v][x + u];
                out[to][y][x] = sum > 0 ? sum : 0;
            }
}

static void *out, *in, *weights, *bias;
static int channels, size;

void prepare(int n) {
    channels = n / 5 + 3, size = n;
    out = random_floats(channels * n * n, 1);
    in = random_floats(channels * (n + 2) * (n + 2), 1);
    weights = random_floats(channels * channels * 9, 1);
    bias = random_floats(channels, 1);
}

uint64_t step(void) {
    kernel(channels, size, out, in, weights, bias);
    return 0;
}
