/* The GPU oracle. Each kernel covers all operands: blockIdx.y picks one. Follows data.h and elements.h. */
typedef long long i64;
typedef unsigned long long u64;

enum { OPERANDS = 3, OUTPUT = 2, BANDS = 8 };

/* These three mirror the layouts in cuda/oracle.py. */
struct operand { char *base; i64 dtype, rows, columns, ld, outer; char *guarded; i64 guarded_bytes; };
struct job { recipe data; i64 limit, k, alpha, beta; u64 poison, blank; operand operands[OPERANDS]; };
struct tally {
    u64 bad, first_bad, unwritten, wild, row_bands[BANDS], column_bands[BANDS], strays, first_stray;
    double expected, actual, error_squared, norm_squared;
};

#define EACH(index, count) \
    for (i64 index = blockIdx.x * (i64)blockDim.x + threadIdx.x; index < (count); index += gridDim.x * (i64)blockDim.x)

struct element { i64 i, j; char *at; };

ANYWHERE element locate(const operand &x, i64 index) {
    i64 column = index / x.rows, row = index - column * x.rows;
    char *at = x.base + (column * x.ld + row) * element_size(x.dtype);
    return x.outer ? element{row, column, at} : element{column, row, at};
}

ANYWHERE int term(const job &job, element e, i64 l) { return value(job.data, 0, e.i, l) * value(job.data, 1, l, e.j); }

/* What an element must hold after the call, from the hash alone. */
ANYWHERE i64 expected(const job &job, int which, element e) {
    const recipe &r = job.data;
    if (which != OUTPUT) return value(r, which, e.i, e.j);
    int sum = 0;
    for (i64 window = 0; window * r.window < r.head; window++) {
        i64 l = window * r.window + hash(r.salt, 3, r.thinned ? e.j : e.i, window) % r.window;
        if (l < r.head) sum += term(job, e, l);
    }
    for (i64 l = r.head; l < job.k; l++) sum += term(job, e, l);
    return job.alpha * sum + job.beta * value(r, OUTPUT, e.i, e.j);
}

/* An input must keep its very bits; an output may give either zero. */
ANYWHERE bool holds(const operand &x, int which, element e, i64 want) {
    double got = load(x.dtype, e.at);
    return which == OUTPUT ? got == (double)want : __double_as_longlong(got) == __double_as_longlong((double)want);
}

ANYWHERE bool untouched(const job &job, const operand &x, element e) {
    if (job.beta) return load(x.dtype, e.at) == value(job.data, OUTPUT, e.i, e.j);
    return (x.dtype == F64 ? *(u64 *)e.at : x.dtype == F32 ? *(unsigned *)e.at : *(unsigned short *)e.at) == job.blank;
}

ANYWHERE void store_bits(const operand &x, element e, u64 bits) {
    if (x.dtype == F64) *(u64 *)e.at = bits;
    else if (x.dtype == F32) *(unsigned *)e.at = (unsigned)bits;
    else *(unsigned short *)e.at = (unsigned short)bits;
}

extern "C" __global__ void fill(const job job, tally *tallies) {
    const int which = blockIdx.y;
    const operand x = job.operands[which];
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        tallies[which] = tally{};
        tallies[which].first_bad = tallies[which].first_stray = ~0ULL;
    }
    EACH(index, x.rows * x.columns) {
        element e = locate(x, index);
        if (which == OUTPUT && !job.beta) store_bits(x, e, job.blank);
        else store(x.dtype, e.at, value(job.data, which, e.i, e.j));
    }
}

extern "C" __global__ void check(const job job, tally *tallies) {
    const int which = blockIdx.y;
    const operand x = job.operands[which];
    u64 bad = 0, first = 0;
    EACH(index, x.rows * x.columns) {
        element e = locate(x, index);
        if (!holds(x, which, e, expected(job, which, e)) && !bad++) first = index;
    }
    if (bad) {
        atomicAdd(&tallies[which].bad, bad);
        atomicMin(&tallies[which].first_bad, first);
    }
}

/* Describes what `check` found, if anything, and poisons the elements again. */
extern "C" __global__ void wipe(const job job, tally *tallies) {
    const int which = blockIdx.y;
    const operand x = job.operands[which];
    tally &t = tallies[which];
    const bool describe = t.bad;
    double error_squared = 0, norm_squared = 0;
    EACH(index, x.rows * x.columns) {
        element e = locate(x, index);
        if (describe) {
            i64 want = expected(job, which, e);
            double got = load(x.dtype, e.at);
            norm_squared += (double)want * want;
            if (!holds(x, which, e, want)) {
                error_squared += (got - want) * (got - want);
                if ((u64)index == t.first_bad) t.expected = want, t.actual = got;
                if (which == OUTPUT && untouched(job, x, e)) atomicAdd(&t.unwritten, 1ULL);
                else if (!(got <= job.limit && got >= -job.limit)) atomicAdd(&t.wild, 1ULL);
                atomicAdd(&t.row_bands[e.i * BANDS / (x.outer ? x.rows : x.columns)], 1ULL);
                atomicAdd(&t.column_bands[e.j * BANDS / (x.outer ? x.columns : x.rows)], 1ULL);
            }
        }
        store_bits(x, e, job.poison);
    }
    if (describe) {
        atomicAdd(&t.error_squared, error_squared);
        atomicAdd(&t.norm_squared, norm_squared);
    }
}

/* After `wipe`, every guarded byte must be poison. */
extern "C" __global__ void scan(const job job, tally *tallies) {
    const operand x = job.operands[blockIdx.y];
    u64 strays = 0, first = 0;
    EACH(index, x.guarded_bytes / 16) {
        const ulonglong2 word = ((const ulonglong2 *)x.guarded)[index];
        if (word.x == job.poison && word.y == job.poison) continue;
        for (i64 byte = index * 16; byte < index * 16 + 16; byte++)
            if (x.guarded[byte] != (char)job.poison && !strays++) first = byte;
    }
    if (strays) {
        atomicAdd(&tallies[blockIdx.y].strays, strays);
        atomicMin(&tallies[blockIdx.y].first_stray, first);
    }
}
