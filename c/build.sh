#!/bin/sh
# Builds the C library as the file $1, which is an absolute path. CMake and the Python wheel both call this.
# It follows GO, CC, CGO_CFLAGS and CGO_LDFLAGS.
set -eu
[ "$(uname -s)" = Linux ] || { echo "lowp's C library is only for Linux" >&2; exit 1; }
command -v "${GO:-go}" >/dev/null || { echo "building lowp needs Go 1.26 or later on the PATH" >&2; exit 1; }
cd "$(dirname "$0")"
work=$(mktemp -d) # Go writes a header of its own beside the library
trap 'rm -rf "$work"' EXIT
echo '{ global: lowp_*; local: *; };' >"$work/exports"
CGO_ENABLED=1 GOWORK=off "${GO:-go}" build -trimpath -buildvcs=false -tags liblowp -buildmode=c-shared -o "$work/lib.so" \
	-ldflags "-s -w -extldflags '-Wl,-soname,liblowp.so.1 \"-Wl,--version-script=$work/exports\"'" .
mv -f "$work/lib.so" "$1"
