/* The planted GEMM on the host. Follows a definition of PLANTED, the function for one output. */
void planted_gemm(const struct gemm *g) {
    struct output o;
    for (o.member = 0; o.member < g->batch; o.member++)
        for (o.j = 0; o.j < g->n && g->m; o.j++)
            for (o.i = 0; o.i < g->m; o.i++) PLANTED(*g, o);
}
