/* Every wrong argument gets its code and a message that names it, and nothing is written. */
#define _DEFAULT_SOURCE
#include <assert.h>
#include <bucketworks.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAILS(call, code, words) expect(call, BUCKETWORKS_##code, words, __LINE__)
#define REFUSED(call, words) FAILS(call, INVALID_ARGUMENT, words)
#define SUCCEEDS(call) FAILS(call, OK, "")
#define OPEN(...) bucketworks_open((const char *[]){__VA_ARGS__, NULL}, &provider)

static const char *const G1 = "bn254-g1";
static const uint8_t generator[64] = {[0] = 1, [32] = 2}, one[32] = {1}, zeros[64];
static bucketworks_provider *provider;
static uint8_t sum[64];

static void expect(bucketworks_error *error, int code, const char *words, int line) {
  const char *message = bucketworks_error_message(error);
  if (bucketworks_error_code(error) != code || !strstr(message, words) || strstr(message, "secret")) {
    fprintf(stderr, "line %d: code %d: %s\n", line, bucketworks_error_code(error), message);
    exit(1);
  }
  bucketworks_error_free(error);
}

/* A Go program, for one, depends on its own handlers. */
static void signals(void) {
  struct sigaction before[32], after;
  for (int number = 1; number < 32; number++) assert(sigaction(number, NULL, &before[number]) == 0);
  bucketworks_provider *defaults;
  SUCCEEDS(bucketworks_open(NULL, &defaults));
  for (int number = 1; number < 32; number++) {
    assert(sigaction(number, NULL, &after) == 0 && after.sa_handler == before[number].sa_handler);
  }
  bucketworks_close(defaults);
}

static void settings(void) {
  REFUSED(bucketworks_open(NULL, NULL), "`provider` is NULL");
  REFUSED(OPEN("threads=1", "secret"), "setting 1 is not name=value");
  REFUSED(OPEN("secret=="), "token_file");
  REFUSED(OPEN("threads=0"), "threads: \"0\" is not");
  REFUSED(OPEN("backend=abacus"), "portable");
  REFUSED(OPEN("timeout=-1"), "timeout");
  REFUSED(OPEN("fallback=maybe"), "fallback");
  REFUSED(OPEN("token_file=missing"), "token_file: missing");
  REFUSED(OPEN("ca=/dev/null"), "no PEM");
  REFUSED(OPEN("server=htps://127.0.0.1:0"), "neither `http` nor `https`");
  REFUSED(OPEN("server=127.0.0.1:0", "token=secret\nsecret"), "one line");
  FAILS(OPEN("server=127.0.0.1:0", "retries=0", "fallback=0"), UNAVAILABLE, "127.0.0.1:0");
  FAILS(OPEN("backend=cuda", "device=99"), UNAVAILABLE, "GPU");
  assert(provider == NULL);
  SUCCEEDS(OPEN("server=", "backend=portable", "threads=1"));
}

static bucketworks_error *msm(const bucketworks_cancel *cancel, const char *group, const void *points,
                              size_t points_bytes, const void *scalar, size_t sum_bytes) {
  return bucketworks_msm_points(provider, cancel, group, "raw", points, points_bytes, "le", scalar,
                                32, "raw", sum, sum_bytes);
}

static void points(void) {
  const uint8_t off_curve[64] = {[0] = 1, [32] = 3}, too_large[32] = {[31] = 0xff};
  REFUSED(msm(NULL, NULL, generator, 64, one, 64), "`group` is NULL");
  REFUSED(msm(NULL, "bn255", generator, 64, one, 64), "\"bn255\"");
  REFUSED(msm(NULL, "\xff", generator, 64, one, 64), "UTF-8");
  REFUSED(msm(NULL, G1, NULL, 64, one, 64), "`points` is NULL");
  REFUSED(msm(NULL, G1, generator, 63, one, 64), "63 of its 64 bytes");
  REFUSED(msm(NULL, G1, generator, SIZE_MAX, one, 64), "`points` cannot have");
  REFUSED(msm(NULL, G1, generator, 0, one, 64), "0 points and 1 scalars");
  REFUSED(msm(NULL, G1, generator, 64, one, 32), "`sum_bytes` is 32");
  FAILS(msm(NULL, G1, off_curve, 64, one, 64), INVALID_POINT, "point 0 is not on the curve");
  FAILS(msm(NULL, G1, generator, 64, too_large, 64), INVALID_SCALAR, "scalar 0");
  REFUSED(bucketworks_msm_points(NULL, NULL, G1, "raw", NULL, 0, "le", NULL, 0, "raw", sum, 64), "`provider`");
  REFUSED(bucketworks_msm_points(provider, NULL, G1, "raw", NULL, 0, "le", NULL, 0, "raw", NULL, 64), "`sum`");
  REFUSED(bucketworks_msm_points(provider, NULL, G1, "zcash", NULL, 0, "le", NULL, 0, "raw", sum, 64), "zcash");

  bucketworks_cancel *cancel;
  REFUSED(bucketworks_cancel_new(0, NULL), "`cancel` is NULL");
  SUCCEEDS(bucketworks_cancel_new(UINT64_MAX, &cancel));
  assert(memcmp(sum, zeros, 64) == 0);
  SUCCEEDS(msm(cancel, G1, generator, 64, one, 64));
  assert(memcmp(sum, generator, 64) == 0);
  bucketworks_cancel_raise(cancel);
  FAILS(msm(cancel, G1, generator, 64, one, 64), CANCELLED, "cancelled");
  bucketworks_cancel_free(cancel);

  SUCCEEDS(bucketworks_msm_points(provider, NULL, G1, "raw", NULL, 0, "le", NULL, 0, "raw", sum, 64));
  assert(memcmp(sum, zeros, 64) == 0);
}

static void batches(void) {
  bucketworks_bases *bases = NULL;
  REFUSED(bucketworks_register(provider, NULL, G1, "raw", generator, 64, 2, &bases), "`flags` is 2");
  REFUSED(bucketworks_register(provider, NULL, G1, "raw", generator, 64, 0, NULL), "`bases` is NULL");
  assert(bases == NULL);
  SUCCEEDS(bucketworks_register(provider, NULL, G1, "raw", generator, 64, BUCKETWORKS_TRUSTED, &bases));

  const bucketworks_msm good = {sizeof good, bases, 0, "le", one, 32, "raw", sum, 64};
  bucketworks_msm pair[2] = {good, good};
  REFUSED(bucketworks_compute(provider, NULL, pair, 0), "at least one");
  REFUSED(bucketworks_compute(provider, NULL, NULL, 1), "`msms` is NULL");
  pair[1].base_offset = SIZE_MAX;
  REFUSED(bucketworks_compute(provider, NULL, pair, 2), "MSM 1: 1 scalars from offset");
  pair[1].bases = NULL;
  REFUSED(bucketworks_compute(provider, NULL, pair, 2), "MSM 1: `bases` is NULL");
  pair[1].size = 0;
  REFUSED(bucketworks_compute(provider, NULL, pair, 2), "MSM 1: `size`");
  REFUSED(bucketworks_compute(provider, NULL, pair + 1, 1), "`size`");

  bucketworks_provider *other;
  SUCCEEDS(bucketworks_open((const char *[]){"backend=portable", NULL}, &other));
  REFUSED(bucketworks_compute(other, NULL, &good, 1), "another provider");
  bucketworks_close(other);

  /* The struct of a later header, with one more field. */
  struct {
    bucketworks_msm msm;
    size_t added;
  } later[2] = {{good, 0}, {good, 1}};
  later[0].msm.size = later[1].msm.size = sizeof *later;
  REFUSED(bucketworks_compute(provider, NULL, &later->msm, 2), "MSM 1: it sets a field");
  assert(memcmp(sum, zeros, 64) == 0);
  later[1].added = 0;
  SUCCEEDS(bucketworks_compute(provider, NULL, &later->msm, 2));
  assert(memcmp(sum, generator, 64) == 0);
  bucketworks_bases_free(bases);
}

static void transforms(void) {
  const uint64_t minus_one[4] = {0x43e1f593f0000000, 0x2833e84879b97091, 0xb85045b68181585d, 0x30644e72e131a029};
  const uint8_t two[32] = {2};
  /* 7 + x, at 2 and at -2. */
  uint8_t elements[96] = {[0] = 7, [32] = 1};
  SUCCEEDS(bucketworks_ntt(provider, G1, "le", minus_one, two, 0, elements, 64));
  assert(memcmp(elements, (uint8_t[64]){[0] = 9, [32] = 5}, 64) == 0);
  SUCCEEDS(bucketworks_ntt(provider, G1, "le", minus_one, two, BUCKETWORKS_INVERSE, elements, 64));

  REFUSED(bucketworks_ntt(NULL, G1, "le", minus_one, two, 0, elements, 64), "`provider` is NULL");
  REFUSED(bucketworks_ntt(provider, "bw6-761-g1", "le", minus_one, two, 0, elements, 96), "no NTT");
  REFUSED(bucketworks_ntt(provider, G1, "be", minus_one, two, 0, elements, 64), "`be`");
  REFUSED(bucketworks_ntt(provider, G1, "le", NULL, two, 0, elements, 64), "`root` is NULL");
  REFUSED(bucketworks_ntt(provider, G1, "le", one, two, 0, elements, 64), "order 2");
  REFUSED(bucketworks_ntt(provider, G1, "le", minus_one, zeros, 0, elements, 64), "`shift`");
  REFUSED(bucketworks_ntt(provider, G1, "le", minus_one, two, 2, elements, 64), "`flags`");
  REFUSED(bucketworks_ntt(provider, G1, "le", minus_one, two, 0, elements, 96), "power of two");
  REFUSED(bucketworks_ntt(provider, G1, "le", minus_one, two, 0, NULL, 0), "power of two");
  REFUSED(bucketworks_ntt(provider, G1, "le", minus_one, two, 0, elements, 63), "scalar");
  elements[63] = 0xff;
  FAILS(bucketworks_ntt(provider, G1, "le", minus_one, two, 0, elements, 64), INVALID_SCALAR, "scalar 1");
  assert(memcmp(elements, (uint8_t[64]){[0] = 7, [32] = 1, [63] = 0xff}, 64) == 0);
}

int main(void) {
  assert(bucketworks_point_bytes("bls12-381-g2", "zcash-compressed") == 96);
  assert(bucketworks_point_bytes(G1, "zcash") == 0 && bucketworks_point_bytes(NULL, "raw") == 0);
  assert(bucketworks_scalar_bytes("bw6-761-g1") == 48 && bucketworks_scalar_bytes("bn255") == 0);
  signals();
  settings();
  points();
  batches();
  transforms();
  bucketworks_close(provider);
  provider = NULL;
  bucketworks_close(NULL);
  bucketworks_bases_free(NULL);
  bucketworks_cancel_raise(NULL);
  bucketworks_cancel_free(NULL);
  puts("done");
  return 0;
}
