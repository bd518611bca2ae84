# Tests an installed lowp. .ci/c runs these under the sanitizers.
cmake_minimum_required(VERSION 3.20)
project(lowp_tests C CXX)

find_package(GTest REQUIRED)
find_package(Threads REQUIRED)
find_package(lowp REQUIRED)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

add_executable(lowp_test calls_test.cpp host_test.cpp)
target_link_libraries(lowp_test PRIVATE lowp::lowp GTest::gtest_main Threads::Threads)

add_executable(dlopen_test dlopen_test.c)
target_compile_options(dlopen_test PRIVATE -Wconversion -Wcast-qual -Wshadow) # as a strict user compiles the header
target_include_directories(dlopen_test PRIVATE $<TARGET_PROPERTY:lowp::lowp,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(dlopen_test PRIVATE ${CMAKE_DL_LIBS} m)

enable_testing()
add_test(NAME linked COMMAND lowp_test)
add_test(NAME dlopen COMMAND dlopen_test $<TARGET_FILE:lowp::lowp>)
set_tests_properties(linked dlopen PROPERTIES TIMEOUT 600) # only to end a hang
