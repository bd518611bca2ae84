package tensorio

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/lowp/lowp/mx"
)

// quantConfig is what lowp uses of a configuration's quantization_config.
type quantConfig struct {
	Method string `json:"quant_method"`
	Tile   []int  `json:"weight_block_size"`
	Groups map[string]struct {
		Weights struct {
			Bits  int   `json:"num_bits"`
			Tile  []int `json:"block_structure"`
			Group int   `json:"group_size"`
		} `json:"weights"`
	} `json:"config_groups"`
}

// readConfig returns the zero configuration if there is no such file.
func readConfig(path string) (quantConfig, error) {
	text, err := readJSON(path)
	if errors.Is(err, fs.ErrNotExist) {
		return quantConfig{}, nil
	}
	if err != nil {
		return quantConfig{}, err
	}
	var model struct {
		Quantization quantConfig `json:"quantization_config"`
		Text         struct {
			Quantization quantConfig `json:"quantization_config"`
		} `json:"text_config"`
	}
	if err := json.Unmarshal(text, &model); err != nil {
		return quantConfig{}, fmt.Errorf("%s: %w", path, malformed("%w", err))
	}
	if model.Quantization.Method == "" && model.Text.Quantization.Method != "" {
		return model.Text.Quantization, nil
	}
	return model.Quantization, nil
}

// blocks returns the tiles and groups that the configuration gives FP8 weights.
func (c quantConfig) blocks() []mx.Block {
	sizes := [][]int{c.Tile}
	for _, name := range slices.Sorted(maps.Keys(c.Groups)) {
		if w := c.Groups[name].Weights; w.Bits == 0 || w.Bits == 8 {
			sizes = append(sizes, w.Tile, []int{1, w.Group})
		}
	}
	var found []mx.Block
	for _, size := range sizes {
		if len(size) == 2 && size[0] > 0 && size[1] > 0 {
			found = append(found, mx.Block{Rows: size[0], Cols: size[1]})
		}
	}
	return found
}
