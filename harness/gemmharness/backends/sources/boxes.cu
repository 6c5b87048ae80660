/* Moving a tensor's numbers to and from a packed array, and looking for what is not poison. */
typedef long long i64;
typedef unsigned long long u64;

#define EACH(index, count) \
    for (i64 index = blockIdx.x * (i64)blockDim.x + threadIdx.x; index < (count); index += gridDim.x * (i64)blockDim.x)

struct dimension { i64 length, stride; }; /* the stride is in bytes */
struct box {
    char *first, *packed;
    i64 step; /* in `packed`: 0 to write one number everywhere */
    i64 size, count, is_read, rank;
    dimension dimensions[8]; /* innermost first */
};

template <class T> static __device__ void copy(char *to, const char *from, i64 size) {
    for (i64 at = 0; at < size; at += sizeof(T)) *(T *)(to + at) = *(const T *)(from + at);
}

extern "C" __global__ void move(const __grid_constant__ box box) {
    EACH(index, box.count) {
        char *strided = box.first, *packed = box.packed + index * box.step;
        i64 left = index;
        for (int at = 0; at < box.rank; left /= box.dimensions[at++].length)
            strided += left % box.dimensions[at].length * box.dimensions[at].stride;
        char *to = box.is_read ? packed : strided, *from = box.is_read ? strided : packed;
        if (box.size >= 4) copy<unsigned>(to, from, box.size);
        else copy<char>(to, from, box.size);
    }
}

struct tally { u64 count, first; };
struct region { const u64 *start; i64 words; u64 poison; tally *found; };

extern "C" __global__ void find(const region region) {
    EACH(index, region.words) {
        u64 changed = region.start[index] ^ region.poison;
        for (u64 byte = 8 * index; changed; changed >>= 8, byte++)
            if (changed & 0xFF) atomicAdd(&region.found->count, 1ULL), atomicMin(&region.found->first, byte);
    }
}
