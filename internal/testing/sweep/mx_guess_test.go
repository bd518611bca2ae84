package sweep

import "github.com/lowp/lowp/mx"

func init() { functions = append(functions, mx.GuessBlock) }
