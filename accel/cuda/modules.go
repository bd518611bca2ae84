//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"compress/gzip"
	"embed"
	"fmt"
	"io"
	"strings"

	"github.com/lowp/lowp/accel/cuda/internal/driver"
)

//go:embed kernels/*.ptx.gz
var modules embed.FS

// module names a file of kernels.
type module string

const portable, hopper module = "portable", "hopper"

// kernel returns the kernel of a launch. Each is compiled when it is first needed, so that a program pays only for those it uses.
func (c *call) kernel(m module, l driver.Launch) driver.Kernel {
	k, ok := c.kernels[l.Kernel]
	if ok {
		return k
	}
	ptx := try(c, func() (string, error) { return source(m, l.Kernel) })
	if k = try(c, func() (driver.Kernel, error) { return c.device.Load(ptx, l.Kernel, l.Shared) }); c.err == nil {
		c.kernels[l.Kernel] = k
	}
	return k
}

var source = module.extract

// entryMark starts a kernel in PTX. All that kernels share comes before the first.
const entryMark = "\n.visible .entry "

// extract returns the module's PTX without any kernel but the named one.
func (m module) extract(kernel string) (string, error) {
	ptx, err := m.read()
	if err != nil {
		return "", err
	}
	shared, _, _ := strings.Cut(ptx, entryMark)
	head := entryMark + kernel + "("
	_, rest, ok := strings.Cut(ptx, head)
	if !ok {
		return "", fmt.Errorf("%s: there is no kernel %s in %s", name, kernel, m)
	}
	body, _, _ := strings.Cut(rest, entryMark)
	return shared + head + body, nil
}

func (m module) read() (string, error) {
	file, err := modules.Open("kernels/" + string(m) + ".ptx.gz")
	if err != nil {
		return "", err
	}
	r, err := gzip.NewReader(file)
	if err != nil {
		return "", err
	}
	ptx, err := io.ReadAll(r)
	return string(ptx), err
}
