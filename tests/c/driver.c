/* Makes the calls of the C library that stdin asks for, one to a line, and answers each with a line:
 * "ok" and the sums in hex, or "error", a code and a message. tests/system/c_driver.rs is its other end.
 *
 * Every call reads its points from the file `points` and its scalars from `scalars`, always into the
 * same two odd addresses. That memory cannot be written during a call, nor read between calls, so a
 * library that keeps a pointer to it gets a segmentation fault.
 */
#define _DEFAULT_SOURCE
#include <assert.h>
#include <bucketworks.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ARENA_BYTES = 16 << 20, MOST = 16, MOST_WORDS = 64, SUM_BYTES = 576 };

typedef struct {
  uint8_t *arena;
  const uint8_t *bytes;
  size_t length;
} input;

/* One thread's run of the current line. */
typedef struct {
  bucketworks_error *error;
  size_t count, lengths[MOST];
  uint8_t sums[MOST][SUM_BYTES];
} outcome;

static bucketworks_provider *provider;
static bucketworks_cancel *cancel;
static input points, scalars;
static char *words[MOST_WORDS];
static size_t word_count;
static struct {
  bucketworks_bases *handle;
  char group[32];
} sets[32];
static size_t set_count;

static void protect(input *in, int access) { assert(mprotect(in->arena, ARENA_BYTES, access) == 0); }

static void load(input *in, const char *path) {
  FILE *file = fopen(path, "rb");
  assert(file != NULL);
  protect(in, PROT_READ | PROT_WRITE);
  in->bytes = in->arena + 1;
  in->length = fread(in->arena + 1, 1, ARENA_BYTES - 1, file);
  assert(feof(file) && fclose(file) == 0);
  protect(in, PROT_READ);
}

static size_t number(size_t word) { return strtoull(words[word], NULL, 10); }

/* points GROUP POINT_ENCODING SCALAR_ENCODING SUM_ENCODING */
static void msm_points(outcome *out) {
  out->count = 1;
  out->lengths[0] = bucketworks_point_bytes(words[1], words[4]);
  out->error = bucketworks_msm_points(provider, cancel, words[1], words[2], points.bytes,
                                      points.length, words[3], scalars.bytes, scalars.length,
                                      words[4], out->sums[0], out->lengths[0]);
}

/* register GROUP ENCODING FLAGS, which takes the next number for its set */
static void register_set(outcome *out) {
  out->error = bucketworks_register(provider, cancel, words[1], words[2], points.bytes,
                                    points.length, number(3), &sets[set_count].handle);
  if (out->error == NULL) snprintf(sets[set_count++].group, sizeof sets->group, "%s", words[1]);
}

/* batch SCALAR_ENCODING SUM_ENCODING, and for each MSM: SET BASE_OFFSET COUNT */
static void batch(outcome *out) {
  bucketworks_msm msms[MOST];
  for (size_t word = 3; word < word_count; word += 3, out->count++) {
    const char *group = sets[number(word)].group;
    out->lengths[out->count] = bucketworks_point_bytes(group, words[2]);
    msms[out->count] = (bucketworks_msm){
        .size = sizeof(bucketworks_msm),
        .bases = sets[number(word)].handle,
        .base_offset = number(word + 1),
        .scalar_encoding = words[1],
        .scalars = scalars.bytes,
        .scalars_bytes = number(word + 2) * bucketworks_scalar_bytes(group),
        .sum_encoding = words[2],
        .sum = out->sums[out->count],
        .sum_bytes = out->lengths[out->count],
    };
  }
  out->error = bucketworks_compute(provider, cancel, msms, out->count);
}

static void *run(void *out) {
  if (strcmp(words[0], "points") == 0) msm_points(out);
  if (strcmp(words[0], "register") == 0) register_set(out);
  if (strcmp(words[0], "batch") == 0) batch(out);
  return NULL;
}

static void answer(const outcome *out) {
  static const uint8_t untouched[sizeof out->sums];
  if (out->error != NULL) {
    assert(memcmp(out->sums, untouched, sizeof untouched) == 0);
    printf("error %d %s", bucketworks_error_code(out->error), bucketworks_error_message(out->error));
  } else {
    printf("ok");
    for (size_t sum = 0; sum < out->count; sum++) {
      printf(" ");
      for (size_t i = 0; i < out->lengths[sum]; i++) printf("%02x", out->sums[sum][i]);
    }
  }
  printf("\n");
  fflush(stdout);
  bucketworks_error_free(out->error);
}

/* A line starts with three numbers: the threads that each make the call and each answer, its timeout
 * in milliseconds, and after how many milliseconds to cancel it. Zero means never. */
static void serve(char *line) {
  static outcome outcomes[MOST];
  pthread_t threads[MOST];
  unsigned count, timeout, cancel_after;
  int taken;
  assert(sscanf(line, "%u %u %u%n", &count, &timeout, &cancel_after, &taken) == 3 && count <= MOST);
  word_count = 0;
  for (char *word = strtok(line + taken, " \n"); word != NULL; word = strtok(NULL, " \n")) {
    words[word_count++] = word;
  }
  load(&points, "points");
  load(&scalars, "scalars");
  memset(outcomes, 0, sizeof outcomes);
  assert(bucketworks_cancel_new(timeout, &cancel) == NULL);
  for (unsigned i = 0; i < count; i++) assert(!pthread_create(&threads[i], NULL, run, &outcomes[i]));
  if (cancel_after > 0) {
    usleep(1000 * cancel_after);
    bucketworks_cancel_raise(cancel);
  }
  for (unsigned i = 0; i < count; i++) assert(!pthread_join(threads[i], NULL));
  protect(&points, PROT_NONE);
  protect(&scalars, PROT_NONE);
  bucketworks_cancel_free(cancel);
  for (unsigned i = 0; i < count; i++) answer(&outcomes[i]);
}

/* The arguments are the settings. With none, they come from the environment. */
int main(int argc, const char **argv) {
  static outcome opening;
  points.arena = mmap(NULL, ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  scalars.arena = mmap(NULL, ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  opening.error = argc > 1 ? bucketworks_open(argv + 1, &provider) : bucketworks_open_from_env(&provider);
  answer(&opening);
  for (char line[1024]; fgets(line, sizeof line, stdin) != NULL;) serve(line);
  bucketworks_close(provider);
  for (size_t set = 0; set < set_count; set++) bucketworks_bases_free(sets[set].handle);
  /* The leak check counts as in use whatever these still point to. */
  provider = NULL, cancel = NULL;
  memset(sets, 0, sizeof sets);
  return 0;
}
