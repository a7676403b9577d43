// The mean and the standard deviation of each column of a table.

#include "kernel.h"

KERNEL void kernel(float *mean, float *deviation, const float *table, int rows, int columns) {
    for (int c = 0; c < columns; c++) {
        float sum = 0;
        for (int r = 0; r < rows; r++)
            sum += table[r * columns + c];
        mean[c] = sum / rows;
        float squares = 0;
        for (int r = 0; r < rows; r++) {
            float distance = table[r * columns + c] - mean[c];
            squares += distance * distance;
        }
        deviation[c] = __builtin_sqrtf(squares / rows);
    }
}

static float *mean, *deviation, *table;
static int rows, columns;

void prepare(int n) {
    rows = n + n / 4, columns = n;
    mean = random_floats(columns, 1);
    deviation = random_floats(columns, 1);
    table = random_floats(rows * columns, 100);
}

uint64_t step(void) {
    kernel(mean, deviation, table, rows, columns);
    return 0;
}
