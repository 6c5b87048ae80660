/* The oracle for a batch of cases, two launches a case. It says only which cases were wrong, and whether any poison
 * was disturbed. Follows oracle.cu.
 *
 * Rings are scanned once a batch, so poison is checked before a case covers it. Elements that share an address would
 * race with each other in these fused kernels, and take a launch of their own on either side. */
ANYWHERE int is_first_thread() { return blockIdx.x == 0 && blockIdx.y == 0 && threadIdx.x == 0; }

ANYWHERE void expect_poison(const job &job, const operand &x, element e) {
    EACH_PART(part, x)
        if (load_bits(x.dtype, part_at(x, e, part)) != job.poison >> (64 - 8 * part_size(x.dtype))) *job.dirty = 1;
}

ANYWHERE int is_poison(const char *start, i64 bytes, u64 poison) {
    u64 differs = 0;
    EACH(index, bytes / 16) {
        const ulonglong2 word = ((const ulonglong2 *)start)[index];
        differs |= (word.x ^ poison) | (word.y ^ poison);
    }
    EACH(index, bytes % 16) differs |= start[bytes - 1 - index] != (char)poison;
    return !differs;
}

extern "C" __global__ void before_shared(JOB) {
    const operand &x = job.operands[blockIdx.y];
    if (x.shared) EACH_ELEMENT(index, x) expect_poison(job, x, locate(x, index));
}

extern "C" __global__ void enter(JOB) {
    const operand &x = job.operands[blockIdx.y];
    if (is_first_thread()) *job.marker = job.ticket;
    if (x.which == WORKSPACE && !is_poison(x.first, x.ld, job.poison)) *job.dirty = 1;
    EACH_ELEMENT(index, x) {
        const element e = locate(x, index);
        if (!x.shared) expect_poison(job, x, e);
        set(job, x, e);
    }
    cast_shadow(job, x);
}

extern "C" __global__ void leave(JOB) {
    const operand &x = job.operands[blockIdx.y];
    if (is_first_thread()) *job.marker = -job.ticket;
    if (x.which == WORKSPACE) {
        EACH(index, x.ld / 16) ((ulonglong2 *)x.first)[index] = ulonglong2{job.poison, job.poison};
        EACH(index, x.ld % 16) x.first[x.ld - 1 - index] = (char)job.poison;
    }
    EACH_ELEMENT(index, x) {
        const element e = locate(x, index);
        if (wrong_part(job, x, e, expected(job, x, e)) >= 0) *job.wrong = 1;
        if (!x.shared) poison(job, x, e);
    }
}

extern "C" __global__ void after_shared(JOB) {
    const operand &x = job.operands[blockIdx.y];
    if (x.shared) EACH_ELEMENT(index, x) poison(job, x, locate(x, index));
}

struct ring { const char *start; i64 bytes; u64 poison; i64 *dirty; };

extern "C" __global__ void sweep(const ring ring) {
    if (!is_poison(ring.start, ring.bytes, ring.poison)) *ring.dirty = 1;
}
