/* Small non-zero integers that depend on position, so that a right result is exact in any order of summation. */
struct recipe { long long salt, amplitude, thinned, head, window; };

ANYWHERE unsigned long long hash(long long salt, int stream, long long i, long long j) {
    unsigned long long x = (salt * 4ULL + stream + 1) * 0xD1B54A32D192ED03ULL;
    x += i * 0x9E3779B97F4A7C15ULL + j * 0xC2B2AE3D27D4EB4FULL;
    x = (x ^ x >> 32) * 0xBF58476D1CE4E5B9ULL;
    return (x ^ x >> 29) * 0x94D049BB133111EBULL >> 32;
}

/* Element (i, j) of op(A), op(B) or the old C (0, 1 or 2). A long k is thinned with zeros to keep sums small. */
ANYWHERE int value(struct recipe r, int matrix, long long i, long long j) {
    long long term = matrix ? i : j, line = matrix ? j : i;
    if (matrix == r.thinned && term < r.head
        && term % r.window != (long long)(hash(r.salt, 3, line, term / r.window) % r.window))
        return 0;
    int v = (int)(hash(r.salt, matrix, i, j) * 2 * r.amplitude >> 32) - (int)r.amplitude;
    return v + (v >= 0);
}
