package policy

import (
	"encoding/json"
	"time"
)

// Shapes holds the arguments of argument-cases.yaml.
type Shapes struct {
	embedded
	Hidden bool               `json:"hidden"`
	Pools  []Pool             `json:"pools"`
	Prices map[string]float64 `json:"prices"`
	Bytes  []byte             `json:"bytes"`
	Since  time.Time          `json:"since"`
	Amount json.Number        `json:"amount"`
	Quoted int                `json:"quoted,string"`
	Any    any                `json:"any"`
	Pair   [2]int             `json:"pair"`
	Next   *Shapes            `json:"next"`
}

type embedded struct {
	Size   uint   `json:"size"`
	Hidden string `json:"hidden"`
}

// Pool embeds a field that is required.
type Pool struct{ named }

type named struct {
	Name string `json:"name" wasched:"required"`
}
