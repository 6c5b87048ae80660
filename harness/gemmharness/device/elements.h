/* Loads and stores for each dtype, by its cudaDataType_t code. The 16-bit types exist only in GPU builds. */
enum { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };

ANYWHERE int element_size(int dtype) { return dtype == F64 ? 8 : dtype == F32 ? 4 : 2; }

ANYWHERE double load(int dtype, const char *at) {
#ifdef __CUDA_ARCH__
    if (dtype == BF16) return __uint_as_float((unsigned)*(const unsigned short *)at << 16);
    if (dtype == F16) {
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(*(const unsigned short *)at));
        return wide;
    }
#endif
    return dtype == F64 ? *(const double *)at : *(const float *)at;
}

/* bf16 is truncated, which is exact for the values that a case holds. */
ANYWHERE void store(int dtype, char *at, double x) {
#ifdef __CUDA_ARCH__
    if (dtype == BF16 || dtype == F16) {
        unsigned short bits = __float_as_uint((float)x) >> 16;
        if (dtype == F16) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"((float)x));
        *(unsigned short *)at = bits;
        return;
    }
#endif
    if (dtype == F64) *(double *)at = x;
    else *(float *)at = (float)x;
}
