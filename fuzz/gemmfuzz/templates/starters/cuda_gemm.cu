// C = A × B for packed row-major matrices. A block computes one tile of C.
constexpr int TILE = 16;
using Index = long long;  // to see a finding, make this an int

__global__ void gemm(const float *a, const float *b, float *c, int m, int n, int k) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    const int x = threadIdx.x, y = threadIdx.y, across = (n - 1) / TILE + 1;
    const Index row = Index(blockIdx.x / across) * TILE + y, column = Index(blockIdx.x % across) * TILE + x;
    float sum = 0;
    for (Index first = 0; first < k; first += TILE) {
        tile_a[y][x] = row < m && first + x < k ? a[row * k + first + x] : 0;
        tile_b[y][x] = first + y < k && column < n ? b[(first + y) * n + column] : 0;
        __syncthreads();
        for (int term = 0; term < TILE; term++) sum += tile_a[y][term] * tile_b[term][x];
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}
