package main

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// stopSignals returns the signals that stop lowp. While this process catches SIGHUP, its
// children do not inherit an order to ignore it. So call this before starting one.
func stopSignals(t *testing.T) []syscall.Signal {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	t.Cleanup(func() { signal.Stop(caught) })
	return []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}

// enterFolderWithOldOutput returns a check that a stopped command has left the folder as it was.
func enterFolderWithOldOutput(t *testing.T, zeros int64) (checkStopped func(result)) {
	t.Chdir(t.TempDir())
	writeFile(t, "old.bin", []byte("old"))
	writeFile(t, "zeros.bin", nil)
	if err := os.Truncate("zeros.bin", zeros); err != nil || syscall.Mkfifo("fifo", 0o666) != nil {
		t.Fatal("cannot make the inputs: ", err)
	}
	before := folderNames(t)
	return func(r result) {
		t.Helper()
		if old, after := readFile(t, "old.bin"), folderNames(t); r.status != exitError || string(old) != "old" || after != before {
			t.Fatalf("%+v; old.bin has %d bytes, and the folder holds %s", r, len(old), after)
		}
	}
}

// partialSize returns the size of an output under construction, or -1 if there is none.
func partialSize() int64 {
	names, _ := filepath.Glob(".lowp-*.partial")
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			return info.Size()
		}
	}
	return -1
}

func TestSignalWhileWriting(t *testing.T) {
	const size = 64 << 20
	signals := stopSignals(t)
	for i, line := range []string{
		"convert zeros.bin:e4m3:2048x4096 --to f64", "layout zeros.bin:e4m3:2048x4096 --to nd --stride 32768", "gemm /dev/null:f32:4096x0 /dev/null:f32:0x4096",
	} {
		t.Run(words(line)[0], func(t *testing.T) {
			for range 20 {
				checkStopped := enterFolderWithOldOutput(t, size/8)
				p := shell(t, "exec lowp "+line+" -o old.bin").start()
				eventually(t, "the output", func() bool { info, _ := os.Stat("old.bin"); return partialSize() > 0 || info.Size() == size })
				p.signal(signals[i])
				if written, r := partialSize(), p.wait(); written >= 0 && written < size/2 || r.status != exitOK {
					checkStopped(r)
					return
				}
			}
			t.Fatal("the command always finished")
		})
	}
}

func TestSignalWhileBlockedOnAPipe(t *testing.T) {
	checkStopped := enterFolderWithOldOutput(t, 1<<20)
	for _, sig := range stopSignals(t) {
		// Opening a pipe waits for its reader, which is then under way.
		p := shell(t, "exec lowp convert fifo:f32:4x4 --to bf16 -o old.bin").start()
		var pipe *os.File
		eventually(t, "lowp to read", func() bool { pipe, _ = os.OpenFile("fifo", os.O_WRONLY|syscall.O_NONBLOCK, 0); return pipe != nil })
		p.signal(sig)
		r := p.wait()
		if checkStopped(r); pipe.Close() != nil || r.stderr != "lowp convert: interrupted\n" {
			t.Errorf("%+v", r)
		}

		p = shell(t, "exec lowp quantize zeros.bin:f32:512x512 --to mxfp8 -o fifo --scales old.bin").start()
		eventually(t, "the scales", func() bool { return partialSize() == 512*16 })
		p.signal(sig)
		p.signal(syscall.SIGINT) // as an impatient user sends
		checkStopped(p.wait())
	}
}

func TestAReaderThatLeavesEarlyLeavesNoPartialFile(t *testing.T) {
	checkStopped := enterFolderWithOldOutput(t, 8<<20)
	r := shell(t, "(lowp quantize zeros.bin:f32:2048x1024 --to mxfp8 -o - --scales old.bin; echo status $? >&2) | true").wait()
	if !strings.HasSuffix(r.stderr, "broken pipe\nstatus 2\n") {
		t.Errorf("%+v", r)
	}
	checkStopped(result{status: exitError})
}

func TestHangUpIsIgnoredUnderNohup(t *testing.T) {
	enterFolderWithOldOutput(t, 64)
	p := shell(t, "trap '' HUP; exec lowp quantize zeros.bin:f32:1x16 --to mxfp8 -o fifo --scales old.bin").start()
	eventually(t, "the scales", func() bool { return partialSize() == 1 })
	p.signal(syscall.SIGHUP)
	codes := shell(t, "sleep 0.2; cat fifo").wait()
	if r := p.wait(); r.status != exitOK || len(codes.stdout) != 16 {
		t.Errorf("%+v", r)
	}
}

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = screen.Close() })
	n, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	if err != nil || unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0) != nil {
		t.Skip("no pseudo-terminal: ", err)
	}
	if terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|syscall.O_NOCTTY, 0); err != nil {
		t.Skip(err)
	}
	return screen, terminal
}

func TestLongWorkShowsProgressAndStops(t *testing.T) {
	checkStopped, signals := enterFolderWithOldOutput(t, 4<<20), stopSignals(t)
	for i, line := range []string{
		"gemm zeros.bin:e4m3:4096x1024 zeros.bin:e4m3:1024x4096 --accumulate h100 -o old.bin",
		"golden matmul -m 2048 -n 2048 -k 1024 --type e4m3 --accumulate h100 -o case",
		"identify zeros.bin:e4m3:64x65536 zeros.bin:e4m3:65536x64 -:f32:64x64",
	} {
		t.Run(words(line)[0], func(t *testing.T) {
			screen, terminal := openTerminal(t)
			p := shell(t, "exec lowp "+line)
			p.Stdin, p.Stderr = strings.NewReader(strings.Repeat("\x00", 64*64*4)), terminal
			_, _ = p.start(), terminal.Close()
			if shown, err := bufio.NewReader(screen).ReadString('%'); err != nil {
				t.Fatalf("no progress in %q", shown)
			}
			p.signal(signals[i])
			checkStopped(p.wait())
		})
	}
}

func TestBinaryStaysOffTheTerminal(t *testing.T) {
	enterFolderWithOldOutput(t, 64)
	_, terminal := openTerminal(t)
	defer func() { _ = terminal.Close() }()
	for _, line := range []string{"convert zeros.bin:f32:4x4 --to bf16 -o -", "convert - --to bf16 -o new.bin"} {
		p := shell(t, "lowp "+line)
		p.Stdin, p.Stdout = terminal, terminal
		if r := p.wait(); r.status != exitError || !strings.Contains(r.stderr, "is a terminal") {
			t.Errorf("%s: %+v", line, r)
		}
	}
}

func TestResultsTooLargeGiveTheBytesNeeded(t *testing.T) {
	const limit = "ulimit -v 4000000; "
	checkStopped := enterFolderWithOldOutput(t, 1<<33)
	if r := shell(t, limit+"lowp --version").wait(); r.status != exitOK || unix.SizeofPtr < 8 {
		t.Skip("this build cannot start under the limit, or cannot count so far")
	}
	const large, tall, wide = "zeros.bin:e4m3:65536x131072 ", "nil.bin:f32:100000x0 ", "nil.bin:f32:0x100000 "
	for line, need := range map[string]string{
		"gemm " + tall + wide + "-o old.bin":                     "40000000000",
		"convert " + large + "--to f32 -o old.bin":               "8589934592",
		"layout " + large + "--to nz -o old.bin":                 "8589934592",
		"compare " + large + large:                               "8589934592",
		"identify " + large + large + large:                      "8589934592",
		"bench " + large + large:                                 "8589934592",
		"bench --shape 100000x100000x32":                         "",
		"golden matmul -m 100000 -n 100000 -k 1 --type f32 -o g": "40000000000",
		"golden matmul -m 32000 -n 32000 -k 1 --type f32 -o g":   "4096000000",

		"dequantize " + large + "--scales zeros.bin:e8m0:2097152x4096[:65536] -o old.bin": "8589934592",
	} {
		r := shell(t, "set -f; : >nil.bin; "+limit+"lowp "+line+"; status=$?; rm nil.bin; exit $status").wait()
		if checkStopped(r); strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, need+" bytes") {
			t.Errorf("%s: %.300s", line, r.stderr)
		}
	}
}
