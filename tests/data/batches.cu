/* cuBLAS's batches by pointers for f32, on a real GPU, with the faults of support/emulated_toolkit/cublas_v2.h. */
#include <string>
typedef float *const *table;
static const std::string fault = FAULT;
static cudaStream_t stream;

__global__ void planted(int ta, int tb, long m, long n, long k, float alpha, table a, long lda, table b, long ldb, float beta,
                        table c, long ldc, long entries, bool two_pointers) {
    for (long x = blockIdx.x * 256 + threadIdx.x; x < m * n * entries; x += gridDim.x * 256) {
        const long i = x % m, j = x / m % n, e = x / m / n;
        const float *left = a[e], *right = b[e - (two_pointers && e > 1)];
        float sum = 0, *out = c[e] + i + j * ldc;
        for (long l = 0; l < k; l++) sum += left[ta ? i * lda + l : i + l * lda] * right[tb ? l * ldb + j : l + j * ldb];
        *out = alpha * sum + (beta ? beta * *out : 0);
    }
}

template <class Int>
static int grouped(int *ta, int *tb, Int *m, Int *n, Int *k, float *alpha, table a, Int *lda, table b, Int *ldb, float *beta, table c,
                   Int *ldc, Int count, Int *sizes) {
    for (Int g = 0, p = 0; g < count; p += m[g] || fault != "skips_empty" ? sizes[g] : 0, g++) {
        const Int rows = fault == "last_m" && g > 1 && m[g - 1] && m[g - 1] < m[g] ? m[g - 1] : m[g];
        planted<<<1024, 256, 0, stream>>>(ta[g], tb[g], rows, n[g], k[g], alpha[g], a + p, lda[g], b + p, ldb[g], beta[g], c + p, ldc[g],
                                          sizes[g], fault == "two_pointers");
    }
    return 0;
}

enum { NOT_SUPPORTED = 15, COMPUTE_32F = 68 };
#define CUBLAS(suffix, Int) \
    int cublasGemmBatched##suffix(void *, int ta, int tb, Int m, Int n, Int k, float *alpha, table a, int type, Int lda, table b, int, \
                                  Int ldb, float *beta, table c, int, Int ldc, Int batch, int compute, int) { \
        if (type || compute != COMPUTE_32F) return NOT_SUPPORTED; \
        return grouped<Int>(&ta, &tb, &m, &n, &k, alpha, a, &lda, b, &ldb, beta, c, &ldc, 1, &batch); \
    } \
    int cublasGemmGroupedBatched##suffix(void *, int *ta, int *tb, Int *m, Int *n, Int *k, float *alpha, table a, int type, Int *lda, \
                                         table b, int, Int *ldb, float *beta, table c, int, Int *ldc, Int count, Int *sizes, int compute) { \
        if (type || compute != COMPUTE_32F) return NOT_SUPPORTED; \
        return grouped<Int>(ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count, sizes); \
    }

extern "C" {
CUBLAS(Ex, int)
CUBLAS(Ex_64, long)
int cublasSetStream_v2(void *, cudaStream_t ours) { return stream = ours, 0; }
int cublasGetProperty(int, int *value) { return *value = 13, 0; }
const char *cublasGetStatusName(int) { return "CUBLAS_STATUS_NOT_SUPPORTED"; }
}
