// What the tests share. Every buffer has exactly its size, so that AddressSanitizer sees a byte too many.
#ifndef LOWP_TEST_HELPERS_H
#define LOWP_TEST_HELPERS_H

#include <lowp_gtest.h>

#include <string>
#include <vector>

#define EXPECT_OK(call) EXPECT_TRUE(lowp_ok(call))
#define ASSERT_OK(call) ASSERT_TRUE(lowp_ok(call))

using Bytes = std::vector<uint8_t>;
using Floats = std::vector<float>;

template <class T> lowp_matrix view(const std::vector<T> &v, const char *type, int64_t rows = 1) {
  return lowp_view(v.data(), v.size() * sizeof(T), type, rows, static_cast<int64_t>(v.size()) / rows);
}

// Returns a struct of options with all its defaults.
template <class T> T defaults() {
  T options{};
  options.size = sizeof options;
  return options;
}

// An operand that owns its memory.
struct Owned : lowp_operand {
  Bytes code_bytes, scale_bytes;

  Owned(const char *type, int64_t rows, int64_t cols, const char *block = nullptr) : lowp_operand{} {
    EXPECT_OK(lowp_describe(this, type, rows, cols, block));
    code_bytes = Bytes(codes.size), scale_bytes = Bytes(scales.size);
    codes.data = code_bytes.data(), scales.data = scale_bytes.data();
  }
  Owned(const Owned &) = delete;
};

// Succeeds if a call gave that status, with a message that holds some words.
inline testing::AssertionResult gives(lowp_status got, lowp_status want, const char *words) {
  const std::string message = lowp_message();
  return testing::AssertionResult(got == want && message.find(words) != std::string::npos) << "status " << got << ": " << message;
}

#endif
