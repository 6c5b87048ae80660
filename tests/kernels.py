"""Faulty kernels for tests, built for the host or the GPU. Each is the body of one output's work.

In scope are `g` (the arguments), `i`, `j`, `size`, `c` (this output's address), `last` (whether it is the final output)
and `right(g, i, j)`, which does the correct thing.
"""

from gemmharness.targets import planted

FAULTS = {
    "correct": "right(g, i, j);",
    "reads_padding": """
        right(g, i, j);
        if (last) touch(g.a + (g.lda * (g.transa ? g.m : g.k) - 1) * size), touch(g.a + (g.lda - 1) * size);""",
    "wrong_value": "right(g, i, j); if (i == 3 && j >= 1) store(g.out_dtype, c, load(g.out_dtype, c) + 1);",
    "unwritten": "if (i < g.m - 1) right(g, i, j);",
    "reads_old_c": """
        double old = g.beta ? 0 : 0 * load(g.out_dtype, c);
        right(g, i, j);
        store(g.out_dtype, c, load(g.out_dtype, c) + old);""",
    "padding_times_zero": """
        right(g, i, j);
        if (!g.transb && g.ldb > g.k)
            store(g.out_dtype, c, load(g.out_dtype, c) + 0 * load(g.dtype, g.b + (j * g.ldb + g.k) * size));""",
    "writes_padding": "right(g, i, j); if (i == g.m - 1 && g.ldc > g.m) store(g.out_dtype, c + size, 0);",
    "writes_past_c": "right(g, i, j); if (last && g.m % 4 == 3) store(g.out_dtype, g.c + g.ldc * g.n * size, 0);",
    "far_write": "right(g, i, j); if (last) store(g.out_dtype, g.c - (1LL << 33), 0);",
    "changes_b": "right(g, i, j); if (last) store(g.dtype, (char *)g.b, 7);",
    "reads_past_b": "right(g, i, j); if (last && g.k % 4 == 2) touch(g.b + g.ldb * (g.transb ? g.k : g.n) * size);",
    "reads_before_a": "right(g, i, j); if (last) touch(g.a - 1);",
    "reads_extra_column": """
        right(g, i, j);
        if (last && !g.transb && g.n % 4 == 1) touch(g.b + (g.ldb * (g.n + 1) - 1) * size);""",
    "wild_read": "right(g, i, j); if (g.m == 5) touch(g.a + (1LL << 45));",
    "loses_remainder": "if (g.k > 300) g.k -= g.k % 4; right(g, i, j);",
    # The GPU's spin is bounded, since it cannot be interrupted.
    "hangs": """
        right(g, i, j);
        #ifdef __CUDA_ARCH__
        if (g.m >= 5) for (long long start = clock64(); clock64() - start < 6000000000LL;) {}
        #else
        while (g.m >= 5) touch(g.a);
        #endif""",
    "b_elements_wrap": """
        if (!g.transb) g.b += ((long long)(int)(j * g.ldb) - j * g.ldb) * size;
        right(g, i, j);""",
    "c_bytes_wrap_unsigned": """
        g.c += (long long)(unsigned)(j * g.ldc * size) - j * g.ldc * size;
        right(g, i, j);""",
    "lda_in_24_bits": "g.lda &= (1 << 24) - 1; right(g, i, j);",
    "band_of_odd_tile": """
        if (g.ldb % 4 == 0 && g.beta && g.m > 2 && (int)(g.ldb * 40 * size) < 0) g.k--;
        right(g, i, j);""",
    "grid_limit": "if (j / 2 < 65535) right(g, i, j);",
}

PRELUDE = f"""
#define planted_output right
{planted.PLANTED["correct"].source}
#undef planted_output
ANYWHERE void touch(const char *at) {{ if (*(const volatile char *)at == 0x11) (void)*(const volatile char *)at; }}
ANYWHERE void planted_output(struct gemm g, long long i, long long j) {{
    const long long size = element_size(g.dtype);
    const int last = i == g.m - 1 && j == g.n - 1;
    char *c = g.c + (i + j * g.ldc) * element_size(g.out_dtype);
"""


def build(name, folder, on="cpu", body=None):
    return planted.build(name, f"{PRELUDE}{body or FAULTS[name]}\n}}\n", on, folder)


def build_fortran(name, folder, integer="int"):
    """The same, exporting `sgemm_` and nothing else."""
    entry = f"""
        typedef {integer} *in;
        void sgemm_(char *ta, char *tb, in m, in n, in k, float *alpha, char *a, in lda, char *b, in ldb, float *beta,
                    char *c, in ldc) {{
            struct gemm g = {{*ta != 'N', *tb != 'N', *m, *n, *k, *lda, *ldb, *ldc, F32, F32, *alpha, *beta, a, b, c}};
            for (long long x = 0; x < g.m * g.n; x++) planted_output(g, x % g.m, x / g.m);
        }}
        #define cblas_sgemm hidden_s
        #define cblas_dgemm hidden_d
    """
    return planted.build(name, f"{PRELUDE}{FAULTS[name]}\n}}\n{entry}\n", "cpu", folder)
