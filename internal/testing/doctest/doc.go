// Package doctest has no code but its tests, which hold the manual to what the
// library and the command do. They read every Markdown file of the repository.
//
// # Blocks
//
// The fenced blocks of a page run in order, in one shell and an empty folder,
// with a freshly built lowp on the PATH. A block of any other kind is an error.
//
//   - sh: every command must succeed.
//   - console: each "$ " command must print what follows it, where a line of
//     "..." stands for any lines. It must succeed, unless "$ echo $?" comes next
//     and shows another status.
//   - go: statements, or whole test functions. Imports and a ctx are supplied, and an
//     err that the next statement does not look at must be nil. The comment after a
//     call of fmt.Println is what it must print.
//   - pycon, in README.md and docs/python.md alone: .ci/python runs these.
//
// A comment on the line before a block holds its marks, between semicolons:
//
//	<!-- file harness.cpp -->        save the block, of any kind, under that name
//	<!-- output-of COMMAND -->       the block, of any kind, is what that command prints
//	<!-- clone; needs long cuda -->  run it in a copy of the repository, if both needs are met
//	<!-- published -->               from here on, go fetches the working tree from a local proxy
//
// The needs are long (LOWP_LONG=1), cuda (LOWP_CUDA=1), python (LOWP_PYTHON=PATH),
// amx (the processor has it), or the name of a program on the PATH. A command
// that plainly has a need, such as "go test" or "--backend cuda", has it without
// a mark. A command that cannot run is still checked for its flags, files,
// packages and test names, and the flag -v lists it. Under LOWP_LONG=1 the
// benchmarks and the fuzzing run in full, so give -timeout 0 and -run a page's name.
//
// # Prose
//
// A whole command in backticks runs like one in a block. Other code in
// backticks is checked for its flags, paths and Go names, and every link for its
// file and heading.
package doctest
