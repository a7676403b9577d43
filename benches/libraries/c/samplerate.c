// Converts 16-bit stereo from 44.1 to 48 kHz at medium quality, and mono from 48 to 16 kHz at the fastest.

#include "driver.h"
#include <samplerate.h>

enum { FRAMES = 24000, ROOM = 3 * FRAMES };

static struct conversion {
    int channels, from, to, converter;
} const conversions[] = {
    {2, 44100, 48000, SRC_SINC_MEDIUM_QUALITY},
    {1, 48000, 16000, SRC_SINC_FASTEST},
};
static int16_t *originals[2], converted[2][ROOM];

void prepare(void) {
    for (int i = 0; i < 2; i++)
        originals[i] = sound(FRAMES, conversions[i].channels, conversions[i].from);
}

void work(void) {
    static float input[ROOM], output[ROOM];
    for (int i = 0; i < 2; i++) {
        struct conversion conversion = conversions[i];
        src_short_to_float_array(originals[i], input, FRAMES * conversion.channels);
        SRC_DATA data = {
            .data_in = input,
            .data_out = output,
            .input_frames = FRAMES,
            .output_frames = ROOM / conversion.channels,
            .src_ratio = (double)conversion.to / conversion.from,
        };
        REQUIRE(src_simple(&data, conversion.converter, conversion.channels) == 0);
        src_float_to_short_array(output, converted[i], data.output_frames_gen * conversion.channels);
    }
}

void digest(void) { absorb(converted, sizeof converted); }
