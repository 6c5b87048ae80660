/* The planted GEMM on the GPU. Follows a definition of PLANTED, the function for one output. */
extern "C" __global__ void planted_gemm(const gemm g) {
    const i64 threads = gridDim.x * (i64)blockDim.x;
    for (i64 index = blockIdx.x * (i64)blockDim.x + threadIdx.x; index < g.batch * g.m * g.n; index += threads)
        PLANTED(g, output{index / g.m / g.n, index % g.m, index / g.m % g.n});
}
