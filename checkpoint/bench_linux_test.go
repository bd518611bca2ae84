package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/tensorio"
)

// BenchmarkCheckpoint runs the lowp command on a generated BF16 checkpoint of
// LOWP_CHECKPOINT_MIB mebibytes, and on one of a tenth of that, and reports its
// time and peak resident memory beside the time to read the file and write a
// copy. Both flush what they write to the disk. LOWP_CHECKPOINT_FORMAT replaces mxfp4.
func BenchmarkCheckpoint(b *testing.B) {
	mib, err := strconv.Atoi(os.Getenv("LOWP_CHECKPOINT_MIB"))
	if err != nil {
		b.Skip("set LOWP_CHECKPOINT_MIB, to 8192 for example")
	}
	command := filepath.Join(b.TempDir(), "lowp")
	if out, err := exec.Command("go", "build", "-o", command, "../cmd/lowp").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, mib := range []int{max(mib/10, 1), mib} {
		b.Run(fmt.Sprint(mib, "MiB"), func(b *testing.B) {
			dir := b.TempDir()
			in, out := filepath.Join(dir, "in.safetensors"), filepath.Join(dir, "out.safetensors")
			generate(in, mib)
			var copying time.Duration
			var residentKiB int64
			for b.Loop() {
				b.StopTimer()
				copying += timeCopy(out, in)
				must(0, os.Remove(out))
				cmd := exec.Command(command, "quantize", in, "--to", cmp.Or(os.Getenv("LOWP_CHECKPOINT_FORMAT"), "mxfp4"), "-o", out)
				b.StartTimer()
				if text, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%v: %s", err, text)
				}
				residentKiB = max(residentKiB, int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)) //nolint:unconvert // int32 on 32-bit systems
			}
			b.SetBytes(int64(mib) << 20)
			b.ReportMetric(copying.Seconds()/float64(b.N), "copy-s")
			b.ReportMetric(b.Elapsed().Seconds()/copying.Seconds(), "x-copy")
			b.ReportMetric(float64(residentKiB)/1024, "resident-MiB")
		})
	}
}

// generate writes normally distributed weights in tensors of up to 128 MiB.
func generate(path string, mib int) {
	const rowsPerMiB, cols, tensorMiB = 128, 4096, 128
	random, x := rand.New(rand.NewPCG(1, 2)), make([]float32, rowsPerMiB*cols)
	for i := range x {
		x[i] = 0.02 * float32(random.NormFloat64())
	}
	band := must(lowp.NewMatrix(lowp.BF16, rowsPerMiB, cols))
	must(0, cvt.Matrix(band, lowp.MatrixOf(rowsPerMiB, cols, x), lowp.Mode{}, cvt.Options{}))
	var contents tensorio.Contents
	for done := 0; done < mib; done += tensorMiB {
		contents.Entries = append(contents.Entries, tensorio.Entry{
			Name: fmt.Sprint("layers.", done/tensorMiB, ".weight"), Shape: []int{min(tensorMiB, mib-done) * rowsPerMiB, cols}, Type: lowp.BF16,
		})
	}
	w := must(tensorio.Create(path, contents))
	for _, e := range contents.Entries {
		for row := 0; row < e.Shape[0]; row += rowsPerMiB {
			must(0, w.Write(e.Name, row, band))
		}
	}
	must(0, w.Commit())
}

// timeCopy reads and writes every byte; io.Copy between files could clone them instead.
func timeCopy(dst, src string) time.Duration {
	start := time.Now()
	in, out := must(os.Open(src)), must(os.Create(dst))
	must(io.CopyBuffer(struct{ io.Writer }{out}, struct{ io.Reader }{in}, make([]byte, 1<<20)))
	must(0, errors.Join(out.Sync(), out.Close(), in.Close()))
	return time.Since(start)
}
