//go:build !linux || !amd64 || purego

package kernel

func int32Tiles() []Int32Kernel { return nil }
