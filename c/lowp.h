/* lowp: low-precision numerics with every bit defined. For C99 and C++.
 * docs/c.md in the repository has examples; the words for types, formats,
 * roundings, accumulations and layouts are those of the lowp command.
 *
 * Memory   You own every buffer, and lowp keeps no pointer after a call.
 * Options  Zero a struct, set its size to sizeof, and then set what you need:
 *          zero and NULL are always the default. A NULL struct is all defaults.
 *          Later releases add fields at the end, and old programs keep working.
 * Errors   A call returns a status, and lowp_message() says more. After an
 *          error or an interruption the outputs may be partly written.
 * Threads  Any thread may call at any time. Its floating-point modes change no
 *          result, and are restored.
 * fork     In a child that has not called exec, calls give LOWP_ERR_FORKED.
 */
#ifndef LOWP_H
#define LOWP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LOWP_VERSION "0.2.0"

/* A later release may add errors. Treat any status that you do not know as one. */
typedef enum lowp_status {
  LOWP_OK = 0,
  LOWP_WRONG = 1,           /* no error: a check has found the result wrong */
  LOWP_ERR_SHAPE = 2,       /* sizes do not fit each other, a buffer, or the machine's memory */
  LOWP_ERR_TYPE = 3,        /* a type is unknown, or cannot serve where it is given */
  LOWP_ERR_OPTION = 4,      /* an option is unknown, out of range or at odds with another */
  LOWP_ERR_VALUE = 5,       /* the data has no defined result, such as a NaN in NVFP4 */
  LOWP_ERR_OVERLAP = 6,     /* an output shares memory with an input */
  LOWP_ERR_UNSUPPORTED = 7, /* a chip, a profile or a reader of files cannot serve the request */
  LOWP_ERR_NOT_FOUND = 8,   /* there is no such file or tensor */
  LOWP_ERR_FILE = 9,        /* a file cannot be read, or is malformed */
  LOWP_ERR_MEMORY = 10,     /* the card's memory has run out */
  LOWP_ERR_INTERRUPTED = 11,
  LOWP_ERR_FORKED = 12,
  LOWP_ERR_SYSTEM = 13      /* anything else: no card, a driver's error, or a bug in lowp */
} lowp_status;

/* The text of this thread's last call: an error, a check's report, or "".
 * It is never NULL, and lasts until the thread's next call, unless that is a lowp_close that succeeds. */
const char *lowp_message(void);

/* Likewise the report as JSON, with the fields of the command's --json, or "". */
const char *lowp_json(void);

/* The LOWP_VERSION of the library that is loaded. */
const char *lowp_version(void);

/* Where and how a call runs. */
typedef struct lowp_context {
  size_t size;
  int64_t workers; /* the most threads that converting, quantising and multiplying use; 0 is one a core */
  /* A long call asks this every 20 ms, on the calling thread, and stops soon
   * after it says nonzero. It must return, and not throw or jump. */
  int (*interrupted)(void *argument);
  void *argument;
  /* A call with a matrix on_device is queued in this cudaStream_t of this card,
   * and may return before it is done. The stream must never be destroyed,
   * and cannot be cudaStreamPerThread. */
  int64_t device;
  void *stream;
} lowp_context;

/* ---- Matrices. These two structs never grow. ---- */

/* A row-major matrix, in the machine's byte order and aligned for its type. With no type it is absent.
 * Counts are of elements, also in a packed type such as "e2m1x2": that has two to a
 * byte, the first in the low nibble, and its rows start on a byte. */
typedef struct lowp_matrix {
  void *data;
  size_t size;      /* the bytes that may be used from data on */
  const char *type; /* "f32", "bf16", "e4m3", "hif8", "e2m1x2", "i8", "binary8p4se", ... */
  int64_t rows, cols;
  int64_t stride;    /* from a row to the next; 0 leaves no gap */
  int64_t on_device; /* nonzero if data is in a CUDA card's memory */
} lowp_matrix;

#define LOWP_WHOLE INT64_MAX /* as a side of a block: all the rows, or all the columns */

enum { LOWP_GLOBAL_NONE = 0, LOWP_GLOBAL_MULTIPLIES = 1, LOWP_GLOBAL_DIVIDES = 2 };

/* A plain matrix, which has only codes, or a block-scaled one. The two types
 * make the format: "e2m1x2" under "e8m0" is MXFP4, and under "e4m3" NVFP4. */
typedef struct lowp_operand {
  lowp_matrix codes;
  lowp_matrix scales;             /* one a block, oriented as the codes are; any beyond are padding */
  int64_t block_rows, block_cols; /* both 0 is the format's usual block, such as 1x32 */
  int64_t global;                 /* a LOWP_GLOBAL_ value: what global_scale does to every element */
  double global_scale;            /* it is rounded to float, as are all the doubles here */
} lowp_operand;

/* A matrix with no gaps, in host memory. */
static inline lowp_matrix lowp_view(const void *data, size_t size, const char *type, int64_t rows, int64_t cols) {
  lowp_matrix m = {(void *)(uintptr_t)data, size, type, rows, cols, 0, 0};
  return m;
}

/* An operand in its format's usual block. */
static inline lowp_operand lowp_scaled(lowp_matrix codes, lowp_matrix scales) {
  lowp_operand x = {codes, scales, 0, 0, LOWP_GLOBAL_NONE, 0};
  return x;
}

/* An operand with no scales. */
static inline lowp_operand lowp_plain(lowp_matrix codes) { return lowp_scaled(codes, lowp_view(NULL, 0, NULL, 0, 0)); }

/* Sets all of x for a type ("bf16") or a format ("mxfp4"), with data NULL. You then
 * point each data at as many bytes as its size. The block, such as "32x1",
 * "row" or "tensor", may be NULL. The names of types that lowp sets last for ever. */
lowp_status lowp_describe(lowp_operand *x, const char *type, int64_t rows, int64_t cols, const char *block);

/* Sets x's block to the likeliest one that needs exactly its scales. It reads no data. */
lowp_status lowp_guess_block(lowp_operand *x);

/* ---- Conversion and quantisation ---- */

typedef struct lowp_convert_options {
  size_t size;
  const char *round;   /* "rne", "rna", "rtz", "rup", "rdn", "odd", "hybrid" or "stochastic" */
  int64_t saturate;    /* positive is on, negative is off, and 0 is the profile's way or else off */
  uint64_t seed;       /* stochastic rounding depends on this, */
  uint64_t offset;     /* and on this plus the element's row-major index */
  const char *profile; /* whose conversion to match: "ascend", "cuda", "torch" or "ml_dtypes" */
  const int64_t *valid; /* two numbers: convert only so many rows and columns, as Ascend's TCVT does */
} lowp_convert_options;

/* Converts src into dst, which has the same shape, rounding once. */
lowp_status lowp_convert(const lowp_context *context, const lowp_matrix *dst, const lowp_matrix *src,
                         const lowp_convert_options *options);

typedef struct lowp_quantize_options {
  size_t size;
  const char *rule;    /* for E8M0 scales: "floor", "ceil", "rceil" or "even" */
  const char *profile; /* whose quantiser to match: "torchao", "deepgemm", "ascend", ... */
  int64_t search;      /* nonzero chooses each scale by least squared error */
  double amax;         /* the tensor's largest magnitude, for NVFP4 and for one scale a tensor */
  double global_scale; /* or that scale itself */
  const char *round;   /* of the elements; these three are as in lowp_convert_options */
  uint64_t seed, offset;
} lowp_quantize_options;

/* Quantises src into dst's codes and scales, in dst's format and block, and sets its global scale. */
lowp_status lowp_quantize(const lowp_context *context, lowp_operand *dst, const lowp_matrix *src,
                          const lowp_quantize_options *options);

/* Sets dst to each element times its scale, rounded once. Unless dst is "f64", a global scale is first folded
 * into each block's in float, as NVFP4's libraries do. It takes no profile and no valid region. */
lowp_status lowp_dequantize(const lowp_context *context, const lowp_matrix *dst, const lowp_operand *src,
                            const lowp_convert_options *options);

/* ---- Products: D = alpha * op(A) * op(B) + beta * C + bias ---- */

typedef struct lowp_matmul_options {
  size_t size;
  int64_t trans_a, trans_b; /* nonzero if A is stored KxM, or B NxK */
  const char *accumulate;   /* "fast" (default), "fastest", "int8-rows", "exact", "int32", or a chip such as "h100" */
  const double *alpha;      /* NULL is 1 */
  double beta;              /* C is not read if this is 0 */
  lowp_matrix c;            /* MxN; in lowp_matmul it may be exactly D */
  lowp_matrix bias;         /* N values */
  lowp_matrix row_scale, col_scale; /* M and N values, or one, that multiply the product */
  lowp_matrix zero_point;   /* N whole numbers or one, for a D of integers */
  const char *epilogue;     /* "once", "cshuffle", "col-first" or "packed-scale" */
  const char *round;        /* of D; these three are as in lowp_convert_options */
  int64_t saturate;
  uint64_t seed;

  /* Unless b_count is 0, b is an array with an operand for each group of A's rows. With no more
   * said the groups are equal, which is a batch. Rows in no group are left as they are.
   * The bias, the column scales and the zero points may have a row for each group. */
  int64_t b_count;
  lowp_matrix groups;       /* "i32" or "i64": each group's last row + 1, */
  lowp_matrix group_counts; /* or its number of rows */
  int64_t group_align;      /* each group starts on a multiple of this, */
  int64_t group_stride;     /* or group g starts at g times this */
} lowp_matmul_options;

lowp_status lowp_matmul(const lowp_context *context, const lowp_matrix *d, const lowp_operand *a,
                        const lowp_operand *b, const lowp_matmul_options *options);

/* ---- Testing a kernel. All matrices are in host memory, and row-major. ---- */

typedef struct lowp_probe_options {
  size_t size;
  int64_t bits; /* of the kernel's accumulator; 0 is 24, and FP8 on Ada and Hopper needs 14 */
  uint64_t seed;
  const char *rule, *profile; /* as in lowp_quantize_options, for each operand that has scales */
} lowp_probe_options;

/* Fills a, b, and whichever of C, the bias, the scales and the zero points the product has, with
 * inputs on which every order of summation agrees, and sets want to the result. They are those
 * of `lowp golden matmul --fill probe`. With groups, each vector of N has a row for each. */
lowp_status lowp_probe(const lowp_context *context, const lowp_matrix *want, lowp_operand *a, lowp_operand *b,
                       const lowp_matmul_options *product, const lowp_probe_options *options);

typedef struct lowp_check_options {
  size_t size;
  int64_t equal; /* nonzero accepts only the exact result, which is right for a probe */
  /* What is known of the kernel's sums. With all four 0 they are float, rounded or truncated. */
  int64_t acc_bits;  /* their significant bits */
  int64_t promote;   /* a float total takes them over every so many products */
  int64_t truncates; /* negative if they round to nearest, and are never truncated */
  int64_t tf32;      /* nonzero if float operands are taken as TF32 */
  int64_t worst;     /* how many of the worst outputs to list; 0 is 10 */
} lowp_check_options;

/* Judges got, a kernel's result for the product, with no tolerance. It gives LOWP_OK or LOWP_WRONG, with the
 * report, which names the bug if it can, in lowp_message and lowp_json. Of accumulations only "int32" counts. */
lowp_status lowp_check_matmul(const lowp_context *context, const lowp_matrix *got, const lowp_operand *a,
                              const lowp_operand *b, const lowp_matmul_options *product,
                              const lowp_check_options *options);

/* The same for got, a quantiser's result for src. It takes no offset, and of the check's options only worst. */
lowp_status lowp_check_quantized(const lowp_context *context, const lowp_operand *got, const lowp_matrix *src,
                                 const lowp_quantize_options *quantizer, const lowp_check_options *options);

typedef struct lowp_identify_options {
  size_t size;
  int64_t samples; /* about how many outputs to compare; 0 is 4096 */
} lowp_identify_options;

/* Reports the chips and orders of summation that give got, or gives LOWP_WRONG if none does. It takes no groups. */
lowp_status lowp_identify(const lowp_context *context, const lowp_matrix *got, const lowp_operand *a,
                          const lowp_operand *b, const lowp_matmul_options *product,
                          const lowp_identify_options *options);

/* ---- Layouts, such as "nz", "zn", "scale-zz" and "128x4", in host memory ---- */

typedef struct lowp_layout_options {
  size_t size;
  int64_t pad_rows, pad_cols; /* pad to a multiple of these first */
  int64_t c0;                 /* the elements in a line of a fractal; 0 is 32 bytes' worth */
  int64_t stride;             /* the leading dimension of "nd" or "dn" */
  int64_t batch;              /* the matrix is so many, one above the other, and their images follow each other */
  int64_t repeat_first;       /* nonzero pads fractal scales with copies of their first line */
} lowp_layout_options;

/* Sets all of image, with data NULL, for the padded buffer that holds m in a layout. It reads no data. */
lowp_status lowp_describe_image(lowp_matrix *image, const lowp_matrix *m, const char *layout,
                                const lowp_layout_options *options);

/* Writes src in a layout. The size must be exactly the image's, in which 4-bit types are packed. */
lowp_status lowp_pack(const lowp_context *context, void *image, size_t size, const lowp_matrix *src,
                      const char *layout, const lowp_layout_options *options);

/* Undoes lowp_pack, and ignores the padding. */
lowp_status lowp_unpack(const lowp_context *context, const lowp_matrix *dst, const void *image, size_t size,
                        const char *layout, const lowp_layout_options *options);

/* ---- Files: .npy, .npz, safetensors, GGUF, and models' folders ---- */

typedef int64_t lowp_file;

/* Reads a checkpoint's headers. lowp_json then lists its tensors, and lowp_message has any warnings, one a line. */
lowp_status lowp_open(lowp_file *file, const char *path);
lowp_status lowp_close(lowp_file file);

typedef struct lowp_read_options {
  size_t size;
  const char *type;     /* take the stored bits as codes of this type */
  const int64_t *index; /* fix the leading dimensions, as in t[i, j], */
  int64_t indices;      /* so many of them */
} lowp_read_options;

/* Like lowp_describe, for a tensor as it is stored; lowp_json then has its "shape" and any "format".
 * All its dimensions but the last count as rows. Where each matrix of a stack has its own tiles or global
 * scale, pick one by index. In a file with one tensor the name may be NULL. */
lowp_status lowp_describe_tensor(lowp_operand *x, lowp_file file, const char *name, const lowp_read_options *options);

/* Reads a tensor into host memory that is so described, and sets its global scale. */
lowp_status lowp_read(const lowp_context *context, lowp_operand *dst, lowp_file file, const char *name,
                      const lowp_read_options *options);

#ifdef __cplusplus
}
#endif

#endif
