//go:build liblowp

// The way into Go. Every function of lowp.h passes through here, so that the host's
// forks, signal handlers and floating-point modes and Go's runtime do each other no harm.
#define _GNU_SOURCE
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "_cgo_export.h"

// Flush-to-zero, another rounding or an unmasked exception would change Go's arithmetic.
#ifdef __x86_64__  // Go uses only SSE, and saving the x87 unit too would slow a tiny call
#include <xmmintrin.h>
typedef unsigned float_modes;
static void reset_float_modes(float_modes *saved) { *saved = _mm_getcsr(), _mm_setcsr(_MM_MASK_MASK); }
static void restore_float_modes(const float_modes *saved) { _mm_setcsr(*saved); }
#else
typedef fenv_t float_modes;
static void reset_float_modes(float_modes *saved) { fegetenv(saved), fesetenv(FE_DFL_ENV); }
static void restore_float_modes(const float_modes *saved) { fesetenv(saved); }
#endif

// The host's state, while its thread runs Go.
typedef struct host {
  float_modes modes;
  sigset_t signals;
} host;

// A handler without SA_ONSTACK would overrun a goroutine's small stack, so signals wait. Faults cannot.
static void enter_go(host *h) {
  reset_float_modes(&h->modes);
  static const int needed[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGURG};
  sigset_t blocked;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof needed / sizeof *needed; i++) sigdelset(&blocked, needed[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, &h->signals);
}

static void leave_go(const host *h) {
  restore_float_modes(&h->modes);
  pthread_sigmask(SIG_SETMASK, &h->signals, NULL);
}

// Thread-local variables would need static TLS, as Go's do, of which dlopen has little to give.
static pthread_key_t message_key, json_key;
static int forked;
char type_names[256][64];

static void note_fork(void) { forked = 1; }

// Go's runtime starts from a constructor with no priority, which is linked before this file.
// These two enclose it, so that all its threads inherit default modes and blocked signals.
static host loader;

__attribute__((constructor(101))) static void before_runtime(void) {
  pthread_key_create(&message_key, free);
  pthread_key_create(&json_key, free);
  pthread_atfork(NULL, NULL, note_fork);
  enter_go(&loader);
}

__attribute__((constructor)) static void after_runtime(void) { leave_go(&loader); }

static void keep_text(pthread_key_t key, char *text) {
  char *last = pthread_getspecific(key);
  if (last == NULL && text == NULL) return;
  free(last);
  pthread_setspecific(key, text);
}

const char *lowp_message(void) {
  if (forked) return "lowp cannot run in the child of a fork, which lacks its threads; exec a new process instead";
  const char *text = pthread_getspecific(message_key);
  return text ? text : "";
}

const char *lowp_json(void) {
  const char *text = forked ? NULL : pthread_getspecific(json_key);
  return text ? text : "";
}

const char *lowp_version(void) { return LOWP_VERSION; }

// HAS tells whether a caller's struct, which may be from an older header, reaches a field.
#define HAS(context, field) ((context) && (context)->size >= offsetof(lowp_context, field) + sizeof (context)->field)

// A long call runs on Go's threads. The caller waits here, where its signals arrive as usual.
static void await(reply *r, host *h, const lowp_context *context) {
  const long period = 20000000, second = 1000000000;
  int cancel_state, asks = HAS(context, argument) && context->interrupted;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);  // Go is using the caller's stack
  while (!forked) {                                               // as a signal handler may have
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + period) / second;
    until.tv_nsec = (until.tv_nsec + period) % second;
    if (sem_timedwait(&r->done, &until) == 0) break;
    if (asks && context->interrupted(context->argument) && !forked) {
      asks = 0;
      enter_go(h);
      goCancel(r);
      leave_go(h);
    }
  }
  pthread_setcancelstate(cancel_state, NULL);
}

static lowp_status finish(reply *r, host *h, const lowp_context *context) {
  leave_go(h);
  if (r->pending) await(r, h, context);
  if (forked) return LOWP_ERR_FORKED;
  sem_destroy(&r->done);
  if (!r->quiet) keep_text(message_key, r->message), keep_text(json_key, r->json);
  return r->status;
}

// RUN is the body of a function. Go has no const, so IN takes it off.
#define IN(pointer) ((void *)(pointer))
#define RUN(context, function, ...)       \
  if (forked) return LOWP_ERR_FORKED;     \
  reply r = {.status = LOWP_OK};          \
  host h;                                 \
  sem_init(&r.done, 0, 0);                \
  enter_go(&h);                           \
  function(&r, IN(context), __VA_ARGS__); \
  return finish(&r, &h, context)

lowp_status lowp_describe(lowp_operand *x, const char *type, int64_t rows, int64_t cols, const char *block) {
  RUN(NULL, goDescribe, x, IN(type), rows, cols, IN(block));
}

lowp_status lowp_guess_block(lowp_operand *x) { RUN(NULL, goGuessBlock, x); }

lowp_status lowp_convert(const lowp_context *context, const lowp_matrix *dst, const lowp_matrix *src,
                         const lowp_convert_options *options) {
  RUN(context, goConvert, IN(dst), IN(src), IN(options));
}

lowp_status lowp_quantize(const lowp_context *context, lowp_operand *dst, const lowp_matrix *src,
                          const lowp_quantize_options *options) {
  RUN(context, goQuantize, dst, IN(src), IN(options));
}

lowp_status lowp_dequantize(const lowp_context *context, const lowp_matrix *dst, const lowp_operand *src,
                            const lowp_convert_options *options) {
  RUN(context, goDequantize, IN(dst), IN(src), IN(options));
}

lowp_status lowp_matmul(const lowp_context *context, const lowp_matrix *d, const lowp_operand *a,
                        const lowp_operand *b, const lowp_matmul_options *options) {
  RUN(context, goMatmul, IN(d), IN(a), IN(b), IN(options));
}

lowp_status lowp_probe(const lowp_context *context, const lowp_matrix *want, lowp_operand *a, lowp_operand *b,
                       const lowp_matmul_options *product, const lowp_probe_options *options) {
  RUN(context, goProbe, IN(want), a, b, IN(product), IN(options));
}

lowp_status lowp_check_matmul(const lowp_context *context, const lowp_matrix *got, const lowp_operand *a,
                              const lowp_operand *b, const lowp_matmul_options *product,
                              const lowp_check_options *options) {
  RUN(context, goCheckMatmul, IN(got), IN(a), IN(b), IN(product), IN(options));
}

lowp_status lowp_check_quantized(const lowp_context *context, const lowp_operand *got, const lowp_matrix *src,
                                 const lowp_quantize_options *quantizer, const lowp_check_options *options) {
  RUN(context, goCheckQuantized, IN(got), IN(src), IN(quantizer), IN(options));
}

lowp_status lowp_identify(const lowp_context *context, const lowp_matrix *got, const lowp_operand *a,
                          const lowp_operand *b, const lowp_matmul_options *product,
                          const lowp_identify_options *options) {
  RUN(context, goIdentify, IN(got), IN(a), IN(b), IN(product), IN(options));
}

lowp_status lowp_describe_image(lowp_matrix *image, const lowp_matrix *m, const char *layout,
                                const lowp_layout_options *options) {
  RUN(NULL, goDescribeImage, image, IN(m), IN(layout), IN(options));
}

lowp_status lowp_pack(const lowp_context *context, void *image, size_t size, const lowp_matrix *src,
                      const char *layout, const lowp_layout_options *options) {
  RUN(context, goPack, image, size, IN(src), IN(layout), IN(options));
}

lowp_status lowp_unpack(const lowp_context *context, const lowp_matrix *dst, const void *image, size_t size,
                        const char *layout, const lowp_layout_options *options) {
  RUN(context, goUnpack, IN(dst), IN(image), size, IN(layout), IN(options));
}

lowp_status lowp_open(lowp_file *file, const char *path) { RUN(NULL, goOpen, file, IN(path)); }

lowp_status lowp_close(lowp_file file) { RUN(NULL, goClose, file); }

lowp_status lowp_describe_tensor(lowp_operand *x, lowp_file file, const char *name, const lowp_read_options *options) {
  RUN(NULL, goDescribeTensor, x, file, IN(name), IN(options));
}

lowp_status lowp_read(const lowp_context *context, lowp_operand *dst, lowp_file file, const char *name,
                      const lowp_read_options *options) {
  RUN(context, goRead, dst, file, IN(name), IN(options));
}
