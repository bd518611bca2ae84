#!/bin/sh
# Compiles each .cu file, or those named, to the PTX that package cuda embeds. With --check it changes nothing, and
# fails if that PTX is not what the sources give. It needs nvcc 13.0.88, on PATH or in $NVCC:
#
#   micromamba create -y -p DIR -c conda-forge cuda-nvcc=13.0.88
#   NVCC=DIR/bin/nvcc go generate ./accel/cuda
set -eu
cd "$(dirname "$0")"
nvcc=${NVCC:-nvcc}
"$nvcc" --version | grep -q 'V13\.0\.88' || { echo "$0: $nvcc is not nvcc 13.0.88" >&2; exit 2; }

check=
if [ "${1:-}" = --check ]; then
	check=$1
	shift
fi
[ $# -gt 0 ] || set -- *.cu
if [ $# -gt 1 ]; then
	printf '%s\n' "$@" | xargs -n 1 -P "$(getconf _NPROCESSORS_ONLN)" sh generate.sh $check
	exit
fi

name=${1%.cu}
arch=90a
[ "$name" != portable ] || arch=80
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"$nvcc" -std=c++17 -Werror all-warnings -ptx -arch="compute_$arch" -o "$out/new" "$name.cu"
# nvcc writes its own version of PTX, but only one hint in it is later than 8.0, which older drivers read.
sed -e 's/^\.version .*/.version 8.0/' -e '/used_bytes_mask/d' -e '/^[[:space:]]*\/\//d' -e '/^[[:space:]]*$/d' "$out/new" >"$out/ptx"
if ! gzip -dc "$name.ptx.gz" 2>/dev/null | cmp -s - "$out/ptx"; then
	[ -z "$check" ] || { echo "$0: $name.ptx.gz is stale; run go generate ./accel/cuda" >&2; exit 1; }
	gzip -9n <"$out/ptx" >"$name.ptx.gz"
fi
