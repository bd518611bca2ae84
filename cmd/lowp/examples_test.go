package main

import (
	"context"
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/prop"
)

// enterExampleFolder goes to a new folder with the files that the help's examples read.
func enterExampleFolder(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	ramp := func(rows, cols int) lowp.Matrix {
		values := make([]float32, rows*cols)
		for i := range values {
			values[i] = float32(i*i%1009-504) / 256
		}
		return lowp.MatrixOf(rows, cols, values)
	}
	for path, shape := range map[string][2]int{"x.npy": {8, 256}, "w.npy": {8, 256}, "got.npy": {40, 70}, "want.npy": {40, 70}, "got.bin": {40, 70}} {
		saveMatrix(t, path, ramp(shape[0], shape[1]))
	}
	if err := os.Mkdir("model", 0o777); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"model.safetensors", "model/model.safetensors"} {
		saveModel(t, path, map[string][2]int{"lm_head.weight": {8, 256}, "embed.weight": {8, 256}, "up.weight": {8, 256}})
	}
	writeFile(t, "model.gguf", ggufOfZeros("blk.0.ffn_up.weight"))
	writeFile(t, "cases.csv", []byte("case_name,M,N,K\nsmall,2,2,2\n"))
	writeLanes(t, "lanes.txt", 32, func(lane int) int { return 128 * lane })
	mustRun(t, words("layout want.npy --to nz-acc -o got.nz.bin")...)
	mustRun(t, words("quantize model --to scaled-e4m3 --convention deepseek -o model-fp8")...)
}

// ggufOfZeros returns a GGUF file with one 2 × 32 tensor of float32.
func ggufOfZeros(name string) []byte {
	u32, u64 := binary.LittleEndian.AppendUint32, binary.LittleEndian.AppendUint64
	file := u64(u64(u32([]byte("GGUF"), 3), 1), 0)       // the version, tensors and keys
	file = append(u64(file, uint64(len(name))), name...) // the tensor's name
	file = u64(u32(u64(u64(u32(file, 2), 32), 2), 0), 0) // its dimensions, type and offset
	return append(file, make([]byte, -len(file)&31+2*32*4)...)
}

// supplyRawInputs gives each raw argument that does not exist yet the bytes that it names.
func supplyRawInputs(t *testing.T, args []string) {
	t.Helper()
	for _, arg := range args {
		fields := strings.Split(arg, ":")
		if _, err := os.Stat(fields[0]); len(fields) != 3 || err == nil {
			continue
		}
		typ, typeErr := lowp.ParseType(fields[1])
		shape, err := parseSize(fields[2])
		if typeErr != nil || err != nil {
			t.Fatal(arg, typeErr, err)
		}
		writeFile(t, fields[0], make([]byte, shape.rows*typ.Packed().RowBytes(shape.cols)))
	}
}

// supplyCases writes a case and a folder of them, with right results.
func supplyCases(t *testing.T) {
	t.Helper()
	for _, dir := range []string{"case", "cases/one"} {
		mustRun(t, words("golden matmul -m 2 -n 2 -k 32 --type e4m3 -o "+dir)...)
	}
	if err := os.Mkdir("results", 0o777); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"got.bin", "results/one.bin"} {
		writeFile(t, path, readFile(t, "case/golden.bin"))
	}
}

// exampleLines splits a command's examples as a shell would, without any redirection.
func exampleLines(example string) (lines [][]string) {
	for line := range strings.Lines(strings.ReplaceAll(example, "\\\n", "")) {
		line, _, _ = strings.Cut(line, " > ")
		lines = append(lines, words(strings.ReplaceAll(line, "'", "")))
	}
	return lines
}

func TestExamplesRun(t *testing.T) {
	for _, cmd := range tree(newRootCommand()) {
		t.Run(cmd.CommandPath(), func(t *testing.T) {
			if help := mustRun(t, append(words(cmd.CommandPath())[1:], "--help")...); cmd.Short == "" || cmd.Example == "" || !strings.Contains(help, cmd.Example) {
				t.Fatal("the help lacks a summary or an example")
			}
			if enterExampleFolder(t); cmd.Name() == "check" {
				supplyCases(t)
			}
			for _, line := range exampleLines(cmd.Example) {
				if !strings.HasPrefix(strings.Join(line, " "), cmd.CommandPath()) {
					t.Fatalf("%q is an example of another command", line)
				}
				if isStandardBench(line) {
					startBench(t, line[1:])
					continue
				}
				supplyRawInputs(t, line)
				if out := mustRun(t, line[1:]...); out == "" {
					t.Errorf("%q printed nothing", line)
				}
			}
		})
	}
}

// isStandardBench reports whether an example times matrices of full size, which takes seconds.
func isStandardBench(line []string) bool {
	return line[1] == "bench" && !slices.Contains(line, "x.npy")
}

// startBench checks that a benchmark gets as far as its work.
func startBench(t *testing.T, args []string) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out strings.Builder
	if execute(ctx, args, &out, &out); !strings.Contains(out.String(), "interrupted") && !strings.Contains(out.String(), "back end unavailable") {
		t.Errorf("%q: %s", args, &out)
	}
}

func TestStandardBenchExamplesFinish(t *testing.T) {
	prop.Long(t)
	for _, line := range exampleLines(newBenchCommand().Example) {
		if !isStandardBench(line) {
			continue
		}
		if r := run(t, line[1:]...); r.status != exitOK && !strings.Contains(r.stderr, "back end unavailable") {
			t.Errorf("%q: %+v", line, r)
		}
	}
}
