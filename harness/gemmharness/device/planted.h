/* The GEMM that `gemmfuzz selftest` hunts in, one output at a time. Follows elements.h.
 *
 * DEPTH is the number of terms in one step of the k loop. To spread memory traffic, each workgroup starts its loop
 * some steps in and wraps round. With SIGNED_STAGGER, that start is worked out from a step held in a signed 32-bit
 * integer: the fault of hipBLASLt's ROCM-31230. It needs a second workgroup and at least MIN_STEPS steps. */
enum { TILE_M = 256, TILE_N = 64, MIN_STEPS = 4 };

struct gemm {
    long long transa, transb, m, n, k, lda, ldb, ldc, dtype, out_dtype, alpha, beta;
    const char *a, *b;
    char *c;
};

ANYWHERE void planted_output(struct gemm g, long long i, long long j) {
    const long long size = element_size(g.dtype), steps = g.k / DEPTH;
    const long long a_next = (g.transa ? 1 : g.lda) * size, b_next = (g.transb ? g.ldb : 1) * size;
    const char *a = g.a + i * (g.transa ? g.lda : 1) * size, *b = g.b + j * (g.transb ? 1 : g.ldb) * size;

    const long long workgroup = i / TILE_M + j / TILE_N;
    const long long stagger = steps >= MIN_STEPS ? workgroup % MIN_STEPS : 0;
    long long step = a_next * DEPTH;
#if SIGNED_STAGGER
    step = (int)step;
#endif
    double sum = 0;
    for (long long done = 0, l = stagger * DEPTH, at = stagger * step; done < steps * DEPTH; done++) {
        sum += load(g.dtype, a + at) * load(g.dtype, b + l * b_next);
        at += a_next;
        if (++l == steps * DEPTH) l = at = 0;
    }
    for (long long l = steps * DEPTH; l < g.k; l++) sum += load(g.dtype, a + l * a_next) * load(g.dtype, b + l * b_next);

    char *c = g.c + (i + j * g.ldc) * element_size(g.out_dtype);
    store(g.out_dtype, c, g.alpha * sum + (g.beta ? g.beta * load(g.out_dtype, c) : 0));
}
