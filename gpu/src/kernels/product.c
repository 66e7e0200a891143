// Montgomery's product, from the generated fp_round and fp_settle.

LARGE fp fp_mul(fp a, fp b) {
    total t = {{0}};
    // OpenCL compilers take quadratic time over one long block.
#if COMPACT && defined(__OPENCL_VERSION__)
#pragma unroll 1
#else
#pragma unroll
#endif
    for (int i = 0; i < LIMBS; i++) {
        fp word = {{b.limb[i]}};
        t = fp_round(t, a, word);
    }
    return fp_settle(t);
}
