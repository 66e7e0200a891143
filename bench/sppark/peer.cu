// sppark's MSM on one curve behind three C functions, with its bases resident on the card.
// Points are affine and in Montgomery form; scalars are canonical.

#include <cuda.h>

#include CURVE_HEADER
#include <ec/jacobian_t.hpp>
#include <ec/xyzz_t.hpp>

using point_t = jacobian_t<fp_t>;
using bucket_t = xyzz_t<fp_t>;
using affine_t = bucket_t::affine_t;
using scalar_t = fr_t;

#include <msm/pippenger.cuh>

#ifndef __CUDA_ARCH__
using peer_t = msm_t<bucket_t, point_t, affine_t, scalar_t>;

// Null if there is no card, or too little memory on it.
extern "C" peer_t *peer_new(const affine_t *points, size_t count) {
    try {
        return ngpus() ? new peer_t(points, count) : nullptr;
    } catch (const std::exception &) {
        return nullptr;
    }
}

// Zero, or CUDA's error code.
extern "C" int peer_msm(peer_t *peer, const scalar_t *scalars, size_t count, affine_t *sum) {
    point_t point;
    RustError error = peer->invoke(point, (const affine_t *)nullptr, count, scalars, false);
    *sum = affine_t(point);
    return error.code;
}

extern "C" void peer_free(peer_t *peer) { delete peer; }
#endif
