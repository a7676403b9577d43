// Encodes and decodes a telephone call as GSM 06.10.

#include "driver.h"
#include <gsm.h>

enum { FRAME = 160, FRAMES = 500 };
static int16_t *speech, decoded[FRAMES][FRAME];
static gsm_frame packets[FRAMES];

void prepare(void) { speech = sound(FRAMES * FRAME, 1, 8000); }

void work(void) {
    gsm encoder = gsm_create(), decoder = gsm_create();
    REQUIRE(encoder && decoder);
    for (int n = 0; n < FRAMES; n++) {
        gsm_encode(encoder, speech + n * FRAME, packets[n]);
        REQUIRE(gsm_decode(decoder, packets[n], decoded[n]) == 0);
    }
    gsm_destroy(encoder);
    gsm_destroy(decoder);
}

void digest(void) {
    absorb(packets, sizeof packets);
    absorb(decoded, sizeof decoded);
}
