# Sourced by the other scripts here.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Where tools are kept between runs.
tools=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/lowp-ci

# With -trimpath, a checkout in another folder shares the build cache. With -count=1, no test's result comes from it.
export GOFLAGS='-trimpath -count=1'

modules=(. internal/kernel/gen internal/release)

step() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS"; }

fail() {
	echo "$*" >&2
	exit 1
}

# wants_all ARGUMENTS tells a script's full form from its quick one.
wants_all() {
	case "$*" in
	all) return 0 ;;
	"") return 1 ;;
	*) fail "usage: $0 [all]" ;;
	esac
}

# require_vectors finds other implementations' results, by default beside the checkout, and lets no test skip them.
# A machine that cannot have them says so with LOWP_NO_VECTORS=1.
require_vectors() {
	[ "${LOWP_NO_VECTORS:-}" != 1 ] || return 0
	export LOWP_VECTORS=${LOWP_VECTORS:-$PWD/../shared/vectors} LOWP_REQUIRE_VECTORS=1
	[ -d "$LOWP_VECTORS" ] || fail "no vectors in $LOWP_VECTORS; set LOWP_VECTORS"
}

# need COMMAND PACKAGE installs a Debian package unless its command, or a file of that path, is there.
need() {
	if command -v "$1" >/dev/null || [[ $1 == /* && -e $1 ]]; then return; fi
	local as_root=()
	[ "$(id -u)" = 0 ] || as_root=(sudo)
	"${as_root[@]}" apt-get update -qq
	"${as_root[@]}" apt-get install -y -qq "$2"
}

# scratch sets $work to a folder that goes when the script ends. A module cache is read-only.
scratch() {
	work=$(mktemp -d)
	trap 'chmod -R u+w "$work" && rm -rf "$work"' EXIT
}

# copy_tree DIR copies the files that a commit of the working tree would hold.
copy_tree() {
	mkdir -p "$1"
	git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$1"
}

# product_packages lists what is worth testing in every build mode. The manual's test builds
# its own programs for this machine, so it would only repeat itself.
product_packages() { go list ./... | grep -v /internal/testing/doctest; }

# pinned GO-TEST runs, with a function that stands for "go test", the tests that hold goldens to
# checksums and files made on amd64. A skip or a new name must not drop one unnoticed.
pinned() {
	local log name
	log=$("$1" -v -run 'NeverChange|TestStoredSamplesStillOpen' ./golden ./golden/ascend ./internal/testing/compat 2>&1) || fail "$log"
	for name in TestMatmulBytesNeverChange TestSuiteBytesNeverChange TestStoredSamplesStillOpen; do
		grep "^--- PASS: $name " <<<"$log" || fail "$name did not pass: $log"
	done
}
