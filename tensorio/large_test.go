package tensorio

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// markedRows returns a .npy file of rows of a megabyte that start and end with their own number.
func markedRows(rows int) []byte {
	data := make([]byte, rows<<20)
	for i := range rows {
		data[i<<20], data[(i+1)<<20-1] = byte(i), byte(i)
	}
	return npyOf(npyDict("|u1", "False", fmt.Sprintf("(%d, 1048576)", rows)), data)
}

func TestNPZIsReadInBands(t *testing.T) {
	const rows = 2 * keptChunks
	member, row := markedRows(rows), must(lowp.NewMatrix(lowp.U8, 1, 1<<20))
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		path := fileOf(t, "m.npz", npzOf(method, member, "a.npy"))
		used := allocatedBy(func() {
			tensor := must(open(t, path).Tensor("a"))
			for _, i := range []int{1, 0, 30, 29, 30, rows - 1, rows - 2, 3, 2} {
				if must(0, must(tensor.Band(i, 1)).ReadInto(row)); row.Bytes()[0] != byte(i) || row.Bytes()[1<<20-1] != byte(i) {
					t.Errorf("method %d: row %d is wrong", method, i)
				}
			}
		})
		if used > (keptChunks+4)*chunkBytes {
			t.Errorf("method %d: reading rows of a member of %d MiB took %d MiB", method, rows, used>>20)
		}
	}
}

func TestNPZChecksumIsTested(t *testing.T) {
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		data := npzOf(method, markedRows(2), "a.npy")
		const checksumInEntry = 16
		data[bytes.LastIndex(data, []byte("PK\x01\x02"))+checksumInEntry]++
		_, err := Load(fileOf(t, "m.npz", data), "a")
		wantError(t, err, "checksum")
	}
}

func TestFortranOrderTakesOneCopy(t *testing.T) {
	const rows, cols = 1000, 2100
	tensor := must(open(t, fileOf(t, "m.npy", npyOf(npyDict("|u1", "True", "(1000, 2100)"), table(cols, rows, func(j, i int) byte { return byte(3*i + j) })))).Tensor(""))
	got := must(lowp.NewMatrix(lowp.U8, rows, cols))
	if used := allocatedBy(func() { must(0, tensor.ReadInto(got)) }); used > rows*cols*5/4 {
		t.Errorf("it took %d bytes", used)
	}
	if !bytes.Equal(got.Bytes(), table(rows, cols, func(i, j int) byte { return byte(3*i + j) })) {
		t.Error("the elements are out of order")
	}
}

func TestATensorTooLargeForMemoryIsAnError(t *testing.T) {
	for _, order := range []string{"False", "True"} {
		header := npyOf(npyDict("<f8", order, "(1048576, 1048576)"), nil)
		tensor := must(must(OpenReader("large.npy", zeroPadded(header), int64(len(header))+8<<40)).Tensor(""))
		if order == "True" { // even one row needs all of it
			tensor = must(tensor.Band(0, 1))
		}
		if _, err := tensor.Read(); !errors.Is(err, lowp.ErrShape) {
			t.Errorf("fortran_order %s: %v", order, err)
		}
	}
}

func TestAFlatTensorIsDecodedAndCopiedInPieces(t *testing.T) {
	const n = 2*partElements + 101
	for _, format := range []mx.Format{0, mx.FP4} {
		var m lowp.Operand = lowp.MatrixOfBytes(lowp.E2M1x2, 1, n, table(1, n/2+1, func(_, j int) byte { return byte(j % 251) }))
		if format != 0 {
			m = mx.Wrap(m.(lowp.Matrix), lowp.MatrixOfBytes(lowp.E8M0, 1, n/32+1, table(1, n/32+1, e8m0Scale)), format.Block())
		}
		path := filepath.Join(t.TempDir(), "m.safetensors")
		must(0, Save(path, "v", m, []int{n}))
		tensor := must(must(open(t, path).Tensor("")).Slice(64, n))
		var parts int
		must(0, tensor.eachPart(true, func(_, _ int, part Tensor) error {
			if parts++; part.Cols() > partElements {
				t.Errorf("a part has %d elements", part.Cols())
			}
			return nil
		}))
		got := values(t, copyOf(t, tensor))
		for _, j := range []int{0, 1, partElements - 1, partElements, partElements + 33, n - 65} {
			want := float32(must(lowp.MatrixOfBytes(lowp.E2M1x2, 1, 2, []byte{byte((j + 64) / 2 % 251)}).At(0, j%2)))
			if format != 0 {
				want *= floatScale(0, (j+64)/32)
			}
			if got[j] != want || parts != 3 {
				t.Errorf("%v: element %d is %v, want %v; %d parts", format, j, got[j], want, parts)
			}
		}
	}
}

func TestPiecesGiveTheFileThatWholeRowsDo(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		format mx.Format
		block  mx.Block
	}{{mx.FP4, mx.FP4.Block()}, {mx.NVFP4, mx.NVFP4.Block()}, {mx.ScaledE4M3, eachRow}, {mx.ScaledE4M3, wholeTensor}} {
		q := must(mx.Quantize(ramp(2, 101), c.format, mx.Options{Block: c.block}))
		whole, pieces := filepath.Join(dir, "whole.safetensors"), filepath.Join(dir, "pieces.safetensors")
		must(0, Save(whole, "w", q, nil))
		w := must(Create(pieces, Contents{Entries: []Entry{{Name: "w", Shape: []int{2, 101}, Format: c.format, Block: c.block}}}))
		must(0, errors.Join(w.WritePiece(t.Context(), "w", 1, 64, q.Sub(1, 64, 1, 37)), w.Write("w", 0, q.Sub(0, 0, 1, 101))))
		wantError(t, w.WritePiece(t.Context(), "w", 1, 32, q.Sub(1, 32, 1, 64)), "written before")
		wantError(t, w.WritePiece(t.Context(), "w", 0, 0, q.Sub(0, 0, 2, 32)), "no piece of one row")
		if c.block.Cols == mx.Whole {
			wantError(t, w.WritePiece(t.Context(), "w", 1, 0, must(mx.Quantize(ramp(1, 64), c.format, mx.Options{Block: c.block}))), "another scale")
		} else {
			wantError(t, w.WritePiece(t.Context(), "w", 1, 0, q.Sub(1, 0, 1, 8)), "cuts a byte or a block")
		}
		must(0, errors.Join(w.WritePiece(t.Context(), "w", 1, 0, q.Sub(1, 0, 1, 64)), w.Commit()))
		if !bytes.Equal(must(os.ReadFile(whole)), must(os.ReadFile(pieces))) {
			t.Errorf("%v in blocks of %v: the files differ", c.format, c.block)
		}
	}
}

func TestSlice(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.npy")
	must(0, Save(path, "", lowp.MatrixOf(12, 2, table(12, 2, func(i, j int) float32 { return float32(2*i + j) })), []int{4, 3, 2}))
	stack := must(open(t, path).Tensor(""))
	for want, tensor := range map[string]Tensor{
		"[1 3 2] [6 7 8 9 10 11]": must(stack.Slice(1, 2)),
		"[2 2] [20 21 22 23]":     must(must(must(stack.Slice(2, 4)).Index(1)).Slice(1, 3)),
		"[1] [15]":                must(must(stack.Index(2, 1)).Slice(1, 2)),
		"[0 3 2] []":              must(stack.Slice(4, 4)),
	} {
		if got := fmt.Sprint(tensor.Shape(), values(t, tensor)); got != want || tensor.Size() != int64(4*tensor.Rows()*tensor.Cols()) {
			t.Errorf("got %s in %d bytes, want %s", got, tensor.Size(), want)
		}
	}
	scaled := must(open(t, modelOptNVFP4().write(t)).Tensor(""))
	_, errRange := stack.Slice(3, 5)
	_, errByte := scaled.Piece(0, 1, 2)
	_, errBlock := scaled.Piece(0, 8, 16)
	wantError(t, errors.Join(errRange, errByte, errBlock), "3:5 is outside", "middle of a byte", "middle of a block")
}

func TestReadIntoKeepsTheNeighbouringNibble(t *testing.T) {
	tensor := must(must(OpenRawReader("-", bytes.NewReader([]byte{0x21, 0xF3, 0x54, 0xF6}), 4, lowp.E2M1x2, 2, 3)).Tensor(""))
	parent := repeat(4, uint8(0x77))
	must(0, tensor.ReadInto(lowp.MatrixOfBytes(lowp.E2M1x2, 2, 4, parent).Sub(0, 0, 2, 3)))
	if own := must(tensor.Read()).Bytes(); !bytes.Equal(parent, []byte{0x21, 0x73, 0x54, 0x76}) || !bytes.Equal(own, []byte{0x21, 0x03, 0x54, 0x06}) {
		t.Errorf("got % x in a view, and % x alone", parent, own)
	}
}

// Each call is cancelled by its own first report of progress, so it has begun and has not finished.
func TestLongCallsStopAndLeaveNothing(t *testing.T) {
	const rows, cols = 3, ioBytes
	dir := t.TempDir()
	input, output := filepath.Join(dir, "in.safetensors"), filepath.Join(dir, "out.safetensors")
	q := must(mx.New(mx.FP8, rows, cols, mx.Block{}))
	must(0, errors.Join(Save(input, "q", q, nil), os.WriteFile(output, []byte("old"), 0o666)))
	scaled := must(open(t, input).Tensor("q"))
	for name, call := range map[string]func(context.Context) error{
		"ReadScaledInto": func(ctx context.Context) error { return scaled.ReadScaledIntoContext(ctx, &q) },
		"DecodeInto": func(ctx context.Context) error {
			return scaled.DecodeIntoContext(ctx, q.Codes(), mx.DequantizeOptions{})
		},
		"Gather": func(ctx context.Context) error {
			return scaled.Gather(ctx, q.Codes(), []int{2, 1, 0}, mx.DequantizeOptions{})
		},
		"Save": func(ctx context.Context) error { return SaveContext(ctx, output, "q", q, nil) },
		"Load": func(ctx context.Context) error {
			_, err := LoadScaledContext(ctx, input, "q")
			return err
		},
		"Commit": func(ctx context.Context) error {
			w := must(Create(output, Contents{Copies: []Tensor{must(open(t, input).Tensor("q_scale"))}}))
			return errors.Join(w.Copy(ctx, "q_scale"), w.CommitContext(ctx))
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		var reports int
		err := call(parallel.Watch(ctx, func(done, _ int64) {
			if done > 0 {
				reports++
				cancel()
			}
		}))
		cancel()
		if !errors.Is(err, context.Canceled) || reports > 2 || len(must(os.ReadDir(dir))) != 2 || string(must(os.ReadFile(output))) != "old" {
			t.Errorf("%s: %v after %d reports, leaving %v", name, err, reports, must(os.ReadDir(dir)))
		}
	}
}

func TestGatherRoundsStochasticallyAsOneMatrixWould(t *testing.T) {
	const cols = 64
	rows, mode := []int{1, 2, 3, 0, 0}, lowp.Mode{Rounding: lowp.Stochastic, Seed: 1}
	at := func(row, col int) float32 { return 1.03 + float32(row) + float32(col)/cols }
	path := filepath.Join(t.TempDir(), "m.npy")
	must(0, Save(path, "", lowp.MatrixOf(4, cols, table(4, cols, at)), nil))
	got, want := must(lowp.NewMatrix(lowp.E4M3, len(rows), cols)), must(lowp.NewMatrix(lowp.E4M3, len(rows), cols))
	must(0, must(open(t, path).Tensor("")).Gather(t.Context(), got, rows, mx.DequantizeOptions{Mode: mode}))
	gathered := table(len(rows), cols, func(i, j int) float32 { return at(rows[i], j) })
	must(0, cvt.Matrix(want, lowp.MatrixOf(len(rows), cols, gathered), mode, cvt.Options{}))
	wantBits(t, valuesOf(got), valuesOf(want))
}

func TestMapCopiesNothingAndOutlivesItsFile(t *testing.T) {
	const rows, cols = 1024, 2048
	path := filepath.Join(t.TempDir(), "m.safetensors")
	q := mx.Wrap(lowp.MatrixOfBytes(lowp.E2M1x2, rows, cols, pairsOf(rows, cols)),
		lowp.MatrixOfBytes(lowp.E4M3, rows, cols/16, table(rows, cols/16, e4m3Scale)), mx.NVFP4.Block()).WithGlobal(3)
	must(0, Save(path, "w", q, nil))
	before, file := must(os.ReadFile(path)), must(Open(path))
	var m *Mapping
	used := allocatedBy(func() { m = must(must(must(file.Tensor("w")).Slice(5, rows)).Map(t.Context())) })
	must(0, file.Close())
	if mapped := slices.Contains([]string{"linux", "darwin", "freebsd"}, runtime.GOOS); mapped && (m.Copied || used > 16<<10) {
		t.Errorf("mapping took %d bytes; Copied is %v", used, m.Copied)
	}
	got := m.Operand.(mx.Matrix)
	wantBits(t, valuesOf(got.Sub(rows-7, 0, 2, cols)), valuesOf(q.Sub(rows-2, 0, 2, cols)))
	if clear(got.Codes().Bytes()); !bytes.Equal(before, must(os.ReadFile(path))) {
		t.Error("a write reached the file")
	}
	must(0, errors.Join(m.Close(), m.Close()))

	// The byte before it leaves this float32 misaligned.
	odd := must(must(open(t, modelOf(text("a", "x"), scalar("b", 2)).described("k", "v").write(t)).Tensor("b")).Map(t.Context()))
	wantBits(t, valuesOf(odd.Operand), []float32{2})
	must(0, odd.Close())
}
