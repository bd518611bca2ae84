//go:build cgo && linux && (amd64 || arm64)

package driver

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "cuda.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"
)

// Error is a status code of the driver.
type Error int

// ErrOutOfMemory leaves the device usable.
const ErrOutOfMemory Error = 2

func (e Error) Error() string {
	var text *C.char
	C.cuGetErrorString(C.int(e), &text)
	return fmt.Sprintf("CUDA error %d (%s)", int(e), C.GoString(text))
}

func check(status C.int) error {
	if status != 0 {
		return Error(status)
	}
	return nil
}

// openLibrary loads a shared library for the life of the process.
func openLibrary(name string) (unsafe.Pointer, error) {
	runtime.LockOSThread() // dlerror's message belongs to the thread
	defer runtime.UnlockOSThread()
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	library := C.dlopen(text, C.RTLD_NOW)
	if library == nil {
		return nil, errors.New(C.GoString(C.dlerror()))
	}
	return library, nil
}

// minVersion is the oldest CUDA release whose driver lowp accepts. The kernels are PTX 8.0.
const minVersion = 12020

// driverVersion is 12020 for CUDA 12.2. It is set by loadDriver.
var driverVersion int

var loadDriver = sync.OnceValue(func() error {
	library, err := openLibrary("libcuda.so.1")
	if err != nil {
		return fmt.Errorf("no NVIDIA driver: %w", err)
	}
	if missing := C.bind_driver(library); missing != nil {
		return fmt.Errorf("the NVIDIA driver lacks %s; release 535 or later is needed", C.GoString(missing))
	}
	var version C.int
	if C.cuDriverGetVersion(&version); version < minVersion {
		return fmt.Errorf("the NVIDIA driver supports CUDA %d.%d; 12.2 (release 535) or later is needed", version/1000, version%1000/10)
	}
	driverVersion = int(version)
	return check(C.cuInit(0))
})

// Device is one card. Its methods must be called inside [Device.Do], by one goroutine at a time.
type Device struct {
	Name            string
	Capability      int // 90 for sm_90
	Multiprocessors int

	Own Stream

	id              C.int
	context, stream C.Handle // the stream is that of the current Do
	cleanups        []func() C.int
}

// Open returns the card with the given index. It shares the primary context
// with any other CUDA library in the process.
func Open(index int) (*Device, error) {
	if err := loadDriver(); err != nil {
		return nil, err
	}
	var count C.int
	if C.cuDeviceGetCount(&count); index < 0 || index >= int(count) {
		return nil, fmt.Errorf("there is no card %d among the %d that the driver shows", index, count)
	}
	d := new(Device)
	if err := check(C.cuDeviceGet(&d.id, C.int(index))); err != nil {
		return nil, err
	}
	if err := check(C.cuDevicePrimaryCtxRetain(&d.context, d.id)); err != nil {
		return nil, err
	}
	if err := d.Do(0, d.start); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Stream is a CUstream: a queue whose work runs in order.
type Stream uintptr

func (d *Device) start() error {
	const multiprocessors, major, minor, nonBlocking = 16, 75, 76, 1
	var name [256]C.char
	var values [3]C.int
	err := errors.Join(check(C.cuDeviceGetName(&name[0], C.int(len(name)), d.id)),
		check(C.cuDeviceGetAttribute(&values[0], multiprocessors, d.id)),
		check(C.cuDeviceGetAttribute(&values[1], major, d.id)),
		check(C.cuDeviceGetAttribute(&values[2], minor, d.id)))
	if err != nil {
		return err
	}
	d.Name, d.Multiprocessors, d.Capability = C.GoString(&name[0]), int(values[0]), int(10*values[1]+values[2])

	var stream C.Handle
	err = d.own(C.cuStreamCreate(&stream, nonBlocking), func() C.int { return C.cuStreamDestroy_v2(stream) })
	d.Own = Stream(stream)
	return err
}

// own has Close destroy something, if the call that made it succeeded.
func (d *Device) own(status C.int, destroy func() C.int) error {
	if status == 0 {
		d.cleanups = append(d.cleanups, destroy)
	}
	return check(status)
}

// Do calls f on a thread whose current context is the card's. The work that f queues goes to the given stream.
func (d *Device) Do(stream Stream, f func() error) error {
	d.stream = C.Handle(stream)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := check(C.cuCtxPushCurrent_v2(d.context)); err != nil {
		return err
	}
	defer C.cuCtxPopCurrent_v2(new(C.Handle))
	return f()
}

// Close destroys everything but the memory from Alloc. It is called outside Do.
func (d *Device) Close() error {
	err := d.Do(d.Own, func() (err error) {
		for _, destroy := range slices.Backward(d.cleanups) {
			err = errors.Join(err, check(destroy()))
		}
		return err
	})
	return errors.Join(err, check(C.cuDevicePrimaryCtxRelease_v2(d.id)))
}

// Wait returns when all the work in the stream is done.
func (s Stream) Wait() error { return check(C.cuStreamSynchronize(C.Handle(s))) }

// Address is a place in the card's memory, or in pinned host memory.
type Address uint64

// Alloc returns memory that lives until Free.
func (d *Device) Alloc(size int) (Address, error) {
	var at C.Address
	status := C.cuMemAlloc_v2(&at, C.size_t(size))
	return Address(at), check(status)
}

// Free undoes Alloc.
func (d *Device) Free(at Address) error { return check(C.cuMemFree_v2(C.Address(at))) }

// Pinned is host memory that the card can reach at an address of its own.
type Pinned struct {
	Bytes []byte
	At    Address
}

// Pin returns host memory that lives until Close.
func (d *Device) Pin(size int) (Pinned, error) {
	const deviceMap = 2
	var host unsafe.Pointer
	if err := d.own(C.cuMemHostAlloc(&host, C.size_t(size), deviceMap), func() C.int { return C.cuMemFreeHost(host) }); err != nil {
		return Pinned{}, err
	}
	var at C.Address
	status := C.cuMemHostGetDevicePointer_v2(&at, host, 0)
	return Pinned{unsafe.Slice((*byte)(host), size), Address(at)}, check(status)
}

// Fill queues the writing of a word over size bytes, a multiple of four.
func (d *Device) Fill(at Address, size int, word uint32) error {
	return check(C.cuMemsetD32Async(C.Address(at), C.uint(word), C.size_t(size/4), d.stream))
}

// Write queues a copy of a few bytes, which the driver takes over before it returns.
func (d *Device) Write(at Address, bytes []byte) error {
	const most = 32 << 10 // a larger copy from pageable memory may wait for the stream
	for piece := range slices.Chunk(bytes, most) {
		if err := check(C.cuMemcpyHtoDAsync_v2(C.Address(at), unsafe.Pointer(&piece[0]), C.size_t(len(piece)), d.stream)); err != nil {
			return err
		}
		at += most
	}
	return nil
}

// Rows is where rows of bytes start, and how far apart they are.
type Rows struct {
	At    Address
	Pitch int
}

// Copy queues a copy of height rows of width bytes.
func (d *Device) Copy(dst, src Rows, width, height int) error {
	const unified, maxPitch = 4, 1<<31 - 1
	if dst.Pitch == width && src.Pitch == width {
		width, height = width*height, 1
	}
	if height > 1 && max(dst.Pitch, src.Pitch) <= maxPitch {
		end := func(r Rows) C.CopyEnd {
			return C.CopyEnd{memory: unified, device: C.Address(r.At), pitch: C.size_t(r.Pitch)}
		}
		return check(C.cuMemcpy2DAsync_v2(&C.Copy2D{end(src), end(dst), C.size_t(width), C.size_t(height)}, d.stream))
	}
	for i := range height {
		to, from := dst.At+Address(i*dst.Pitch), src.At+Address(i*src.Pitch)
		if err := check(C.cuMemcpyAsync(C.Address(to), C.Address(from), C.size_t(width), d.stream)); err != nil {
			return err
		}
	}
	return nil
}

// Event marks a point in the stream.
type Event struct {
	event  C.Handle
	device *Device
}

// NewEvent returns an event that lives until Close.
func (d *Device) NewEvent() (Event, error) {
	e := Event{device: d}
	err := d.own(C.cuEventCreate(&e.event, 0), func() C.int { return C.cuEventDestroy_v2(e.event) })
	return e, err
}

// Record moves e to the end of the work queued so far.
func (e Event) Record() error { return check(C.cuEventRecord(e.event, e.device.stream)) }

// Wait returns when the card has reached e, and at once if e was never recorded.
func (e Event) Wait() error { return check(C.cuEventSynchronize(e.event)) }

// Since returns the time between two events that the card has reached.
func (e Event) Since(start Event) (time.Duration, error) {
	var ms C.float
	status := C.cuEventElapsedTime(&ms, start.event, e.event)
	return time.Duration(float64(ms) * float64(time.Millisecond)), check(status)
}

// Kernel is a compiled kernel.
type Kernel struct {
	function C.Handle
	device   *Device
}

// Load compiles a kernel from PTX, or finds it in the driver's cache on disk. It lives until Close.
// Shared is the number of bytes of shared memory that its launches may ask for.
func (d *Device) Load(ptx, name string, shared int) (Kernel, error) {
	const maxDynamicShared = 8
	text, symbol := C.CString(ptx), C.CString(name)
	defer C.free(unsafe.Pointer(text))
	defer C.free(unsafe.Pointer(symbol))
	var module C.Handle
	k := Kernel{device: d}
	err := d.own(C.cuModuleLoadData(&module, text), func() C.int { return C.cuModuleUnload(module) })
	if err == nil {
		err = check(C.cuModuleGetFunction(&k.function, module, symbol))
	}
	if err == nil {
		err = check(C.cuFuncSetAttribute(k.function, maxDynamicShared, C.int(shared)))
	}
	if err != nil {
		return Kernel{}, fmt.Errorf("loading %s: %w", name, err)
	}
	return k, nil
}

// Launch describes one start of a kernel.
type Launch struct {
	Kernel          string
	Blocks, Layers  int // the grid's x and y; no Layers means one
	Threads, Shared int // Shared, in bytes, is the same at every launch of a kernel
	Cluster         int // blocks in a cluster, unless the kernel fixes that
	// Early lets the kernel start before the one ahead has ended. It must then
	// wait for that one itself, with griddepcontrol.wait, before it touches what that
	// one writes. A fill or a copy ahead counts too, as the driver may use a kernel for it.
	Early bool
	Maps  []TensorMap // the arguments before the last
}

// Run queues a kernel whose last argument is *params, which holds no Go pointer.
func Run[P any](k Kernel, l Launch, params *P) error {
	config := C.LaunchConfig{
		grid:   [3]C.uint{C.uint(l.Blocks), C.uint(max(l.Layers, 1)), 1},
		block:  [3]C.uint{C.uint(l.Threads), 1, 1},
		shared: C.uint(l.Shared), stream: k.device.stream,
	}
	var early C.int
	if l.Early {
		early = 1
	}
	maps := (*C.char)(unsafe.Pointer(unsafe.SliceData(l.Maps)))
	if err := check(C.launch(k.function, config, early, C.uint(l.Cluster), maps, C.int(len(l.Maps)), unsafe.Pointer(params))); err != nil {
		return fmt.Errorf("launching %s: %w", l.Kernel, err)
	}
	return nil
}

// TensorMap tells the tensor copy engine how to move tiles of a matrix.
type TensorMap [C.MAP_BYTES]byte

// Tiling is a matrix of elements of 1, 2 or 4 bytes, cut into tiles. A tile's
// row has 64 or 128 bytes, and is swizzled over that width in shared memory.
type Tiling struct {
	Rows
	Size, Height, Width   int
	TileHeight, TileWidth int
}

// Map returns the tensor map of t, whose address and pitch are multiples of 16.
func (t Tiling) Map() (TensorMap, error) {
	var m TensorMap
	dataType, swizzle := bits.TrailingZeros(uint(t.Size)), bits.TrailingZeros(uint(t.Size*t.TileWidth/16))
	status := C.encode_map(unsafe.Pointer(&m), C.int(dataType), C.Address(t.At), C.uint64_t(t.Width), C.uint64_t(t.Height),
		C.uint64_t(t.Pitch), C.uint(t.TileWidth), C.uint(t.TileHeight), C.int(swizzle))
	return m, check(status)
}
