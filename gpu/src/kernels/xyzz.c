// A short Weierstrass curve in XYZZ coordinates: x = X / ZZ and y = Y / ZZZ, with ZZ^3 = ZZZ^2.
// The formulas are madd-2008-s, add-2008-s and dbl-2008-s-1 of the Explicit-Formulas Database.
// The costs below count a square as a multiplication, though it is a quarter cheaper, and so is a
// determinant beside two products.

// Infinity is (0, 0), which is on none of the curves.
typedef struct {
    field x, y;
} base;

// Infinity has ZZ = 0.
typedef struct {
    field x, y, zz, zzz;
} point;

INLINE point infinity() {
    point p = {zero(), zero(), zero(), zero()};
    return p;
}

// Nine multiplications, and two more if a is not zero. A point of order two gets ZZ = 0.
LARGE point twice(point p) {
    field u = add(p.y, p.y), v = square(u), w = mul(u, v), s = mul(p.x, v), xx = square(p.x);
    field m = add(add(xx, xx), xx);
#ifdef COEFFICIENT_A
    field a = COEFFICIENT_A;
    m = add(m, mul(a, square(p.zz)));
#endif
    p.x = sub(sub(square(m), s), s);
    p.y = determinant(m, sub(s, p.x), w, p.y);
    p.zz = mul(v, p.zz);
    p.zzz = mul(w, p.zzz);
    return p;
}

// The eight multiplications that both additions end with. p has been scaled to the common
// denominators, and the other point is p plus (dx, dy).
INLINE point chord(point p, field dx, field dy) {
    if (is_zero(dx)) return is_zero(dy) ? twice(p) : infinity();
    field dxx = square(dx), cube = mul(dx, dxx), q = mul(p.x, dxx);
    p.zz = mul(p.zz, dxx);
    p.zzz = mul(p.zzz, cube);
    p.x = sub(sub(sub(square(dy), cube), q), q);
    p.y = determinant(dy, sub(q, p.x), p.y, cube);
    return p;
}

// Ten multiplications.
INLINE point add_base(point p, base q, bool negate) {
    if (is_zero(q.x) && is_zero(q.y)) return p;
    if (negate) q.y = sub(zero(), q.y);
    if (is_zero(p.zz)) {
        point first = {q.x, q.y, one(), one()};
        return first;
    }
    return chord(p, sub(mul(q.x, p.zz), p.x), sub(mul(q.y, p.zzz), p.y));
}

// Fourteen multiplications.
LARGE point add_points(point p, point q) {
    if (is_zero(q.zz)) return p;
    if (is_zero(p.zz)) return q;
    point scaled = {mul(p.x, q.zz), mul(p.y, q.zzz), mul(p.zz, q.zz), mul(p.zzz, q.zzz)};
    return chord(scaled, sub(mul(q.x, p.zz), scaled.x), sub(mul(q.y, p.zzz), scaled.y));
}
