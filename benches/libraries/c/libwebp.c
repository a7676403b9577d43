// Encodes a photo as lossy WebP with the default settings, and decodes it for each of a few views.

#include "driver.h"
#include <webp/decode.h>
#include <webp/encode.h>

enum { WIDTH = 480, HEIGHT = 320, VIEWS = 4 };
static uint8_t *original, *file, decoded[4 * WIDTH * HEIGHT];
static size_t file_size;

void prepare(void) { original = photo(WIDTH, HEIGHT); }

void work(void) {
    WebPFree(file);
    file_size = WebPEncodeRGB(original, WIDTH, HEIGHT, 3 * WIDTH, 75, &file);
    REQUIRE(file_size > 0);
    for (int view = 0; view < VIEWS; view++)
        REQUIRE(WebPDecodeRGBAInto(file, file_size, decoded, sizeof decoded, 4 * WIDTH));
}

void digest(void) {
    absorb(file, file_size);
    absorb(decoded, sizeof decoded);
}
