# Builds the C library with Go, and installs it with its headers, a CMake package and a pkg-config file.
cmake_minimum_required(VERSION 3.18)
file(STRINGS lowp.h version REGEX "^#define LOWP_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(lowp VERSION ${version} LANGUAGES C)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Go knows what is out of date, so this always runs.
set(library ${PROJECT_BINARY_DIR}/liblowp.so.1)
add_custom_target(lowp_library ALL
  COMMAND ${CMAKE_COMMAND} -E env CC=${CMAKE_C_COMPILER} sh ${PROJECT_SOURCE_DIR}/build.sh ${library}
  COMMAND ${CMAKE_COMMAND} -E create_symlink liblowp.so.1 ${PROJECT_BINARY_DIR}/liblowp.so
  BYPRODUCTS ${library} ${PROJECT_BINARY_DIR}/liblowp.so
  VERBATIM)

# Both descriptions find the files from their own place, so that an installation can be moved.
file(RELATIVE_PATH libdir_to_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(lowp.pc.in lowp.pc @ONLY)
configure_file(lowp-config.cmake.in lowp-config.cmake @ONLY)
write_basic_package_version_file(lowp-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(FILES lowp.h lowp_gtest.h TYPE INCLUDE)
install(PROGRAMS ${library} ${PROJECT_BINARY_DIR}/liblowp.so TYPE LIB)
install(FILES ${PROJECT_BINARY_DIR}/lowp.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/lowp-config.cmake ${PROJECT_BINARY_DIR}/lowp-config-version.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/lowp)
