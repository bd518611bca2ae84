// What a host does around the library: threads, floating-point modes, forks and signals.
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <cmath>
#include <csignal>
#include <random>
#include <thread>

#include "float_modes.h"
#include "helpers.h"

namespace {

// Values of which many are float32 subnormals, and the rest in E4M3's range.
Floats sensitive_values(size_t count) {
  std::minstd_rand random;
  Floats x(count);
  for (size_t i = 0; i < count; i++) x[i] = std::ldexp(std::normal_distribution<float>()(random), i / 64 % 2 ? -130 : -4);
  return x;
}

// Returns the bytes of a conversion, a quantisation and a product of x, which has rows of 64.
std::vector<Bytes> results(const Floats &x) {
  const int64_t rows = x.size() / 64;
  const lowp_operand src = lowp_plain(view(x, "f32", rows)), few = lowp_plain(lowp_view(x.data(), 512, "f32", 2, 64));
  Owned narrow("e4m3", rows, 64), wide("f64", rows, 64), mx("mxfp8", rows, 64), nv("nvfp4", rows, 64), d("f32", rows, 2);
  auto o = defaults<lowp_matmul_options>();
  o.trans_b = 1;
  EXPECT_OK(lowp_convert(nullptr, &narrow.codes, &src.codes, nullptr));
  EXPECT_OK(lowp_convert(nullptr, &wide.codes, &src.codes, nullptr));
  EXPECT_OK(lowp_quantize(nullptr, &mx, &src.codes, nullptr));
  EXPECT_OK(lowp_quantize(nullptr, &nv, &src.codes, nullptr));
  EXPECT_OK(lowp_matmul(nullptr, &d.codes, &src, &few, &o));
  return {narrow.code_bytes, wide.code_bytes, mx.code_bytes, mx.scale_bytes, nv.code_bytes, nv.scale_bytes, d.code_bytes};
}

TEST(Host, FloatModesChangeNoResultAndAreKept) {
  for (size_t count : {1 << 10, 17 << 16}) {  // on the caller's thread, and on the library's
    const Floats x = sensitive_values(count);
    const auto want = results(x);
    for (int rounding : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
      std::fesetround(rounding);
      flush_to_zero();
      feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
      const unsigned long modes = float_modes();
      const bool same = results(x) == want, kept = float_modes() == modes;
      std::fesetenv(FE_DFL_ENV);
      EXPECT_TRUE(same) << count << " values, rounding " << rounding;
      EXPECT_TRUE(kept);
    }
  }
}

TEST(Host, ThreadsHaveTheirOwnMessages) {
  const Floats x = sensitive_values(1 << 17);
  const auto want = results(x);
  std::vector<std::thread> threads;
  for (int i = 0; i < 8; i++)
    threads.emplace_back([&, name = "type" + std::to_string(i)] {
      for (int round = 0; round < 4; round++) {
        EXPECT_TRUE(results(x) == want);
        lowp_operand unused;
        const lowp_status status = lowp_describe(&unused, name.c_str(), 1, 1, nullptr);
        std::this_thread::yield();
        EXPECT_TRUE(gives(status, LOWP_ERR_TYPE, name.c_str()));
      }
    });
  for (auto &thread : threads) thread.join();
}

TEST(Host, AForkedChildGetsAnError) {
  const Floats x = sensitive_values(1 << 17);
  const auto want = results(x);
  std::atomic<bool> done{false};
  std::thread busy([&] {
    while (!done) EXPECT_TRUE(results(x) == want);
  });
  for (int i = 0; i < 20; i++) {
    const pid_t child = fork();
    if (child == 0) {
      lowp_operand unused;
      _exit(lowp_describe(&unused, "f32", 1, 1, nullptr) != LOWP_ERR_FORKED || !*lowp_message());
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  done = true;
  busy.join();
}

TEST(Host, DeathTestsStillDie) {
  results(sensitive_values(1 << 17));
  EXPECT_EXIT(std::abort(), testing::KilledBySignal(SIGABRT), "");
  EXPECT_EXIT(std::raise(SIGTERM), testing::KilledBySignal(SIGTERM), "");
}

// Uninterrupted, this product would take many minutes.
TEST(Host, InterruptsALongCall) {
  Owned a("bf16", 4096, 16384), d("f32", 4096, 4096);
  std::fill(a.code_bytes.begin(), a.code_bytes.end(), 0x3F);
  auto o = defaults<lowp_matmul_options>();
  o.trans_b = 1, o.accumulate = "mi100";
  int asked = 0;
  auto context = defaults<lowp_context>();
  context.argument = &asked, context.interrupted = [](void *count) -> int { return ++*static_cast<int *>(count) == 3; };
  EXPECT_EQ(lowp_matmul(&context, &d.codes, &a, &a, &o), LOWP_ERR_INTERRUPTED);
  EXPECT_EQ(asked, 3);
}

volatile sig_atomic_t alarms;

// The handler lacks SA_ONSTACK, and needs far more stack than a goroutine has.
TEST(Host, SignalHandlersRunOnTheHostsStack) {
  const Floats x = sensitive_values(1 << 15);
  const auto want = results(x);
  std::signal(SIGALRM, [](int) {
    volatile char frame[1 << 17];
    for (size_t i = 0; i < sizeof frame; i += 64) frame[i] = 0x55;
    alarms = alarms + 1;
  });
  const itimerval often = {{0, 1000}, {0, 1000}}, never = {};
  setitimer(ITIMER_REAL, &often, nullptr);
  while (alarms < 300 && !HasFailure()) EXPECT_TRUE(results(x) == want);
  setitimer(ITIMER_REAL, &never, nullptr);
}

}  // namespace
