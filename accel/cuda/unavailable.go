//go:build !(cgo && linux && (amd64 || arm64))

package cuda

import (
	"errors"

	"github.com/lowp/lowp/accel"
)

func open(Options) (accel.Backend, error) {
	return nil, errors.New("this program was not built with CGO_ENABLED=1 for Linux on amd64 or arm64")
}

func newQueue(accel.Backend, QueueOptions) (Queue, error) { return nil, errNotCUDA }
