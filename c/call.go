//go:build liblowp

// This program is the C library of lowp.h, which build.sh builds. Its build tag keeps
// it out of go install and go test. call.c is the way in; each exported function here
// turns C's structs into Go's values, calls the public packages, and replies.
package main

// #cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
// #cgo LDFLAGS: -lm
// #include "call.h"
import "C"

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/tensorio"
)

func main() {}

// A call keeps its first error, so that its arguments can be read with no check between them.
type call struct {
	reply    *C.reply
	context  C.lowp_context
	err      error
	onDevice bool                        // some matrix is
	later    func(context.Context) error // work that is too long for the caller's thread

	wrong      bool // a check's verdict
	text, json string
}

var calls = sync.Pool{New: func() any { return new(call) }}

// begin starts a call, whose end must be deferred.
func begin(r *C.reply, given *C.lowp_context) *call {
	c := calls.Get().(*call)
	c.reply = r
	c.context = sized(c, "the context", given)
	return c
}

func (c *call) fail(err error) { c.err = cmp.Or(c.err, err) }

func (c *call) failf(cause error, format string, args ...any) {
	c.fail(fmt.Errorf("%w: %s", cause, fmt.Sprintf(format, args...)))
}

func (c *call) workers() int { return int(c.context.workers) }

// run has work done where it can be interrupted, if the arguments are good.
func (c *call) run(work func(context.Context) error) {
	if c.err == nil {
		c.later = work
	}
}

// briefWork is how many elements or products take some hundredths of a second at worst, and usually
// so little that a change of thread would show. They are done at once, and cannot be interrupted.
const briefWork = 1 << 20

// runSized is run for work of a known size.
func (c *call) runSized(size float64, work func(context.Context) error) {
	if size > briefWork {
		c.run(work)
	} else if c.err == nil {
		c.err = work(context.Background())
	}
}

// elements multiplies dimensions. An empty one counts as 1, since the others may still be walked.
func elements(dimensions ...int) float64 {
	n := 1.0
	for _, d := range dimensions {
		n *= float64(max(d, 1))
	}
	return n
}

// cancels has a context.CancelFunc for the reply of each call that is pending.
var cancels sync.Map

// end replies, or starts the goroutine that will.
func (c *call) end() {
	c.notePanic(recover())
	if c.later == nil || c.err != nil {
		c.answer()
		*c = call{}
		calls.Put(c)
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	cancels.Store(c.reply, cancel)
	c.reply.pending = 1
	go func() {
		defer func() {
			c.notePanic(recover())
			cancels.Delete(c.reply)
			cancel()
			c.answer()
			C.sem_post(&c.reply.done)
		}()
		c.err = c.later(ctx)
	}()
}

//export goCancel
func goCancel(r *C.reply) {
	if cancel, ok := cancels.Load(r); ok {
		cancel.(context.CancelFunc)()
	}
}

func (c *call) notePanic(value any) {
	if value != nil {
		c.err = fmt.Errorf("a bug in lowp: %v\n%s", value, debug.Stack())
	}
}

// report gives the call a result for lowp_json.
func report[T any](c *call, value T) error {
	text, err := json.Marshal(value)
	c.json = string(text)
	return err
}

// statuses are in order of precedence, since an error may wrap several.
var statuses = []struct {
	cause  error
	status C.lowp_status
}{
	{context.Canceled, C.LOWP_ERR_INTERRUPTED},
	{accel.ErrUnavailable, C.LOWP_ERR_SYSTEM},
	{accel.ErrOutOfMemory, C.LOWP_ERR_MEMORY},
	{fs.ErrNotExist, C.LOWP_ERR_NOT_FOUND},
	{tensorio.ErrMalformed, C.LOWP_ERR_FILE},
	{lowp.ErrUnsupported, C.LOWP_ERR_UNSUPPORTED},
	{lowp.ErrShape, C.LOWP_ERR_SHAPE},
	{lowp.ErrType, C.LOWP_ERR_TYPE},
	{lowp.ErrOption, C.LOWP_ERR_OPTION},
	{lowp.ErrValue, C.LOWP_ERR_VALUE},
	{lowp.ErrOverlap, C.LOWP_ERR_OVERLAP},
}

func statusOf(err error) C.lowp_status {
	for _, s := range statuses {
		if errors.Is(err, s.cause) {
			return s.status
		}
	}
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return C.LOWP_ERR_FILE
	}
	return C.LOWP_ERR_SYSTEM
}

func (c *call) answer() {
	if c.err != nil {
		c.reply.status, c.text, c.json = statusOf(c.err), c.err.Error(), ""
	} else if c.wrong {
		c.reply.status = C.LOWP_WRONG
	}
	if c.text != "" {
		c.reply.message = C.CString(strings.ReplaceAll(c.text, "\x00", `\0`))
	}
	if c.json != "" {
		c.reply.json = C.CString(c.json)
	}
}
