//go:build (!amd64 && !arm64) || purego

package kernel

func vectorCPUs() []CPU { return nil }

func detect() Features { return 0 }
