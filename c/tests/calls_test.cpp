// Each call of lowp.h, against values worked out by hand or by plain loops, and with bad arguments.
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <random>

#include "helpers.h"

namespace {

TEST(Version, IsTheHeaders) { EXPECT_STREQ(lowp_version(), LOWP_VERSION); }

TEST(Convert, FollowsEachOption) {
  const Floats x = {1.0625f, -1.1875f, 500, 0x1p-10f};  // three ties and an overflow
  Bytes got(4);
  const lowp_matrix src = view(x, "f32"), dst = view(got, "e4m3");
  ASSERT_OK(lowp_convert(nullptr, &dst, &src, nullptr));
  EXPECT_EQ(got, (Bytes{0x38, 0xBA, 0x7F, 0x00}));
  EXPECT_STREQ(lowp_message(), "");

  auto o = defaults<lowp_convert_options>();
  o.round = "rna", o.saturate = 1;
  ASSERT_OK(lowp_convert(nullptr, &dst, &src, &o));
  EXPECT_EQ(got, (Bytes{0x39, 0xBA, 0x7E, 0x01}));

  o.round = nullptr, o.profile = "cuda";  // which saturates unless it is told not to
  for (int saturate : {0, -1}) {
    o.saturate = saturate;
    ASSERT_OK(lowp_convert(nullptr, &dst, &src, &o));
    EXPECT_EQ(got[2], saturate ? 0x7F : 0x7E);
  }
}

TEST(Convert, KeepsToStridesAndTheValidRegion) {
  const Floats x = {1, 2, 3, NAN, 4, 6, -1};
  Bytes got(8, 0xAA);
  lowp_matrix src = lowp_view(x.data(), 28, "f32", 2, 3), dst = lowp_view(got.data(), 8, "e4m3", 2, 3);
  src.stride = 4, dst.stride = 5;
  const int64_t valid[] = {2, 1};
  auto o = defaults<lowp_convert_options>();
  o.valid = valid;
  ASSERT_OK(lowp_convert(nullptr, &dst, &src, &o));
  EXPECT_EQ(got, (Bytes{0x38, 0xAA, 0xAA, 0xAA, 0xAA, 0x48, 0xAA, 0xAA}));
  ASSERT_OK(lowp_convert(nullptr, &dst, &src, nullptr));
  EXPECT_EQ(got, (Bytes{0x38, 0x40, 0x44, 0xAA, 0xAA, 0x48, 0x4C, 0xB8}));
}

TEST(Quantize, GivesCodesAndScalesThatDecode) {
  Floats x(64), back(64);
  x[0] = 6, x[1] = -1, x[32] = 24, x[33] = 5;  // under a scale of 4, 5 is a tie
  Owned q("mxfp4", 1, 64);
  const lowp_matrix src = view(x, "f32"), dst = view(back, "f32");
  ASSERT_OK(lowp_quantize(nullptr, &q, &src, nullptr));
  EXPECT_EQ(q.scale_bytes, (Bytes{127, 129}));
  EXPECT_EQ(q.code_bytes[0], 0xA7);
  EXPECT_EQ(q.code_bytes[16], 0x27);
  EXPECT_OK(lowp_check_quantized(nullptr, &q, &src, nullptr, nullptr));
  q.code_bytes[16] = 0x37;
  EXPECT_TRUE(gives(lowp_check_quantized(nullptr, &q, &src, nullptr, nullptr), LOWP_WRONG, "FAIL"));
  ASSERT_OK(lowp_dequantize(nullptr, &dst, &q, nullptr));
  x[33] = 6;
  EXPECT_EQ(back, x);
}

TEST(Quantize, SetsTheGlobalScaleAsItsProfileStoresIt) {
  const Floats x(16, 4 * 6 * 448);
  Floats back(16);
  const lowp_matrix src = view(x, "f32"), dst = view(back, "f32");
  auto o = defaults<lowp_quantize_options>();
  for (bool divides : {false, true}) {
    Owned q("nvfp4", 1, 16);
    o.profile = divides ? "compressed-tensors" : nullptr;
    ASSERT_OK(lowp_quantize(nullptr, &q, &src, &o));
    EXPECT_EQ(q.global, divides ? LOWP_GLOBAL_DIVIDES : LOWP_GLOBAL_MULTIPLIES);
    EXPECT_EQ(q.global_scale, divides ? 0.25 : 4);
    ASSERT_OK(lowp_dequantize(nullptr, &dst, &q, nullptr));
    EXPECT_EQ(back, x);
  }
}

TEST(GuessBlock, ReadsOnlyTheShapes) {
  lowp_operand x = lowp_scaled(lowp_view(nullptr, 0, "e4m3", 256, 384), lowp_view(nullptr, 0, "f32", 2, 3));
  ASSERT_OK(lowp_guess_block(&x));
  EXPECT_EQ(x.block_rows, 128);
  EXPECT_EQ(x.block_cols, 128);
}

Floats whole_numbers(size_t count) {
  std::minstd_rand random(count);
  Floats v(count);
  for (float &x : v) x = static_cast<float>(random() % 9) - 4;
  return v;
}

TEST(Matmul, EqualsPlainLoopsUnderEveryKindOfAccumulation) {
  const int m = 37, n = 21, k = 100;
  const Floats a = whole_numbers(m * k), b = whole_numbers(n * k), c = whole_numbers(m * n), bias = whole_numbers(n);
  Floats want(m * n);
  for (int i = 0; i < m * n; i++) {
    for (int l = 0; l < k; l++) want[i] += a[l * m + i / n] * b[i % n * k + l];
    want[i] = 2 * want[i] - c[i] + bias[i % n];
  }
  const double alpha = 2;
  auto o = defaults<lowp_matmul_options>();
  o.trans_a = o.trans_b = 1, o.alpha = &alpha, o.beta = -1, o.bias = view(bias, "f32");
  Owned x("bf16", k, m), y("bf16", n, k);
  const lowp_matrix a_view = view(a, "f32", k), b_view = view(b, "f32", n);
  ASSERT_OK(lowp_convert(nullptr, &x.codes, &a_view, nullptr));
  ASSERT_OK(lowp_convert(nullptr, &y.codes, &b_view, nullptr));
  for (const char *accumulate : {"fast", "fastest", "exact", "h100", "mi300"}) {
    Floats d = c;
    o.accumulate = accumulate, o.c = view(d, "f32", m);  // in place
    ASSERT_OK(lowp_matmul(nullptr, &o.c, &x, &y, &o));
    EXPECT_EQ(d, want) << accumulate;
  }
}

TEST(Matmul, GivesEachGroupItsOwnB) {
  const std::vector<int8_t> a = {1, 2, 3, 4}, b0 = {10}, b1 = {-100};
  const std::vector<int32_t> ends = {1, 3}, counts = {1, 2};
  const lowp_operand x = lowp_plain(view(a, "i8", 4)), b[] = {lowp_plain(view(b0, "i8")), lowp_plain(view(b1, "i8"))};
  auto product = [&](lowp_matmul_options o) {
    std::vector<int32_t> d(4, 7);
    const lowp_matrix dst = view(d, "i32", 4);
    o.b_count = 2, o.accumulate = "int32";
    EXPECT_OK(lowp_matmul(nullptr, &dst, &x, b, &o));
    EXPECT_OK(lowp_check_matmul(nullptr, &dst, &x, b, &o, nullptr));
    return d;
  };
  auto batch = defaults<lowp_matmul_options>(), by_ends = batch, aligned = batch;
  by_ends.groups = view(ends, "i32");
  aligned.group_counts = view(counts, "i32"), aligned.group_align = 2;
  EXPECT_EQ(product(batch), (std::vector<int32_t>{10, 20, -300, -400}));
  EXPECT_EQ(product(by_ends), (std::vector<int32_t>{10, -200, -300, 7}));
  EXPECT_EQ(product(aligned), (std::vector<int32_t>{10, 7, -300, -400}));
}

TEST(Check, PassesAProbeAndNamesABug) {
  Owned a("nvfp4", 24, 128), b("nvfp4", 20, 128), want("f32", 24, 20), got("f32", 24, 20);
  auto o = defaults<lowp_matmul_options>();
  o.trans_b = 1;
  ASSERT_OK(lowp_probe(nullptr, &want.codes, &a, &b, &o, nullptr));
  ASSERT_OK(lowp_matmul(nullptr, &got.codes, &a, &b, &o));
  EXPECT_EQ(got.code_bytes, want.code_bytes);
  EXPECT_TRUE(gives(lowp_check_matmul(nullptr, &got.codes, &a, &b, &o, nullptr), LOWP_OK, "PASS (exact)"));

  lowp_operand short_a = a, short_b = b;
  short_a.codes.stride = short_b.codes.stride = 128, short_a.codes.cols = short_b.codes.cols = 112;
  ASSERT_OK(lowp_matmul(nullptr, &got.codes, &short_a, &short_b, &o));
  const testing::AssertionResult result = lowp_ok(lowp_check_matmul(nullptr, &got.codes, &a, &b, &o, nullptr));
  EXPECT_FALSE(result);
  EXPECT_NE(std::strstr(result.message(), "cause (k-dropped)"), nullptr) << result.message();
  EXPECT_NE(std::strstr(lowp_json(), "\"pass\":false"), nullptr) << lowp_json();
}

TEST(Identify, FindsTheChip) {
  std::minstd_rand random;
  Floats x(32 * 256);
  for (float &v : x) v = std::normal_distribution<float>()(random);
  Owned a("e4m3", 32, 256), d("f32", 32, 32);
  const lowp_matrix src = view(x, "f32", 32);
  ASSERT_OK(lowp_convert(nullptr, &a.codes, &src, nullptr));
  auto o = defaults<lowp_matmul_options>();
  o.trans_b = 1, o.accumulate = "h100";
  ASSERT_OK(lowp_matmul(nullptr, &d.codes, &a, &a, &o));
  o.accumulate = nullptr;
  EXPECT_TRUE(gives(lowp_identify(nullptr, &d.codes, &a, &a, &o, nullptr), LOWP_OK, "h100"));
  d.code_bytes[3] ^= 0x80;
  EXPECT_EQ(lowp_identify(nullptr, &d.codes, &a, &a, &o, nullptr), LOWP_WRONG);
}

TEST(Layout, PutsEachElementAtItsOffset) {
  const Floats x = whole_numbers(20 * 11);
  Floats back(x.size()), want(32 * 16), got(want.size(), NAN);
  for (int r = 0; r < 20; r++)
    for (int c = 0; c < 11; c++) want[c / 8 * 32 * 8 + r * 8 + c % 8] = x[r * 11 + c];
  const lowp_matrix src = view(x, "f32", 20), dst = view(back, "f32", 20);
  lowp_matrix image;
  ASSERT_OK(lowp_describe_image(&image, &src, "nz", nullptr));
  ASSERT_EQ(image.size, got.size() * sizeof(float));
  EXPECT_TRUE(gives(lowp_pack(nullptr, got.data(), image.size - 4, &src, "nz", nullptr), LOWP_ERR_SHAPE, "2048"));
  ASSERT_OK(lowp_pack(nullptr, got.data(), image.size, &src, "nz", nullptr));
  EXPECT_EQ(got, want);
  ASSERT_OK(lowp_unpack(nullptr, &dst, got.data(), image.size, "nz", nullptr));
  EXPECT_EQ(back, x);
}

TEST(File, IsReadUntilItIsClosed) {
  const std::string path = testing::TempDir() + "lowp" + std::to_string(getpid()) + ".safetensors";
  const std::string header = R"({"w":{"dtype":"F8_E4M3","shape":[2,1,3],"data_offsets":[0,6]}})";
  lowp_file file;
  EXPECT_EQ(lowp_open(&file, path.c_str()), LOWP_ERR_NOT_FOUND);
  std::ofstream(path) << "no header";
  EXPECT_EQ(lowp_open(&file, path.c_str()), LOWP_ERR_FILE);
  std::ofstream(path) << char(header.size()) << std::string(7, '\0') << header << "abcdef";
  ASSERT_OK(lowp_open(&file, path.c_str()));
  EXPECT_NE(std::strstr(lowp_json(), "\"name\":\"w\""), nullptr);
  std::remove(path.c_str());

  const int64_t index = 1;
  auto o = defaults<lowp_read_options>();
  o.index = &index, o.indices = 1;
  lowp_operand x;
  ASSERT_OK(lowp_describe_tensor(&x, file, "w", &o));
  EXPECT_STREQ(x.codes.type, "e4m3");
  Bytes got(x.codes.size);
  x.codes.data = got.data();
  ASSERT_OK(lowp_read(nullptr, &x, file, "w", &o));
  EXPECT_EQ(got, (Bytes{'d', 'e', 'f'}));

  const lowp_status status = lowp_read(nullptr, &x, file, "missing", &o);
  ASSERT_EQ(lowp_close(file), LOWP_OK);
  EXPECT_TRUE(gives(status, LOWP_ERR_NOT_FOUND, "missing"));
  EXPECT_TRUE(gives(lowp_read(nullptr, &x, file, "w", &o), LOWP_ERR_OPTION, "not open"));
  EXPECT_TRUE(gives(lowp_close(file), LOWP_ERR_OPTION, "not open"));
}

TEST(Options, ServeOlderAndNewerHeaders) {
  const Floats x = {1.0625f};
  Bytes got(1);
  const lowp_matrix src = view(x, "f32"), dst = view(got, "e4m3");
  struct Older {
    size_t size;
    const char *round;
  };
  const std::vector<Older> older = {{sizeof(Older), "rup"}};
  ASSERT_OK(lowp_convert(nullptr, &dst, &src, reinterpret_cast<const lowp_convert_options *>(older.data())));
  EXPECT_EQ(got[0], 0x39);

  struct {
    lowp_convert_options known;
    int64_t added;
  } newer{};
  EXPECT_TRUE(gives(lowp_convert(nullptr, &dst, &src, &newer.known), LOWP_ERR_OPTION, "sizeof"));
  newer.known.size = sizeof newer;
  EXPECT_OK(lowp_convert(nullptr, &dst, &src, &newer.known));
  newer.added = 1;
  EXPECT_TRUE(gives(lowp_convert(nullptr, &dst, &src, &newer.known), LOWP_ERR_OPTION, "lacks"));
}

TEST(Errors, NameTheirCause) {
  Floats x(16, NAN);
  Owned q("nvfp4", 1, 16), narrow("e4m3", 1, 16);
  const lowp_matrix src = view(x, "f32");
  auto with = [&](auto change) {
    lowp_matrix m = src;
    change(m);
    return lowp_convert(nullptr, &narrow.codes, &m, nullptr);
  };
  EXPECT_TRUE(gives(with([](lowp_matrix &m) { m.size--; }), LOWP_ERR_SHAPE, "63"));
  EXPECT_TRUE(gives(with([](lowp_matrix &m) { m.data = nullptr; }), LOWP_ERR_SHAPE, "address"));
  EXPECT_TRUE(gives(with([](lowp_matrix &m) { m.type = "e9m9x"; }), LOWP_ERR_TYPE, "e9m9x"));
  EXPECT_TRUE(gives(with([](lowp_matrix &m) { m.type = nullptr; }), LOWP_ERR_TYPE, "no type"));
  EXPECT_TRUE(gives(lowp_convert(nullptr, nullptr, &src, nullptr), LOWP_ERR_OPTION, "dst is NULL"));
  EXPECT_TRUE(gives(lowp_quantize(nullptr, &q, &src, nullptr), LOWP_ERR_VALUE, "NaN"));
  const lowp_matrix inside = lowp_view(&x[1], 16, "e4m3", 1, 16);
  EXPECT_EQ(lowp_convert(nullptr, &inside, &src, nullptr), LOWP_ERR_OVERLAP);
  q.global = LOWP_GLOBAL_NONE, q.global_scale = 2;
  EXPECT_TRUE(gives(lowp_dequantize(nullptr, &src, &q, nullptr), LOWP_ERR_OPTION, "LOWP_GLOBAL_MULTIPLIES"));
}

// Each round spoils one or two numbers of good arguments. A call may still be right, but must not crash,
// hang, stray from its buffers or report a bug.
TEST(Errors, AreAllThatSpoiltArgumentsGive) {
  const int64_t odd[] = {-1, 0, 1, 2, 3, 31, 33, 64, 1 << 20, int64_t{1} << 32, int64_t{1} << 61, INT64_MAX, INT64_MIN};
  std::minstd_rand random;
  for (int round = 0; round < 1500; round++) {
    Owned a("mxfp4", 4, 64), b("mxfp8", 4, 64), d("f32", 4, 4), x("f32", 4, 64), image("f32", 16, 64);
    auto context = defaults<lowp_context>();
    auto product = defaults<lowp_matmul_options>();
    auto probe = defaults<lowp_probe_options>();
    auto check = defaults<lowp_check_options>();
    auto identify = defaults<lowp_identify_options>();
    auto layout = defaults<lowp_layout_options>();
    product.trans_b = 1, product.b_count = round % 2;
    std::vector<int64_t *> numbers = {&a.block_rows, &a.block_cols, &a.global, &b.block_rows, &b.block_cols, &context.workers,
                                      &product.trans_a, &product.group_align, &product.group_stride, &probe.bits,
                                      &check.acc_bits, &check.promote, &check.worst, &identify.samples, &layout.pad_rows,
                                      &layout.pad_cols, &layout.c0, &layout.stride, &layout.batch};
    for (lowp_matrix *m : {&a.codes, &a.scales, &b.codes, &b.scales, &d.codes, &x.codes})
      numbers.insert(numbers.end(), {&m->rows, &m->cols, &m->stride});
    for (int i = 0; i <= round % 3 / 2; i++) *numbers[random() % numbers.size()] = odd[random() % std::size(odd)];

    auto expect_no_bug = [&](lowp_status status) {
      EXPECT_LT(status, LOWP_ERR_NOT_FOUND) << "round " << round << ": " << lowp_message();
      EXPECT_TRUE(status == LOWP_OK || *lowp_message()) << "round " << round;
    };
    expect_no_bug(lowp_convert(&context, &a.codes, &x.codes, nullptr));
    expect_no_bug(lowp_quantize(&context, &a, &x.codes, nullptr));
    expect_no_bug(lowp_check_quantized(&context, &a, &x.codes, nullptr, &check));
    expect_no_bug(lowp_dequantize(&context, &x.codes, &a, nullptr));
    expect_no_bug(lowp_probe(&context, &d.codes, &a, &b, &product, &probe));
    expect_no_bug(lowp_matmul(&context, &d.codes, &a, &b, &product));
    expect_no_bug(lowp_check_matmul(&context, &d.codes, &a, &b, &product, &check));
    if (round % 16 == 0) expect_no_bug(lowp_identify(&context, &d.codes, &a, &b, &product, &identify));
    expect_no_bug(lowp_pack(&context, image.codes.data, image.codes.size, &x.codes, "nz", &layout));
    expect_no_bug(lowp_unpack(&context, &x.codes, image.codes.data, image.codes.size, "nz", &layout));
    expect_no_bug(lowp_describe_image(&image.codes, &x.codes, "nd", &layout));
    expect_no_bug(lowp_guess_block(&a));
    expect_no_bug(lowp_describe(&a, "nvfp4", x.codes.rows, x.codes.cols, nullptr));
  }
}

}  // namespace
