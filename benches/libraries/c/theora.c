// Encodes a clip in which the camera pans and a thing moves across, and decodes each packet.

#include "driver.h"
#include <string.h>
#include <theora/theoradec.h>
#include <theora/theoraenc.h>

enum { WIDTH = 256, HEIGHT = 144, FRAMES = 8, MARGIN = 32, AREA = WIDTH * HEIGHT };

static struct frame {
    uint8_t luma[AREA], blue[AREA / 4], red[AREA / 4];
} clip[FRAMES], decoded[FRAMES];

void prepare(void) {
    const uint8_t *scene = photo(WIDTH + MARGIN, HEIGHT + MARGIN);
    for (int n = 0; n < FRAMES; n++) {
        for (int y = 0; y < HEIGHT; y++) {
            for (int x = 0; x < WIDTH; x++) {
                int across = x - 60 - 5 * n, down = y - 72;
                int is_thing = across * across + down * down < 35 * 35;
                int column = is_thing ? across + 220 : x + 3 * n, row = is_thing ? down + 60 : y + n;
                const uint8_t *rgb = scene + 3 * (row * (WIDTH + MARGIN) + column);
                int luma = (rgb[0] + 2 * rgb[1] + rgb[2]) / 4, half = y / 2 * (WIDTH / 2) + x / 2;
                clip[n].luma[y * WIDTH + x] = 16 + luma * 27 / 32 + random_below(3);
                clip[n].blue[half] = 128 + (rgb[2] - luma) / 2;
                clip[n].red[half] = 128 + (rgb[0] - luma) / 2;
            }
        }
    }
}

static th_dec_ctx *decoder_for(th_enc_ctx *encoder) {
    th_info info;
    th_comment written, read;
    th_setup_info *tables = NULL;
    th_info_init(&info);
    th_comment_init(&written);
    th_comment_init(&read);
    for (ogg_packet packet; th_encode_flushheader(encoder, &written, &packet) > 0;)
        REQUIRE(th_decode_headerin(&info, &read, &tables, &packet) > 0);
    th_dec_ctx *decoder = th_decode_alloc(&info, tables);
    th_setup_free(tables);
    th_comment_clear(&read);
    return decoder;
}

static void keep(uint8_t *to, th_img_plane plane) {
    for (int y = 0; y < plane.height; y++)
        memcpy(to + y * plane.width, plane.data + y * plane.stride, plane.width);
}

void work(void) {
    th_info info;
    th_info_init(&info);
    info.frame_width = info.pic_width = WIDTH;
    info.frame_height = info.pic_height = HEIGHT;
    info.fps_numerator = 25;
    info.fps_denominator = 1;
    info.pixel_fmt = TH_PF_420;
    info.quality = 48;
    th_enc_ctx *encoder = th_encode_alloc(&info);
    REQUIRE(encoder);
    ogg_uint32_t key_interval = 64;
    REQUIRE(th_encode_ctl(encoder, TH_ENCCTL_SET_KEYFRAME_FREQUENCY_FORCE, &key_interval, sizeof key_interval) == 0);
    th_dec_ctx *decoder = decoder_for(encoder);
    REQUIRE(decoder);
    for (int n = 0; n < FRAMES; n++) {
        th_ycbcr_buffer planes = {
            {WIDTH, HEIGHT, WIDTH, clip[n].luma},
            {WIDTH / 2, HEIGHT / 2, WIDTH / 2, clip[n].blue},
            {WIDTH / 2, HEIGHT / 2, WIDTH / 2, clip[n].red},
        };
        ogg_packet packet;
        REQUIRE(th_encode_ycbcr_in(encoder, planes) == 0);
        REQUIRE(th_encode_packetout(encoder, n == FRAMES - 1, &packet) > 0);
        REQUIRE(th_decode_packetin(decoder, &packet, NULL) == 0);
        REQUIRE(th_decode_ycbcr_out(decoder, planes) == 0);
        keep(decoded[n].luma, planes[0]);
        keep(decoded[n].blue, planes[1]);
        keep(decoded[n].red, planes[2]);
    }
    th_encode_free(encoder);
    th_decode_free(decoder);
}

void digest(void) { absorb(decoded, sizeof decoded); }
