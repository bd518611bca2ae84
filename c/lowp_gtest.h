/* An assertion for GoogleTest over any call of lowp.h:
 *
 *   ASSERT_TRUE(lowp_ok(lowp_probe(NULL, &want, &a, &b, NULL, NULL)));
 *   EXPECT_TRUE(lowp_ok(lowp_check_matmul(NULL, &got, &a, &b, NULL, NULL)));
 */
#ifndef LOWP_GTEST_H
#define LOWP_GTEST_H

#include <gtest/gtest.h>

#include "lowp.h"

/* Succeeds if the call that gave status did. A failure prints its error, or a check's whole report. */
inline testing::AssertionResult lowp_ok(lowp_status status) {
  return testing::AssertionResult(status == LOWP_OK) << lowp_message();
}

#endif
