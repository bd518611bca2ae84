cmake_minimum_required(VERSION 3.20)
project(mx_kernel CXX)

find_package(GTest REQUIRED)
find_package(lowp 0.2 REQUIRED)

add_executable(mx_kernel_test mx_kernel_test.cpp)
target_compile_features(mx_kernel_test PRIVATE cxx_std_17)
target_link_libraries(mx_kernel_test PRIVATE lowp::lowp GTest::gtest_main)

enable_testing()
add_test(NAME mx_kernel COMMAND mx_kernel_test)
