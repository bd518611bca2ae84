package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
)

// This file stands in for a kernel and its harness. It knows nothing of lowp.

const (
	m, n, k = 40, 24, 160
	block   = 32 // elements that share a scale
	tile    = 16 // the output lies in square tiles, one column of them after another

	paddedM = (m + tile - 1) / tile * tile
	paddedN = (n + tile - 1) / tile * tile
)

type buffers struct {
	a       [m][k]uint8
	b       [n][k]uint8
	aScales [m][k / block]uint8
	bScales [n][k / block]uint8
	bias    [n]float32
}

// runKernel reads the inputs in dir and writes A·Bᵀ + bias. If it is faulty, the
// last tile of rows reads the scales of row 0.
func runKernel(dir, output string, faulty bool) error {
	var in buffers
	if err := errors.Join(load(&in.a, dir, "a.bin"), load(&in.aScales, dir, "a_scales.bin"),
		load(&in.b, dir, "b.bin"), load(&in.bScales, dir, "b_scales.bin"), load(&in.bias, dir, "bias.bin")); err != nil {
		return err
	}
	d := make([]byte, 4*paddedM*paddedN)
	for row := range m {
		scaleRow := row
		if faulty && row >= paddedM-tile {
			scaleRow = 0
		}
		for col := range n {
			sum := in.bias[col]
			for i := range k {
				sum += decode(in.a[row][i], in.aScales[scaleRow][i/block]) * decode(in.b[col][i], in.bScales[col][i/block])
			}
			binary.LittleEndian.PutUint32(d[4*((col/tile*paddedM+row)*tile+col%tile):], math.Float32bits(sum))
		}
	}
	return os.WriteFile(output, d, 0o666)
}

// load fills an array from a file of the same size.
func load[Array any](dst *Array, dir, name string) error {
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	if size := binary.Size(dst); len(data) != size {
		return fmt.Errorf("%s has %d bytes, but the kernel takes %d", name, len(data), size)
	}
	_, err = binary.Decode(data, binary.LittleEndian, dst)
	return err
}

// decode returns a finite E4M3 code times an E8M0 scale.
func decode(code, scale uint8) float32 {
	exponent, significand := int(code>>3&15), float64(code&7)
	if exponent > 0 {
		significand += 8
	}
	if code&0x80 != 0 {
		significand = -significand
	}
	return float32(math.Ldexp(significand, max(exponent, 1)-7-3+int(scale)-127))
}
