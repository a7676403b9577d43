// Loops whose remarks the tests know. A comment marks each line that they look for.

float outside(float) __attribute__((weak));
float outside(float x) { return x * 0.5f; }

static float left[4097], right[4096];

static inline void scale(float *to, const float *from, int n) {
    for (int i = 0; i < n; i++) // scale
        to[i] = from[i] * 1.5f;
}

__attribute__((noinline)) float energy(const float *a, int n) {
    float sum = 0;
    for (int i = 0; i < n; i++) { // energy
        sum += a[i] * a[i]; // sum
    }
    return sum;
}

__attribute__((noinline)) void step(float *a, const float *b, int n) {
    scale(a, b, n);
    int i = 0;
    while (i < n / 64) { // calling
        a[i] = outside(a[i]); // call <b>&amp;</b>
        i++;
    }
}

__attribute__((export_name("run"))) float run(int n) {
    float total = 0;
#pragma nounroll
    for (int round = 0; round < 40; round++) {
        step(left, right, n);
        if (round % 4 == 0) step(left + 1, left, n);
        total += energy(left, n) + energy(right, n) + energy(left + 1, n);
    }
    return total;
}
