package sweep

import (
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/cuda"
)

func init() { functions = append(functions, accel.Prepare, cuda.Memory, cuda.Address) }
