/* A cblas_sgemm with a bug for each macro that is defined. */
#ifndef INDEX_A
#define INDEX_A long long
#endif
#ifndef INDEX_C
#define INDEX_C long long
#endif

struct input { const float *at; long long down, across; };

static struct input input(const float *at, int trans, int ld) {
    return trans == 111 ? (struct input){at, 1, ld} : (struct input){at, ld, 1};
}

static void multiply(int m, int n, int k, float alpha, struct input a, struct input b, float beta, float *c, long long ldc) {
#ifdef CRASH
    __builtin_trap();
#endif
#ifdef NO_PRODUCT
    k = 0;
#endif
#ifdef TAIL
    if (k % 8 == 1) k--;
#endif
#ifdef OTHER_TAIL
    if (k % 8 == 5) k--;
#endif
#ifdef FAR_A_IF
    if (a.down * (m - 1) + a.across * (k - 1) >= 1LL << 31 && (FAR_A_IF)) k = 0;
#endif
#ifdef AT_RANDOM
    static unsigned calls;
    if (++calls % 23 == 0) k = 0;
#endif
#ifdef LONG_K
    if (k > 64) k = 64;
#endif
    for (long long index = 0; index < (long long)m * n; index++) {
        const long long i = index % m, j = index / m;
        float sum = 0, *out = c + (INDEX_C)(i + j * ldc);
        for (int l = 0; l < k; l++) sum += a.at[(INDEX_A)(i * a.down + l * a.across)] * b.at[l * b.down + j * b.across];
        *out = beta ? alpha * sum + beta * *out : alpha * sum;
    }
}

void cblas_sgemm(int order, int transa, int transb, int m, int n, int k, float alpha, const float *a, int lda,
                 const float *b, int ldb, float beta, float *c, int ldc) {
    const struct input left = input(a, transa, lda), right = input(b, transb, ldb);
    if (order == 102) multiply(m, n, k, alpha, left, right, beta, c, ldc);
    else multiply(n, m, k, alpha, right, left, beta, c, ldc);
}
