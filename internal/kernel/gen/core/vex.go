package main

import (
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
)

var narrowDot = regexp.MustCompile(`VPDPBUSD .*Y\d+`)

// encodeAsVEX rewrites each 256-bit VPDPBUSD in a file as bytes. Go's assembler
// knows only the EVEX form, which faults on a chip with AVX-VNNI and no AVX-512.
func encodeAsVEX(path string) {
	text, err := os.ReadFile(path)
	check(err)
	check(os.WriteFile(path, []byte(narrowDot.ReplaceAllStringFunc(string(text), vexDot)), 0o644))
}

// vexDot encodes VEX.256.66.0F38.W0 50 /r. The prefix holds its registers' bits inverted.
func vexDot(line string) string {
	var signed, unsigned, sum uint32
	if _, err := fmt.Sscanf(line, "VPDPBUSD Y%d, Y%d, Y%d", &signed, &unsigned, &sum); err != nil || signed|unsigned|sum > 15 {
		log.Fatalf("%q has no VEX form here", line)
	}
	first, second := 0xE2^(sum>>3<<7)^(signed>>3<<5), 0x7D^(unsigned<<3)
	operands := 0xC0 | sum&7<<3 | signed&7
	return fmt.Sprintf("LONG $0x50%02X%02XC4; BYTE $0x%02X // %s", second, first, operands, strings.Join(strings.Fields(line), " "))
}
