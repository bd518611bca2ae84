// Prints the GB/s at which some threads read 256 MiB from memory: the best of a few ways to read it.
// Usage: read_rate THREADS   Build it with -O2 -march=native -pthread.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// A vector wider than the registers would go through the stack, and that would be the bound.
typedef long vector __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));
enum { per_line = 64 / sizeof(vector) };
typedef struct { vector parts[per_line]; } line;
enum { lines = (256 << 20) / sizeof(line), passes = 4, most_threads = 256, most_ahead = 256 };

static line *memory;
static int threads, streams, ahead;
static volatile long sink;

static void *read_part(void *index) {
  long length = lines / threads / streams;
  line *part = memory + (long)index * (lines / threads);
  vector seen = {0};
  for (int pass = 0; pass < passes; pass++)
    for (long i = 0; i < length; i++)
      for (int s = 0; s < streams; s++) {
        if (ahead) __builtin_prefetch(part + s * length + i + ahead);
        for (int v = 0; v < per_line; v++) seen |= part[s * length + i].parts[v];
      }
  sink = seen[0] | seen[sizeof(vector) / sizeof(long) - 1];
  return NULL;
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc != 2 || (threads = atoi(argv[1])) < 1 || threads > most_threads) return 2;
  memory = memset(aligned_alloc(sizeof(line), (lines + most_ahead) * sizeof(line)), 1, lines * sizeof(line));
  double best = 1e30;
  for (streams = 1; streams <= 4; streams *= 2)
    for (ahead = 0; ahead <= most_ahead; ahead = ahead ? 4 * ahead : 64) {
      pthread_t running[most_threads];
      double start = now();
      for (long i = 0; i < threads; i++) pthread_create(running + i, NULL, read_part, (void *)i);
      for (long i = 0; i < threads; i++) pthread_join(running[i], NULL);
      double each = (now() - start) / passes;
      if (each < best) best = each;
    }
  printf("%.2f\n", lines * sizeof(line) / best / 1e9);
}
