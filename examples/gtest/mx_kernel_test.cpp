// Tests an MXFP8 kernel that reads Ascend's fractal layouts, with no tolerance and no files.
// With PLANT_BUG=1 in the environment it fails, and the report names the bug.
#include <lowp_gtest.h>

#include <cmath>
#include <cstdlib>
#include <deque>
#include <vector>

namespace {

struct Shape {
  int m, n, k;
};

float e4m3(uint8_t code, uint8_t scale) {  // finite codes only
  const int exponent = code >> 3 & 15, fraction = code & 7;
  return std::ldexp((code & 128 ? -1.0f : 1.0f) * (exponent ? 8 + fraction : 2 * fraction), exponent - 10 + scale - 127);
}

// These loops stand in for the chip. A is NZ, B is ZN, and their scales are ZZ and NN.
void kernel(Shape s, const uint8_t *a, const uint8_t *a_scales, const uint8_t *b, const uint8_t *b_scales, float *d) {
  const int padded_m = (s.m + 15) / 16 * 16, padded_n = (s.n + 15) / 16 * 16, blocks = (s.k + 63) / 64 * 2;
  const bool bug = std::getenv("PLANT_BUG") && *std::getenv("PLANT_BUG") == '1';  // A's scales never advance along K
  auto scale = [&](int line, int k) { return line / 16 * 16 * blocks + k / 64 * 32 + line % 16 * 2 + k / 32 % 2; };
  for (int m = 0; m < s.m; m++)
    for (int n = 0; n < s.n; n++) {
      float sum = 0;
      for (int k = 0; k < s.k; k++)
        sum += e4m3(a[k / 32 * padded_m * 32 + m * 32 + k % 32], a_scales[scale(m, bug ? 0 : k)]) *
               e4m3(b[k / 32 * padded_n * 32 + n * 32 + k % 32], b_scales[scale(n, k)]);
      d[m * s.n + n] = sum;
    }
}

class MxKernel : public testing::TestWithParam<Shape> {
 protected:
  // Gives memory to a matrix that lowp has described.
  uint8_t *allocate(lowp_matrix &m) { return static_cast<uint8_t *>(m.data = buffers.emplace_back(m.size).data()); }

  const uint8_t *pack(const lowp_matrix &m, const char *layout) {
    lowp_matrix image{};
    EXPECT_TRUE(lowp_ok(lowp_describe_image(&image, &m, layout, nullptr)));
    const uint8_t *bytes = allocate(image);
    EXPECT_TRUE(lowp_ok(lowp_pack(nullptr, image.data, image.size, &m, layout, nullptr)));
    return bytes;
  }

  std::deque<std::vector<uint8_t>> buffers;
};

TEST_P(MxKernel, EqualsTheExactProduct) {
  const Shape s = GetParam();
  lowp_operand a, b;
  ASSERT_TRUE(lowp_ok(lowp_describe(&a, "mxfp8", s.m, s.k, nullptr)));
  ASSERT_TRUE(lowp_ok(lowp_describe(&b, "mxfp8", s.k, s.n, "32x1")));  // B's blocks run down K
  for (lowp_matrix *m : {&a.codes, &a.scales, &b.codes, &b.scales}) allocate(*m);

  // On these inputs every order of summation gives the same bits.
  std::vector<float> want(s.m * s.n), got(s.m * s.n, NAN);
  const lowp_matrix want_view = lowp_view(want.data(), want.size() * sizeof(float), "f32", s.m, s.n);
  ASSERT_TRUE(lowp_ok(lowp_probe(nullptr, &want_view, &a, &b, nullptr, nullptr)));

  const uint8_t *a_image = pack(a.codes, "nz"), *a_scales = pack(a.scales, "scale-zz");
  const uint8_t *b_image = pack(b.codes, "zn"), *b_scales = pack(b.scales, "scale-nn");
  ASSERT_FALSE(HasFailure());
  kernel(s, a_image, a_scales, b_image, b_scales, got.data());

  const lowp_matrix got_view = lowp_view(got.data(), got.size() * sizeof(float), "f32", s.m, s.n);
  lowp_check_options check{};
  check.size = sizeof check;
  check.equal = 1;
  EXPECT_TRUE(lowp_ok(lowp_check_matmul(nullptr, &got_view, &a, &b, nullptr, &check)));
}

INSTANTIATE_TEST_SUITE_P(Shapes, MxKernel, testing::Values(Shape{16, 16, 128}, Shape{40, 24, 160}, Shape{1, 50, 200}));

}  // namespace
