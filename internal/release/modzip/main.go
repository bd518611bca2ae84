// Command modzip puts the HEAD of a git repository into a folder that can serve as a
// file:// GOPROXY. It packs by the go command's own rules, and so fails for a module that
// could not be published.
//
//	modzip REPOSITORY VERSION FOLDER
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

func main() {
	err := errors.New("usage: modzip REPOSITORY VERSION FOLDER")
	if len(os.Args) == 4 {
		err = publish(os.Args[1], os.Args[2], os.Args[3])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "modzip:", err)
		os.Exit(1)
	}
}

func publish(repository, version, folder string) error {
	goMod, err := os.ReadFile(filepath.Join(repository, "go.mod"))
	if err != nil {
		return err
	}
	m := module.Version{Path: modfile.ModulePath(goMod), Version: version}
	var archive bytes.Buffer
	if err := zip.CreateFromVCS(&archive, m, repository, "HEAD", ""); err != nil {
		return err
	}
	escaped, err := module.EscapePath(m.Path)
	if err != nil {
		return err
	}
	dir := filepath.Join(folder, escaped, "@v")
	err = os.MkdirAll(dir, 0o777)
	for name, data := range map[string][]byte{
		"list":            []byte(version + "\n"),
		version + ".info": fmt.Appendf(nil, `{"Version":%q}`, version),
		version + ".mod":  goMod,
		version + ".zip":  archive.Bytes(),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o666))
	}
	return err
}
