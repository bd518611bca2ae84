package container

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ErrRaw is wrapped by the error about a file that has no header of any known
// kind, and so can only be read as raw elements.
var ErrRaw = errors.New("a raw file needs a type and a shape")

// Foreign is a kind of file that holds tensors, or might, and that lowp does not read.
type Foreign struct {
	What   string // such as "an HDF5 file"
	Advice string // how to get a file that lowp reads
}

const (
	saveFromTorch = "save its tensors with safetensors.torch.save_file"
	saveFromNumpy = "save its arrays with numpy.save"
	unpack        = "unpack it first"
)

// signatures lists the foreign files that a few fixed bytes identify.
var signatures = []struct {
	offset int
	magic  string
	Foreign
}{
	{0, "version https://git-lfs", Foreign{"a Git LFS pointer, not the data", "fetch the file with `git lfs pull`"}},
	{0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", Foreign{"a PyTorch pickle", saveFromTorch}},
	{0, "\x89HDF\r\n\x1a\n", Foreign{"an HDF5 file", saveFromNumpy}},
	{0, "MATLAB ", Foreign{"a MATLAB file", saveFromNumpy}},
	{0, "PAR1", Foreign{"a Parquet file", saveFromNumpy}},
	{0, "ARROW1", Foreign{"an Arrow file", saveFromNumpy}},
	{4, "TFL3", Foreign{"a TensorFlow Lite model", saveFromNumpy}},
	{2, "\x12\x07pytorch", Foreign{"an ONNX model", saveFromNumpy}},
	{0, "lmgg", oldGGML},
	{0, "fmgg", oldGGML},
	{0, "tjgg", oldGGML},
	{0, "\x1f\x8b\x08", Foreign{"a gzip archive", unpack}},
	{0, "\x28\xb5\x2f\xfd", Foreign{"a zstd archive", unpack}},
	{0, "\xfd7zXZ\x00", Foreign{"an xz archive", unpack}},
	{4, "1AY&SY", Foreign{"a bzip2 archive", unpack}},
	{257, "ustar", Foreign{"a tar archive", unpack}},
}

var oldGGML = Foreign{"a ggml file from before GGUF", "convert it to GGUF with llama.cpp"}

// Sniff tells a file's kind from its first and last bytes. For a file of no
// kind that lowp reads it returns [Raw], with what the file is if that is known.
func Sniff(r io.ReaderAt, size int64) (Kind, Foreign) {
	head := make([]byte, max(min(size, 4096), 0))
	n, _ := r.ReadAt(head, 0) // whoever parses the file meets the error again
	head = head[:n]
	switch {
	case bytes.HasPrefix(head, []byte("\x93NUMPY")):
		return NPY, Foreign{}
	case bytes.HasPrefix(head, []byte("GGUF")):
		return GGUF, Foreign{}
	case isSafetensors(head):
		return Safetensors, Foreign{}
	case bytes.HasPrefix(head, []byte("PK\x03\x04")) && len(head) >= zipNameOffset:
		return sniffZip(head)
	}
	for _, s := range signatures {
		if len(head) > s.offset && bytes.HasPrefix(head[s.offset:], []byte(s.magic)) {
			return Raw, s.Foreign
		}
	}
	if isPickle(head, r, size) {
		return Raw, Foreign{"a Python pickle", saveFromNumpy}
	}
	return sniffText(head)
}

// isSafetensors looks for a modest length, and then the start of a JSON object.
func isSafetensors(head []byte) bool {
	if len(head) < 8 || binary.LittleEndian.Uint64(head) >= 1<<32 {
		return false
	}
	rest, ok := bytes.CutPrefix(bytes.TrimSpace(head[8:]), []byte("{"))
	return ok && bytes.IndexAny(bytes.TrimSpace(rest), `"}`) == 0
}

const zipNameOffset = 30

// sniffZip goes by the name of the first member.
func sniffZip(head []byte) (Kind, Foreign) {
	name := string(head[zipNameOffset:min(zipNameOffset+int(binary.LittleEndian.Uint16(head[26:])), len(head))])
	switch {
	case strings.HasSuffix(name, ".npy"):
		return NPZ, Foreign{}
	case strings.HasSuffix(name, "data.pkl"), strings.HasSuffix(name, "/data/0"):
		return Raw, Foreign{"a PyTorch checkpoint", saveFromTorch}
	}
	return Raw, Foreign{"a zip archive", unpack}
}

// isPickle looks for the opcode that gives the protocol, and the full stop at the end.
func isPickle(head []byte, r io.ReaderAt, size int64) bool {
	if len(head) < 3 || head[0] != 0x80 || head[1] < 2 || head[1] > 5 {
		return false
	}
	var last [1]byte
	_, _ = r.ReadAt(last[:], size-1) // an error leaves zero
	return last[0] == '.'
}

func sniffText(head []byte) (Kind, Foreign) {
	const loadText = "load it with numpy.loadtxt and save it with numpy.save"
	text := strings.TrimPrefix(string(head), "\uFEFF")
	if strings.HasPrefix(text, "\xff\xfe") { // UTF-16, as Windows saves text
		text = strings.ReplaceAll(text[2:], "\x00", "")
	}
	for range utf8.UTFMax - 1 { // the last character may be cut short
		if r, n := utf8.DecodeLastRuneInString(text); r == utf8.RuneError {
			text = text[:len(text)-n]
		}
	}
	// Codes of 8 bits can all be printable, as E4M3's 1.0 is, but have no words.
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' })
	binary := func(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r) }
	start := strings.ToLower(strings.TrimSpace(text))
	switch {
	case strings.ContainsFunc(text, binary):
		return Raw, Foreign{}
	case strings.HasPrefix(start, "{") && strings.Contains(text, `"weight_map"`):
		return Index, Foreign{}
	case strings.HasPrefix(start, "{") && strings.Contains(text, `":`):
		return Raw, Foreign{"JSON text", "name the model's folder or a file of its tensors"}
	case strings.HasPrefix(start, "<!doctype html"), strings.HasPrefix(start, "<html"):
		return Raw, Foreign{"an HTML page", "download the file itself, not the page about it"}
	case len(words) < 2:
		return Raw, Foreign{}
	case strings.ContainsAny(text, ",;"):
		return Raw, Foreign{"text, perhaps CSV", loadText}
	}
	return Raw, Foreign{"text", loadText}
}
