package main

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestWordsAreTheInstructionsBesideThem(t *testing.T) {
	objdump, err := exec.LookPath("aarch64-linux-gnu-objdump")
	if err != nil {
		t.Skip(err)
	}
	var assembly []byte
	for _, set := range []string{"core", "panel", "dot", "bytes"} {
		text, err := os.ReadFile("../../" + set + "_arm64.s")
		if err != nil {
			t.Fatal(err)
		}
		assembly = append(assembly, text...)
	}
	emitted := regexp.MustCompile(`WORD \$(\w+) // (.*)`).FindAllStringSubmatch(string(assembly), -1)
	var code []byte
	for _, line := range emitted {
		word, err := strconv.ParseUint(line[1], 0, 32)
		if err != nil {
			t.Fatal(err)
		}
		code = binary.LittleEndian.AppendUint32(code, uint32(word))
	}
	path := filepath.Join(t.TempDir(), "words")
	if err := os.WriteFile(path, code, 0o600); err != nil {
		t.Fatal(err)
	}
	listing, err := exec.Command(objdump, "-D", "-b", "binary", "-m", "aarch64", path).Output()
	if err != nil {
		t.Fatal(err)
	}
	decoded := regexp.MustCompile(`(?m)^ *\w+:\t\w{8} \t(.*)`).FindAllStringSubmatch(string(listing), -1)
	if len(decoded) != len(emitted) || len(emitted) == 0 {
		t.Fatalf("objdump lists %d instructions for %d words", len(decoded), len(emitted))
	}
	for i, line := range emitted {
		if got := strings.Join(strings.Fields(decoded[i][1]), " "); got != line[2] {
			t.Errorf("%s is %q, not %q", line[1], got, line[2])
		}
	}
}
