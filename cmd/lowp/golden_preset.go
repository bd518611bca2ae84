package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
)

func parseMatmulPreset(name string) (string, error) {
	if !strings.EqualFold(strings.ReplaceAll(name, "-", ""), "pingpong") {
		return "", fmt.Errorf("%w: the only preset is pingpong", lowp.ErrOption)
	}
	return "pingpong", nil
}

func presetCaseNames() (names []string) {
	cases, _ := golden.PingPongCases(lowp.E4M3) // which is one of its types
	for _, m := range cases {
		names = append(names, m.Name)
	}
	return names
}

type presetReport struct {
	Output string                  `json:"output"`
	Cases  []golden.MatmulManifest `json:"cases"`
}

type presetListReport struct {
	Cases []listedCase `json:"cases"`
}

type listedCase struct {
	Name string    `json:"name"`
	Type lowp.Type `json:"type"`
	M    int       `json:"m"`
	N    int       `json:"n"`
	K    int       `json:"k"`
}

func (f *goldenMatmulFlags) runPreset(cmd *cobra.Command) error {
	fp8 := lowp.E4M3
	if f.fnuz {
		fp8 = lowp.E4M3FNUZ
	}
	cases, err := golden.PingPongCases(fp8)
	if err != nil {
		return err
	}
	for _, name := range f.cases {
		if !slices.ContainsFunc(cases, func(m golden.Matmul) bool { return m.Name == name }) {
			return fmt.Errorf("%w: the preset has no case %q; --list names them", lowp.ErrOption, name)
		}
	}
	cases = slices.DeleteFunc(cases, func(m golden.Matmul) bool { return cmd.Flags().Changed("case") && !slices.Contains(f.cases, m.Name) })
	for i := range cases {
		cases[i].Seed, cases[i].Accumulate = f.m.Seed, f.m.Accumulate
		if fill := f.both.Fill; fill != (golden.Fill{}) {
			cases[i].A.Fill, cases[i].B.Fill = fill, fill
		}
	}
	text := func(w io.Writer) {
		for _, m := range cases {
			fmt.Fprintf(w, "%s\t%v\tM=%d\tN=%d\tK=%d\n", m.Name, m.A.Type, m.M, m.N, m.K)
		}
	}
	if f.list {
		var r presetListReport
		for _, m := range cases {
			r.Cases = append(r.Cases, listedCase{m.Name, m.A.Type, m.M, m.N, m.K})
		}
		return report(cmd, r, text)
	}
	manifests, err := golden.WriteMatmuls(cmd.Context(), f.output, cases)
	if err != nil {
		return err
	}
	return report(cmd, presetReport{f.output, manifests}, text)
}
