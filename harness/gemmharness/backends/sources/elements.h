/* Loads and stores for each dtype, by its cudaDataType_t code, in plain C so that the host runs the same code.
 * A complex element is two numbers of its part's type. */
typedef long long i64;
typedef unsigned long long u64;

enum { F32 = 0, F64 = 1, F16 = 2, I8 = 3, C64 = 4, C128 = 5, U8 = 8, I32 = 10, U32 = 12, BF16 = 14, I16 = 20, U16 = 22,
       I64 = 24, U64 = 26, E4M3 = 28, E5M2 = 29 };

ANYWHERE int parts(int dtype) { return dtype == C64 || dtype == C128 ? 2 : 1; }

ANYWHERE int part_size(int dtype) {
    const u64 one = 1 << I8 | 1 << U8 | 1 << E4M3 | 1 << E5M2, two = 1 << F16 | 1 << BF16 | 1 << I16 | 1 << U16;
    const u64 eight = 1 << F64 | 1 << C128 | 1 << I64 | 1 << U64;
    return one >> dtype & 1 ? 1 : two >> dtype & 1 ? 2 : eight >> dtype & 1 ? 8 : 4;
}

ANYWHERE int element_size(int dtype) { return parts(dtype) * part_size(dtype); }

/* Of a float type narrower than f32, or else 0. */
ANYWHERE int fraction_bits(int dtype) { return dtype == F16 ? 10 : dtype == BF16 ? 7 : dtype == E4M3 ? 3 : dtype == E5M2 ? 2 : 0; }

ANYWHERE u64 load_bits(int dtype, const char *at) {
    const int size = part_size(dtype);
    return size == 4 ? *(const unsigned *)at : size == 8 ? *(const u64 *)at
         : size == 2 ? *(const unsigned short *)at : *(const unsigned char *)at;
}

ANYWHERE void store_bits(int dtype, char *at, u64 bits) {
    const int size = part_size(dtype);
    if (size == 4) *(unsigned *)at = (unsigned)bits;
    else if (size == 8) *(u64 *)at = bits;
    else if (size == 2) *(unsigned short *)at = (unsigned short)bits;
    else *(unsigned char *)at = (unsigned char)bits;
}

union word32 { unsigned bits; float number; };
union word64 { u64 bits; double number; };

ANYWHERE double decode(int dtype, u64 bits) {
    union word32 narrow = {(unsigned)bits};
    union word64 wide = {bits};
    if (dtype == F32 || dtype == C64) return narrow.number;
    if (dtype == F64 || dtype == C128) return wide.number;
    const int width = 8 * part_size(dtype), fraction = fraction_bits(dtype);
    if (dtype == U8 || dtype == U16 || dtype == U32 || dtype == U64) return (double)bits;
    if (!fraction) return (double)((i64)(bits << (64 - width)) >> (64 - width));
    const int top = (1 << (width - 1 - fraction)) - 1, exponent = bits >> fraction & top;
    const u64 digits = bits & ((1 << fraction) - 1), sign = bits >> (width - 1) << 63;
    const int is_finite = (exponent != top) | ((dtype == E4M3) & (digits != 7)); /* with no branch, so that loops unroll */
    const u64 unit = (u64)(1023 + (exponent ? exponent : 1) - top / 2 - fraction) << 52;
    wide.bits = sign | (is_finite ? unit : 0x7FFULL << 52 | (u64)(digits != 0) << 51);
    return wide.number * (int)(exponent ? digits | 1 << fraction : digits);
}

/* Narrow floats are truncated, which is exact for the values that a case holds. What is too large becomes NaN. */
ANYWHERE u64 encode(int dtype, double x) {
    union word32 narrow;
    union word64 wide;
    narrow.number = (float)x, wide.number = x;
    if (dtype == F32 || dtype == C64) return narrow.bits;
    if (dtype == F64 || dtype == C128) return wide.bits;
    const int width = 8 * part_size(dtype), fraction = fraction_bits(dtype);
    if (!fraction) return (x > -9e18 && x < 9e18 ? (u64)(i64)x : 0x7F7F7F7F7F7F7F7FULL) & ~0ULL >> (64 - width);
    const int top = (1 << (width - 1 - fraction)) - 1, exponent = (int)(wide.bits >> 52 & 0x7FF) - 1023 + top / 2;
    const u64 sign = wide.bits >> 63 << (width - 1), digits = wide.bits >> (52 - fraction) & ((1 << fraction) - 1);
    return exponent >= top ? (1 << (width - 1)) - 1 : exponent <= 0 ? sign : sign | exponent << fraction | digits;
}

ANYWHERE double load(int dtype, const char *at) { return decode(dtype, load_bits(dtype, at)); }
ANYWHERE void store(int dtype, char *at, double x) { store_bits(dtype, at, encode(dtype, x)); }
