/* The correct GEMM that `gemmfuzz selftest` plants its faults in, one output at a time. Follows elements.h. */
enum { PLAIN, STAGGER_8, STAGGER_24, STAGGER_32, SPLIT_K }; /* its algorithms */
enum { TILE_M = 256, TILE_N = 64, MIN_STEPS = 4, STAGE = 16 };

/* These two mirror the layouts in targets/planted.py. With `by_rows`, ld steps from one row to the next. */
struct matrix { char *at; i64 dtype, by_rows, conjugate, ld, step, stride; };
struct gemm {
    i64 m, n, k, batch, alpha, alpha_imaginary, beta, beta_imaginary, relu, separate_d, algorithm, splits, call, block_scales;
    struct matrix a, b, c, d, bias, aux, scales, scale_a, scale_b, workspace; /* without `separate_d`, d is c */
};
struct output { i64 member, i, j; };
struct number { double real, imaginary; };

ANYWHERE i64 size(struct matrix x) { return element_size(x.dtype); }
ANYWHERE i64 down(struct matrix x) { return (x.by_rows ? x.ld : x.step) * size(x); }
ANYWHERE i64 across(struct matrix x) { return (x.by_rows ? x.step : x.ld) * size(x); }

ANYWHERE char *address(struct matrix x, i64 member, i64 i, i64 j) {
    return x.at + member * x.stride * size(x) + i * down(x) + j * across(x);
}

ANYWHERE struct number get(struct matrix x, const char *at) {
    const double imaginary = parts(x.dtype) == 2 ? load(x.dtype, at + part_size(x.dtype)) : 0;
    const struct number got = {load(x.dtype, at), x.conjugate ? -imaginary : imaginary};
    return got;
}

ANYWHERE struct number plus(struct number x, struct number y) {
    x.real += y.real, x.imaginary += y.imaginary;
    return x;
}

ANYWHERE struct number scaled(struct number x, i64 real, i64 imaginary) {
    struct number y = {real * x.real, real * x.imaginary};
    if (imaginary) y.real -= imaginary * x.imaginary, y.imaginary += imaginary * x.real;
    return y;
}

/* Of term `l` of a row of A or a column of B. Block scales lie along the output's lines, or else are for 128 of them. */
ANYWHERE double scale(struct gemm g, struct matrix x, i64 is_b, i64 line, i64 l) {
    const i64 block = g.block_scales ? l / 128 : 0, own = x.by_rows == is_b ? line : line / 128;
    return load(F32, is_b ? address(x, 0, block, own) : address(x, 0, own, block));
}

ANYWHERE struct number terms(struct gemm g, struct output o, i64 from, i64 to) {
    const char *a = address(g.a, o.member, o.i, from), *b = address(g.b, o.member, from, o.j);
    const i64 a_next = across(g.a), b_next = down(g.b), is_complex = parts(g.a.dtype) == 2;
    struct number sum = {0, 0};
    for (i64 l = from; l < to; l++, a += a_next, b += b_next) {
        struct number x = get(g.a, a), y = get(g.b, b);
        if (g.scale_a.at) x.real *= scale(g, g.scale_a, 0, o.i, l), y.real *= scale(g, g.scale_b, 1, o.j, l);
        sum.real += x.real * y.real - x.imaginary * y.imaginary;
        if (is_complex) sum.imaginary += x.real * y.imaginary + x.imaginary * y.real;
    }
    return sum;
}

/* A GPU thread waits for each load in turn, unless the compiler knows the type and so can start several at once. */
ANYWHERE struct number dot(struct gemm g, struct output o, i64 from, i64 to) {
#ifdef __CUDA_ARCH__
#define AS(type) if (g.a.dtype == type && g.b.dtype == type && !g.scale_a.at) \
    return g.a.dtype = g.b.dtype = type, g.scale_a.at = 0, terms(g, o, from, to);
    AS(F32) AS(F64) AS(F16) AS(BF16) AS(C64) AS(C128) AS(I8) AS(I32) AS(E4M3)
#endif
    return terms(g, o, from, to);
}

ANYWHERE i64 depth(struct gemm g) { return g.algorithm == STAGGER_8 ? 8 : g.algorithm == STAGGER_24 ? 24 : 32; }

/* To spread memory traffic, each workgroup starts its k loop some steps in, each of `step` bytes, and wraps round. */
ANYWHERE struct number staggered(struct gemm g, struct output o, i64 step) {
    const i64 steps = g.k / depth(g), whole = steps * depth(g);
    const i64 stagger = steps >= MIN_STEPS ? (o.i / TILE_M + o.j / TILE_N) % MIN_STEPS : 0, start = stagger * depth(g);
    const struct number rest = plus(dot(g, o, 0, start), dot(g, o, whole, g.k));
    g.a.at += stagger * step - start * across(g.a);
    return plus(dot(g, o, start, whole), rest);
}

/* Each split takes `share` terms, in whole stages, and passes its sum through the workspace. */
ANYWHERE struct number split(struct gemm g, struct output o, i64 share) {
    volatile struct number *slots = (struct number *)g.workspace.at + ((o.member * g.n + o.j) * g.m + o.i) * g.splits;
    struct number sum = {0, 0};
    share = (share + STAGE - 1) / STAGE * STAGE;
    for (i64 s = 0; s < g.splits; s++) {
        const struct number part = dot(g, o, s * share, (s + 1) * share < g.k ? (s + 1) * share : g.k);
        slots[s].real = part.real, slots[s].imaginary = part.imaginary;
    }
    for (i64 s = 0; s < g.splits; s++) sum.real += slots[s].real, sum.imaginary += slots[s].imaginary;
    return sum;
}

ANYWHERE struct number product(struct gemm g, struct output o) {
    if (g.algorithm == PLAIN) return dot(g, o, 0, g.k);
    return g.algorithm == SPLIT_K ? split(g, o, (g.k + g.splits - 1) / g.splits) : staggered(g, o, across(g.a) * depth(g));
}

ANYWHERE struct number before_relu(struct gemm g, struct output o, struct number sum) {
    sum = scaled(sum, g.alpha, g.alpha_imaginary);
    if (g.scales.at) sum.real *= load(F32, address(g.scales, 0, 0, 0)) * load(F32, address(g.scales, 0, 0, 1));
    if (g.beta || g.beta_imaginary)
        sum = plus(sum, scaled(get(g.c, address(g.c, o.member, o.i, o.j)), g.beta, g.beta_imaginary));
    if (g.bias.at) sum.real += load(g.bias.dtype, address(g.bias, o.member, o.i, 0));
    if (g.scales.at) sum.real *= load(F32, address(g.scales, 0, 0, 2));
    return sum;
}

/* On the GPU, several threads share each word of the mask. */
ANYWHERE void set_bit(char *byte, int bit, int value) {
#ifdef __CUDA_ARCH__
    unsigned *word = (unsigned *)(byte - (u64)byte % 4);
    const unsigned mask = 1U << ((u64)byte % 4 * 8 + bit);
    if (value) atomicOr(word, mask);
    else atomicAnd(word, ~mask);
#else
    *byte = (char)((*byte & ~(1 << bit)) | value << bit);
#endif
}

ANYWHERE void finish(struct gemm g, struct output o, struct number sum) {
    const struct number result = before_relu(g, o, sum);
    char *at = address(g.d, o.member, o.i, o.j);
    store(g.d.dtype, at, g.relu && result.real < 0 ? 0 : result.real);
    if (parts(g.d.dtype) == 2) store(g.d.dtype, at + part_size(g.d.dtype), result.imaginary);
    if (g.aux.at) set_bit(address(g.aux, o.member, o.i / 8, o.j), o.i % 8, result.real > 0);
}

ANYWHERE void correct(struct gemm g, struct output o) { finish(g, o, product(g, o)); }
