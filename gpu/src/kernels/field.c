// The field of coordinates, Fp[u] / (u^DEGREE - NONRESIDUE), on the arithmetic of Fp.
// NONRESIDUE is a small integer, so a product with it is a chain of additions.

typedef struct {
    fp c[DEGREE];
} field;

INLINE field add(field a, field b) {
#pragma unroll
    for (int k = 0; k < DEGREE; k++) a.c[k] = fp_add(a.c[k], b.c[k]);
    return a;
}

INLINE field sub(field a, field b) {
#pragma unroll
    for (int k = 0; k < DEGREE; k++) a.c[k] = fp_sub(a.c[k], b.c[k]);
    return a;
}

INLINE bool is_zero(field a) {
    u32 bits = 0;
#pragma unroll
    for (int k = 0; k < DEGREE; k++)
#pragma unroll
        for (int i = 0; i < LIMBS; i++) bits |= a.c[k].limb[i];
    return bits == 0;
}

INLINE field zero() {
    field value = ZERO;
    return value;
}

INLINE field one() {
    field value = ONE;
    return value;
}

#if DEGREE == 1
INLINE field mul(field a, field b) {
    a.c[0] = fp_mul(a.c[0], b.c[0]);
    return a;
}

INLINE field square(field a) {
    a.c[0] = fp_square(a.c[0]);
    return a;
}

// a b - c d.
INLINE field determinant(field a, field b, field c, field d) {
    a.c[0] = fp_dot(a.c[0], b.c[0], sub(zero(), c).c[0], d.c[0]);
    return a;
}
#else
// low + NONRESIDUE * high.
INLINE fp wrap(fp low, fp high) {
#pragma unroll
    for (int bits = NONRESIDUE < 0 ? -(NONRESIDUE) : NONRESIDUE; bits != 0; bits >>= 1) {
        if (bits & 1) low = NONRESIDUE < 0 ? fp_sub(low, high) : fp_add(low, high);
        if (bits > 1) high = fp_add(high, high);
    }
    return low;
}

#if DEGREE == 2
// As many multiplications as Karatsuba's trick takes, and fewer additions.
OUTLINE field mul(field a, field b) {
    field product = {{fp_dot(a.c[0], b.c[0], wrap(zero().c[0], a.c[1]), b.c[1]),
                      fp_dot(a.c[0], b.c[1], a.c[1], b.c[0])}};
    return product;
}

// Two products, since (a0 + a1)(a0 + N a1) = a0^2 + N a1^2 + (N + 1) a0 a1.
OUTLINE field square(field a) {
    fp mixed = fp_mul(a.c[0], a.c[1]);
    fp whole = fp_mul(fp_add(a.c[0], a.c[1]), wrap(a.c[0], a.c[1]));
    a.c[0] = NONRESIDUE == -1 ? whole : fp_sub(whole, wrap(mixed, mixed));
    a.c[1] = fp_add(mixed, mixed);
    return a;
}
#else
// a_i b_j + a_j b_i by Karatsuba's trick, given the products of like coefficients.
#define CROSS(i, j) \
    fp_sub(fp_mul(fp_add(a.c[i], a.c[j]), fp_add(b.c[i], b.c[j])), fp_add(like.c[i], like.c[j]))

OUTLINE field mul(field a, field b) {
    field like, product;
#pragma unroll
    for (int k = 0; k < DEGREE; k++) like.c[k] = fp_mul(a.c[k], b.c[k]);
    product.c[0] = wrap(like.c[0], CROSS(1, 2));
    product.c[1] = wrap(CROSS(0, 1), like.c[2]);
    product.c[2] = fp_add(CROSS(0, 2), like.c[1]);
    return product;
}

INLINE field square(field a) { return mul(a, a); }
#endif

INLINE field determinant(field a, field b, field c, field d) { return sub(mul(a, b), mul(c, d)); }
#endif
