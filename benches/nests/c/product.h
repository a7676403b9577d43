// The data of the products that differ only in their loops. Include it after the kernel.

static double *a, *b, *c;
static int rows, inner, columns;

void prepare(int n) {
    rows = n, inner = n + n / 16 + 1, columns = n - n / 16;
    a = random_doubles(rows * inner, 1);
    b = random_doubles(inner * columns, 1);
    c = random_doubles(rows * columns, 1);
}

uint64_t step(void) {
    kernel(c, a, b, rows, inner, columns);
    return 0;
}
