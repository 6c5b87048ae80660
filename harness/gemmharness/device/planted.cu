/* The planted GEMM on the GPU. Follows planted.h. */
extern "C" __global__ void planted_gemm(const gemm g) {
    const long long threads = gridDim.x * (long long)blockDim.x;
    for (long long index = blockIdx.x * (long long)blockDim.x + threadIdx.x; index < g.m * g.n; index += threads)
        planted_output(g, index % g.m, index / g.m);
}
