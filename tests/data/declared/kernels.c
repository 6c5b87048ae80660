/* The five starters with declared tensors, for the host. -DFAULT=STRIDE and so on plants one fault in each. */
#include <math.h>
#include <string.h>

typedef long long i64;
enum { NONE, STRIDE, SIZE, INDEX, SCALE, TAIL, ORDER };
#ifndef FAULT
#define FAULT NONE
#endif

/* An offset that a fault holds in 32 bits. */
#define OFFSET(fault, value) (FAULT == (fault) ? (i64)(int)(value) : (i64)(value))
/* A length that a fault cuts to whole vectors, if it has one. */
#define LENGTH(value) (FAULT == TAIL && (value) > 8 ? (value) / 8 * 8 : (value))
/* A row's number that a fault works out from a count of all the elements before it. */
#define ROW(row, width) (OFFSET(SIZE, (row) * (width)) / (width))

static float e4m3(unsigned char bits) {
    static float table[128];
    const int magnitude = bits & 127;
    if (magnitude && !table[magnitude])
        table[magnitude] = magnitude == 127 ? NAN : magnitude < 8 ? ldexpf(magnitude, -9) : ldexpf(8 + (bits & 7), (magnitude >> 3) - 10);
    return bits & 128 ? -table[magnitude] : table[magnitude];
}

static float scaled_dot(const unsigned char *a, const unsigned char *w, const float *a_scales, const float *w_scales, i64 k) {
    float total = 0;
    for (i64 first = 0; first < LENGTH(k); first += 128) {
        const i64 end = first + 128 < LENGTH(k) ? first + 128 : LENGTH(k);
        unsigned char any = 0; /* most of a large call is zeros */
        float sum = 0;
        for (i64 at = first; at < end; at++) any |= a[at] & w[at];
        for (i64 at = first; (any || (a[first] && w[first])) && at < end; at++) sum += e4m3(a[at]) * e4m3(w[at]);
        total += sum * (a_scales ? a_scales[first / 128] : 1) * w_scales[FAULT == SCALE ? 0 : first / 128];
    }
    return total;
}

void rmsnorm(const float *x, const float *weight, float *y, i64 rows, i64 cols, i64 x_row, i64 y_row) {
    for (i64 row = 0; row < rows; row++) {
        const float *own = x + OFFSET(STRIDE, ROW(row, cols) * x_row);
        float squares = 0;
        for (i64 at = 0; at < LENGTH(cols); at++) squares += own[at] * own[at];
        const float scale = 1 / sqrtf(squares / cols + 1e-6f);
        for (i64 at = 0; at < cols; at++) y[row * y_row + at] = own[at] * scale * weight[at];
    }
}

void fp8_matmul(const unsigned char *a, const unsigned char *w, const float *a_scales, const float *w_scales, float *c,
                i64 m, i64 n, i64 k, i64 a_row, i64 w_row, i64 as_row, i64 ws_row, i64 c_row) {
    for (i64 i = 0; i < m; i++)
        for (i64 j = 0; j < n; j++)
            c[i * c_row + j] = scaled_dot(a + i * a_row, w + OFFSET(STRIDE, ROW(j, k) * w_row), a_scales + i * as_row,
                                          w_scales + j / 128 * ws_row, k);
}

void moe_matmul(const unsigned char *a, const unsigned char *w, const int *ids, const float *scales, float *c, i64 m, i64 n,
                i64 k, i64 a_row, i64 w_expert, i64 w_row, i64 s_expert, i64 s_row, i64 c_row) {
    for (i64 i = 0; i < m; i++)
        for (i64 j = 0; j < n; j++)
            c[i * c_row + j] = scaled_dot(a + OFFSET(STRIDE, ROW(i, k) * a_row), w + OFFSET(INDEX, ids[i] * w_expert) + j * w_row,
                                          0, scales + ids[i] * s_expert + j / 128 * s_row, k);
}

void paged_gather(const short *cache, const int *table, short *out, i64 blocks, i64 slots, i64 dim, i64 cache_page,
                  i64 cache_slot, i64 out_row) {
    for (i64 token = 0; token < blocks * slots; token++) {
        const short *page = cache + OFFSET(INDEX, table[token / slots] * cache_page);
        memcpy(out + ROW(token, dim) * out_row, page + OFFSET(STRIDE, token % slots * cache_slot), 2 * LENGTH(dim));
    }
}

void causal_conv1d(const float *x, const float *weight, float *state, float *y, i64 batch, i64 channels, i64 length,
                   i64 x_batch, i64 x_channel, i64 weight_channel, i64 state_batch, i64 state_channel, i64 y_batch,
                   i64 y_channel) {
    for (i64 entry = 0; entry < batch; entry++)
        for (i64 channel = 0; channel < channels; channel++) {
            const float *own = x + entry * x_batch + ROW(channel, length) * x_channel, *taps = weight + channel * weight_channel;
            float *kept = state + OFFSET(STRIDE, entry * state_batch) + channel * state_channel;
            float *out = y + entry * y_batch + channel * y_channel, a = kept[0], b = kept[1], c = kept[2];
            for (i64 at = 0; at < length; a = b, b = c, c = own[at++]) {
                const float terms[] = {a * taps[0], b * taps[1], c * taps[2], own[at] * taps[3]};
                out[at] = FAULT == ORDER ? terms[3] + terms[2] + terms[1] + terms[0] : terms[0] + terms[1] + terms[2] + terms[3];
                if (at < LENGTH(length)) kept[0] = b, kept[1] = c, kept[2] = own[at];
            }
        }
}
