/* Computes 2 G + 3 G on BN254, first on points in this program's memory and then on registered
 * bases, and prints each sum's x and y in hex. With BUCKETWORKS_SERVER set, MSMs that are large
 * enough go to that cluster.
 *
 *   cc examples/msm.c $(pkg-config --cflags --libs bucketworks) -o msm && ./msm
 */
#include <bucketworks.h>
#include <stdio.h>
#include <stdlib.h>

static void check(bucketworks_error *error) {
  if (error != NULL) {
    fprintf(stderr, "error %d: %s\n", bucketworks_error_code(error),
            bucketworks_error_message(error));
    bucketworks_error_free(error);
    exit(EXIT_FAILURE);
  }
}

static void print_hex(const uint8_t *bytes, size_t length) {
  for (size_t i = 0; i < length; i++) printf("%02x", bytes[i]);
  printf("\n");
}

int main(void) {
  /* A "raw" point is x and then y, little-endian. The generator G is (1, 2). */
  const uint8_t points[2][64] = {{[0] = 1, [32] = 2}, {[0] = 1, [32] = 2}};
  const uint8_t scalars[2][32] = {{2}, {3}};
  uint8_t sum[64];

  bucketworks_provider *provider;
  check(bucketworks_open_from_env(&provider));

  check(bucketworks_msm_points(provider, NULL, "bn254-g1", "raw", points, sizeof points, "le",
                               scalars, sizeof scalars, "evm", sum, sizeof sum));
  print_hex(sum, sizeof sum);

  /* Bases that serve many MSMs are checked once. These two calls get a minute in all. */
  bucketworks_cancel *deadline;
  bucketworks_bases *bases;
  check(bucketworks_cancel_new(60 * 1000, &deadline));
  check(bucketworks_register(provider, deadline, "bn254-g1", "raw", points, sizeof points, 0,
                             &bases));
  const bucketworks_msm msm = {
      .size = sizeof msm,
      .bases = bases,
      .scalar_encoding = "le",
      .scalars = scalars,
      .scalars_bytes = sizeof scalars,
      .sum_encoding = "evm",
      .sum = sum,
      .sum_bytes = sizeof sum,
  };
  check(bucketworks_compute(provider, deadline, &msm, 1));
  print_hex(sum, sizeof sum);

  bucketworks_cancel_free(deadline);
  bucketworks_bases_free(bases);
  bucketworks_close(provider);
  return EXIT_SUCCESS;
}
