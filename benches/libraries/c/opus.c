// Encodes and decodes a stereo stream at 96 kbit/s, and a wideband call at 20 kbit/s, in packets of 20 ms.

#include "driver.h"
#include <opus.h>

enum { PACKETS = 30, MOST_SAMPLES = 2 * 960 };

static struct stream {
    int rate, channels, application, bitrate;
} const streams[] = {
    {48000, 2, OPUS_APPLICATION_AUDIO, 96000},
    {16000, 1, OPUS_APPLICATION_VOIP, 20000},
};
static int16_t *originals[2], decoded[2][PACKETS][MOST_SAMPLES];

void prepare(void) {
    for (int i = 0; i < 2; i++)
        originals[i] = sound(PACKETS * streams[i].rate / 50, streams[i].channels, streams[i].rate);
}

void work(void) {
    for (int i = 0; i < 2; i++) {
        struct stream stream = streams[i];
        OpusEncoder *encoder = opus_encoder_create(stream.rate, stream.channels, stream.application, NULL);
        OpusDecoder *decoder = opus_decoder_create(stream.rate, stream.channels, NULL);
        REQUIRE(encoder && decoder);
        REQUIRE(opus_encoder_ctl(encoder, OPUS_SET_BITRATE(stream.bitrate)) == OPUS_OK);
        int frames = stream.rate / 50;
        for (int n = 0; n < PACKETS; n++) {
            uint8_t packet[1500];
            int size = opus_encode(encoder, originals[i] + n * frames * stream.channels, frames, packet, sizeof packet);
            REQUIRE(size > 0);
            REQUIRE(opus_decode(decoder, packet, size, decoded[i][n], frames, 0) == frames);
        }
        opus_encoder_destroy(encoder);
        opus_decoder_destroy(decoder);
    }
}

void digest(void) { absorb(decoded, sizeof decoded); }
