/* The planted GEMM as a column-major CBLAS library. Follows planted.h. */
#define CBLAS_GEMM(name, type, dtype)                                                                          \
    void name(int order, int transa, int transb, int m, int n, int k, type alpha, const char *a, int lda,      \
              const char *b, int ldb, type beta, char *c, int ldc) {                                           \
        struct gemm g = {transa != 111, transb != 111, m, n, k, lda, ldb, ldc, dtype, dtype, alpha, beta, a, b, c}; \
        for (long long j = 0; j < n; j++)                                                                      \
            for (long long i = 0; i < m; i++) planted_output(g, i, j);                                         \
    }

CBLAS_GEMM(cblas_sgemm, float, F32)
CBLAS_GEMM(cblas_dgemm, double, F64)
