/* The CUDA runtime on the host, as far as reproducers use it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define __host__
#define __device__
#define __global__
static const struct { unsigned x; } threadIdx = {0}, blockIdx = {0}, blockDim = {1}, gridDim = {1};
enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation };
template <class T> static T atomicAdd(T *at, T x) { return (*at += x) - x; }
template <class T> static cudaError_t cudaMalloc(T **at, size_t size) {
    return (*at = (T *)aligned_alloc(4096, size + 4096)) ? cudaSuccess : cudaErrorMemoryAllocation;
}
/* Each call takes a real driver tens of microseconds, so a program that makes millions does not end in time. */
static cudaError_t counted(void *) {
    static long calls;
    if (++calls > 1000000) puts("error: over a million calls of the driver"), exit(2);
    return cudaSuccess;
}
static cudaError_t cudaMemset(void *at, int byte, size_t size) { return counted(memset(at, byte, size)); }
#define cudaMemcpy(to, from, size, kind) counted(memcpy(to, from, size))
#define cudaFree(at) cudaSuccess
#define cudaDeviceSynchronize() cudaSuccess
#define cudaGetErrorName(error) "an error"
