/* A GEMM on contiguous, row-major batches, in which one offset wraps. Follows definitions of PLACE and WRAP. */
typedef long long i64;

enum { NOWHERE, IN_A, IN_B, IN_C, IN_BATCH };

#define INT_ELEMENTS(x, size) ((i64)(int)(x))
#define UNSIGNED_ELEMENTS(x, size) ((i64)(unsigned)(x))
#define INT_BYTES(x, size) ((i64)(int)((x) * (size)) / (size))
#define UNSIGNED_BYTES(x, size) ((i64)(unsigned)((x) * (size)) / (size))

#define AT(place, x) (PLACE == place ? WRAP(x, (i64)sizeof *a) : (x))
#define ROW_OF_A(z, i) (a + AT(IN_BATCH, (z) * m * k) + AT(IN_A, (i) * k))
#define ROW_OF_B(z, l) (b + AT(IN_BATCH, (z) * k * n) + AT(IN_B, (l) * n))
#define ROW_OF_C(z, i) (c + AT(IN_BATCH, (z) * m * n) + AT(IN_C, (i) * n))
#define PARAMETERS(T) const T *__restrict a, const T *__restrict b, T *__restrict c, i64 batch, i64 m, i64 n, i64 k

#ifdef __CUDACC__
#define GEMM(name, T) \
    extern "C" __global__ void name(PARAMETERS(T)) { \
        for (i64 at = blockIdx.x * (i64)blockDim.x + threadIdx.x; at < batch * m * n; at += gridDim.x * blockDim.x) { \
            const i64 z = at / n / m, i = at / n % m, j = at % n; \
            T sum = 0; \
            for (i64 l = 0; l < k; l++) sum += ROW_OF_A(z, i)[l] * ROW_OF_B(z, l)[j]; \
            ROW_OF_C(z, i)[j] = sum; \
        } \
    }
#else
/* Its innermost loop runs along the longer of n and k, where the compiler's vectors are of use. */
#define GEMM(name, T) \
    void name(PARAMETERS(T)) { \
        for (i64 z = 0; z < batch; z++) \
            for (i64 i = 0; i < m; i++) { \
                const T *row = ROW_OF_A(z, i); \
                T *out = ROW_OF_C(z, i); \
                for (i64 j = 0; j < n && n < 8; j++) { \
                    T sum = 0; \
                    if (n == 1) for (i64 l = 0; l < k; l++) sum += row[l] * ROW_OF_B(z, l)[0]; \
                    else for (i64 l = 0; l < k; l++) sum += row[l] * ROW_OF_B(z, l)[j]; \
                    out[j] = sum; \
                } \
                for (i64 l = 0; l < k && n >= 8; l++) { \
                    const T *terms = ROW_OF_B(z, l); \
                    if (l) for (i64 j = 0; j < n; j++) out[j] += row[l] * terms[j]; \
                    else for (i64 j = 0; j < n; j++) out[j] = row[l] * terms[j]; \
                } \
            } \
    }
#endif

GEMM(float32, float)
GEMM(int16, short)
