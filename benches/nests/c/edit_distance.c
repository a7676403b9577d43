// The table of edit distances between the prefixes of two texts.

#include "kernel.h"

static int min(int a, int b) {
    return a < b ? a : b;
}

KERNEL void kernel(int m, int n, int table[m + 1][n + 1], const char *a, const char *b) {
    for (int j = 0; j <= n; j++)
        table[0][j] = j;
    for (int i = 1; i <= m; i++) {
        table[i][0] = i;
        for (int j = 1; j <= n; j++) {
            int replace = table[i - 1][j - 1] + (a[i - 1] != b[j - 1]);
            table[i][j] = min(replace, min(table[i - 1][j], table[i][j - 1]) + 1);
        }
    }
}

static void *table;
static char *a, *b;
static int rows, columns;

void prepare(int n) {
    rows = n, columns = n + n / 8;
    table = random_bytes((rows + 1) * (columns + 1) * sizeof(int));
    a = random_text(rows);
    b = random_text(columns);
}

uint64_t step(void) {
    kernel(rows, columns, table, a, b);
    return 0;
}
