//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

// Package cpu does not report F16C, which is older than AVX2 in both Intel's
// and AMD's lines and with it part of x86-64-v3.
func detect() []Level {
	x, levels := &cpu.X86, []Level{Go}
	if !x.HasAVX2 || !x.HasFMA {
		return levels
	}
	if levels = append(levels, AVX2); x.HasAVXVNNI {
		levels = append(levels, AVXVNNI)
	}
	if x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL && x.HasAVX512VNNI {
		levels = append(levels, AVX512)
	}
	return levels
}
