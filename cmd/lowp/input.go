package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
)

// readText hands read the file at path, or standard input for "-", and names it in
// any error. Ctrl-C ends the wait for a terminal or a pipe, whose reads cannot be cancelled.
func readText[T any](cmd *cobra.Command, path string, read func(io.Reader) (T, error)) (none T, _ error) {
	type outcome struct {
		value T
		err   error
	}
	defer invocationOf(cmd).meter.pause()() // someone may be typing
	done := make(chan outcome, 1)
	go func() {
		value, err := readNamed(path, cmd.InOrStdin(), read)
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-cmd.Context().Done():
		return none, cmd.Context().Err()
	}
}

func readNamed[T any](path string, in io.Reader, read func(io.Reader) (T, error)) (value T, err error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return value, inputError(path, err)
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	value, err = read(in)
	return value, inputError(path, err)
}

// inputError names the input of [readText], once.
func inputError(path string, err error) error {
	if err == nil {
		return nil
	}
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		err = named.Err
	}
	if path == "-" {
		path = "standard input"
	}
	return fmt.Errorf("%s: %w", path, err)
}
