// The curve -x^2 + y^2 = 1 + d x^2 y^2 in extended coordinates, after Hisil, Wong, Carter and
// Dawson. Among points of odd order the sum has no special case, so nothing here branches on one.

// y - x, y + x and 2 d x y.
typedef struct {
    field difference, sum, product;
} base;

// x = X / Z, y = Y / Z and x y = T / Z.
typedef struct {
    field x, y, z, t;
} point;

INLINE point infinity() {
    point p = {zero(), one(), one(), zero()};
    return p;
}

// Seven multiplications. `z` is the product of the two points' Z.
INLINE point unified(point p, base q, field z) {
    field a = mul(sub(p.y, p.x), q.difference), b = mul(add(p.y, p.x), q.sum);
    field c = mul(p.t, q.product), d = add(z, z);
    field e = sub(b, a), f = sub(d, c), g = add(d, c), h = add(b, a);
    point sum = {mul(e, f), mul(g, h), mul(f, g), mul(e, h)};
    return sum;
}

INLINE point add_base(point p, base q, bool negate) {
    if (negate) {
        base opposite = {q.sum, q.difference, sub(zero(), q.product)};
        q = opposite;
    }
    return unified(p, q, p.z);
}

// Nine multiplications.
LARGE point add_points(point p, point q) {
    field twice_d = TWICE_D;
    base other = {sub(q.y, q.x), add(q.y, q.x), mul(twice_d, q.t)};
    return unified(p, other, mul(p.z, q.z));
}
