/* Bucketworks: multi-scalar multiplication (MSM), in this process or on a cluster.
 *
 * This interface is stable: later versions only add to it. docs/c.md is its manual.
 *
 * - A call that can fail returns NULL on success, and otherwise an error that the caller frees.
 *   A call that fails writes no sum and no handle.
 * - Any number of threads may use one handle at once. Free it only when no call is using it.
 *   Handles may be freed in any order, and freeing NULL does nothing.
 * - The library reads the caller's memory only while a call runs, and that memory must not change
 *   until the call returns. Buffers need no alignment, and an empty one may be NULL.
 * - Groups and encodings go by the names that `bucketworks groups` prints, such as "bn254-g1" and
 *   "montgomery". Scalars are "le", "be" or "montgomery", and must be below the group order.
 */
#ifndef BUCKETWORKS_H
#define BUCKETWORKS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct bucketworks_error bucketworks_error;
typedef struct bucketworks_provider bucketworks_provider;
typedef struct bucketworks_cancel bucketworks_cancel;
typedef struct bucketworks_bases bucketworks_bases;

/* ---- Errors ---- */

/* Later versions may add codes. */
enum {
  BUCKETWORKS_OK = 0,
  BUCKETWORKS_INVALID_ARGUMENT = 1, /* a name, a setting, a length, a range or a NULL */
  BUCKETWORKS_INVALID_POINT = 2,    /* malformed, off the curve, or off the subgroup */
  BUCKETWORKS_INVALID_SCALAR = 3,   /* not below the group order */
  BUCKETWORKS_CANCELLED = 4,
  BUCKETWORKS_TIMED_OUT = 5,
  BUCKETWORKS_UNAVAILABLE = 6,      /* the cluster or the backend cannot be used now */
  BUCKETWORKS_DENIED = 7,           /* the token is missing, is unknown, or lacks a role */
  BUCKETWORKS_LIMIT_EXCEEDED = 8,   /* one of the cluster's limits, or its store is full */
  BUCKETWORKS_INTERNAL = 9,
  BUCKETWORKS_UNVERIFIED = 10       /* with the setting `verify`: the cluster gave a wrong answer */
};

/* The code of an error, or BUCKETWORKS_OK for NULL. */
int bucketworks_error_code(const bucketworks_error *error);

/* The cause in words, or "" for NULL. It lasts as long as the error, and never holds a scalar. */
const char *bucketworks_error_message(const bucketworks_error *error);

void bucketworks_error_free(bucketworks_error *error);

/* ---- Providers ---- */

/* Opens what computes MSMs: the cluster that the setting `server` names, or else this process.
 * `settings` is NULL, or a list of "name=value" that ends in NULL, such as
 * {"server=127.0.0.1:7400", "fallback=0", NULL}. docs/c.md lists the names. */
bucketworks_error *bucketworks_open(const char *const *settings, bucketworks_provider **provider);

/* The same with the settings of the environment, where `server` is BUCKETWORKS_SERVER and so on. */
bucketworks_error *bucketworks_open_from_env(bucketworks_provider **provider);

void bucketworks_close(bucketworks_provider *provider);

/* ---- Cancellation ---- */

/* Makes a flag that stops the calls which are given it. Unless `timeout_ms` is zero, the flag goes
 * up by itself that long from now, and the calls then fail with BUCKETWORKS_TIMED_OUT. Every call
 * that takes a flag also takes NULL. */
bucketworks_error *bucketworks_cancel_new(uint64_t timeout_ms, bucketworks_cancel **cancel);

/* Makes running and later calls with this flag fail with BUCKETWORKS_CANCELLED. It stays up. */
void bucketworks_cancel_raise(const bucketworks_cancel *cancel);

void bucketworks_cancel_free(bucketworks_cancel *cancel);

/* ---- Sizes ---- */

/* The bytes of one point, or zero if there is no such group or it has no such encoding. */
size_t bucketworks_point_bytes(const char *group, const char *encoding);

/* The bytes of one scalar in any encoding, or zero if there is no such group. */
size_t bucketworks_scalar_bytes(const char *group);

/* ---- MSMs on the caller's memory ---- */

/* Writes the sum of each scalar times its point. There must be as many points as scalars, and
 * `sum_bytes` must be the size of one point in `sum_encoding`. The sum of no terms is infinity.
 *
 * The points count as they are at the moment of the call. They must be on the curve, and the sum
 * is exact whether or not they are in the subgroup. */
bucketworks_error *bucketworks_msm_points(
    const bucketworks_provider *provider, const bucketworks_cancel *cancel, const char *group,
    const char *point_encoding, const void *points, size_t points_bytes,
    const char *scalar_encoding, const void *scalars, size_t scalars_bytes,
    const char *sum_encoding, void *sum, size_t sum_bytes);

/* ---- MSMs on registered bases ---- */

/* Flags of bucketworks_register. */
enum {
  BUCKETWORKS_TRUSTED = 1 /* skip the subgroup check; points must still be on the curve */
};

/* Validates points and keeps a copy of them, for later MSMs of the same provider. */
bucketworks_error *bucketworks_register(
    const bucketworks_provider *provider, const bucketworks_cancel *cancel, const char *group,
    const char *encoding, const void *points, size_t points_bytes, uint32_t flags,
    bucketworks_bases **bases);

void bucketworks_bases_free(bucketworks_bases *bases);

/* One MSM on a range of registered bases. Later versions may add fields at the end, for which zero
 * means what happens today. So start from zeros, and set `size` to sizeof(bucketworks_msm). */
typedef struct bucketworks_msm {
  size_t size;
  const bucketworks_bases *bases;
  size_t base_offset; /* the first base; the MSM takes as many as it has scalars */
  const char *scalar_encoding;
  const void *scalars;
  size_t scalars_bytes;
  const char *sum_encoding;
  void *sum;
  size_t sum_bytes; /* the size of one point in `sum_encoding` */
} bucketworks_msm;

/* Runs `count` MSMs, at least one, and writes each one's sum. On a cluster they are one job, in
 * which MSMs that have the same scalars, by address and length, send them once. */
bucketworks_error *bucketworks_compute(
    const bucketworks_provider *provider, const bucketworks_cancel *cancel,
    const bucketworks_msm *msms, size_t count);

/* ---- Number-theoretic transforms ---- */

/* Flags of bucketworks_ntt. */
enum {
  BUCKETWORKS_INVERSE = 1 /* from values to coefficients */
};

/* Replaces the n coefficients of a polynomial, in bit-reversed order, with its values at the points
 * shift * root^i, in the order of i. It always runs in this process, and a call that fails changes
 * no element.
 *
 * The elements, `root` and `shift` are scalars of a group whose scalars have 32 bytes, in the
 * encoding "le" or "montgomery". n must be a power of two, and the order of `root`. */
bucketworks_error *bucketworks_ntt(
    const bucketworks_provider *provider, const char *group, const char *encoding,
    const void *root, const void *shift, uint32_t flags, void *elements, size_t elements_bytes);

#ifdef __cplusplus
}
#endif

#endif
