// Montgomery's products, from the generated rounds and fp_settle.

// OpenCL compilers take quadratic time over one long block, so there a large product is a loop.
#if COMPACT && defined(__OPENCL_VERSION__)
#define EACH_ROUND _Pragma("unroll 1")
#else
#define EACH_ROUND _Pragma("unroll")
#endif

LARGE fp fp_mul(fp a, fp b) {
    total t = {{0}};
    EACH_ROUND for (int i = 0; i < LIMBS; i++) {
        fp word = {{b.limb[i]}};
        t = fp_round(t, a, word);
    }
    return fp_settle(t);
}

// a b + c d with one reduction, which is three quarters of the work of two products.
LARGE fp fp_dot(fp a, fp b, fp c, fp d) {
    total t = {{0}};
    EACH_ROUND for (int i = 0; i < LIMBS; i++) {
        fp first = {{b.limb[i]}}, second = {{d.limb[i]}};
        t = fp_dot_round(t, a, first, c, second);
    }
    return fp_settle(t);
}
