/* Lets a grid-stride CUDA kernel compile as host C++ and run as one thread for each blockIdx.y. */
#define __device__
#define __global__
#define __grid_constant__
struct dim { unsigned x, y; };
struct ulonglong2 { unsigned long long x, y; };
struct int4 { int x, y, z, w; };
static int __dp4a(int a, int b, int sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (signed char)(a >> shift) * (signed char)(b >> shift);
    return sum;
}
static const dim threadIdx = {0, 0}, blockDim = {1, 1}, gridDim = {1, 1};
dim blockIdx;
template <class T> static void atomicAdd(T *at, T x) { *at += x; }
template <class T> static void atomicMin(T *at, T x) { if (x < *at) *at = x; }
