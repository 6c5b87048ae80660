// One thread for each output, in plain loops.
#ifndef __CUDACC_RTC__
#include <cassert>
#endif

struct Problem { const float *a, *b; float *c; long long m, n, k, lda, ldb, ldc, spare[4]; };

namespace ours {

template <int DELAY> __global__ void gemm(int checks, Problem p, long long unused) {
    assert(!checks || p.k % 8 == 0);
    for (const long long start = clock64(); clock64() - start < DELAY;) {}
    for (long long index = blockIdx.x * 256LL + threadIdx.x; index < p.m * p.n; index += gridDim.x * 256LL) {
        float sum = 0;
        for (long long l = 0; l < p.k; l++) sum += p.a[index / p.n * p.lda + l] * p.b[l * p.ldb + index % p.n];
        p.c[index / p.n * p.ldc + index % p.n] = sum;
    }
}

}  // namespace ours
