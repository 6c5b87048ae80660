// Row-major, packed, 16 × 16 tiles, int indices and no tail handling.
#include <cstdio>

__global__ void tiled(const float *a, const float *b, float *c, int m, int n, int k) {
    __shared__ float tile_a[16][16], tile_b[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int first = 0; first < k; first += 16) {
        tile_a[y][x] = a[row * k + first + x];
        tile_b[y][x] = b[(first + y) * n + column];
        __syncthreads();
        for (int term = 0; term < 16; term++) sum += tile_a[y][term] * tile_b[term][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

extern "C" int in_another_library();

int main() {
    printf("%d\n", in_another_library());
    tiled<<<1, 1>>>(0, 0, 0, 0, 0, 0);
}
