package wasched

import (
	"math"
	"math/bits"
)

// MaxScore is the best score that a node can get from one policy.
const MaxScore = 100

// Scores holds a score for each row. They may be of any size at first, and must end up from 0 to [MaxScore].
type Scores []int

// ScoreBy scores these nodes by a rule about one node.
//
// The rule runs once for each distinct set of the values that it reads of a node, so it must depend on nothing else
// that changes, such as how often it has run.
func (n *Nodes) ScoreBy(rule func(Node) int) Scores {
	answers, partition := decide(n, rule)
	if partition == nil {
		return answers
	}
	return spread(answers, partition.Index())
}

// spread gives each row the score of its part. In Go's wasm a turn of a loop costs more than this body does, so it takes
// eight rows at a time.
func spread(byPart []int, index []uint32) Scores {
	scores := make(Scores, len(index))
	row := 0
	for ; row+8 <= len(index); row += 8 {
		parts := (*[8]uint32)(index[row:])
		to := (*[8]int)(scores[row:])
		to[0] = byPart[parts[0]]
		to[1] = byPart[parts[1]]
		to[2] = byPart[parts[2]]
		to[3] = byPart[parts[3]]
		to[4] = byPart[parts[4]]
		to[5] = byPart[parts[5]]
		to[6] = byPart[parts[6]]
		to[7] = byPart[parts[7]]
	}
	for ; row < len(index); row++ {
		scores[row] = byPart[index[row]]
	}
	return scores
}

// Scores is like [Nodes.ScoreBy], but the rule runs for every node, in order. That is quicker where few nodes are
// alike.
func (n *Nodes) Scores(rule func(Node) int) []int {
	scores := make([]int, n.Len())
	for row := range scores {
		scores[row] = rule(Node{n, row})
	}
	return scores
}

// Normalize scales the scores in place so that the greatest becomes 100, rounding towards 0, and returns them. If none
// is positive they stay as they are. Do not promise independent rows with this.
func (s Scores) Normalize() Scores {
	if greatest := s.greatest(); greatest > 0 {
		for row, score := range s {
			s[row] = scale(score, greatest)
		}
	}
	return s
}

// NormalizeReversed is like [Scores.Normalize], for scores of which less is better: the greatest becomes 0, and 0
// becomes 100. If none is positive, all become 100.
func (s Scores) NormalizeReversed() Scores {
	greatest := s.greatest()
	for row, score := range s {
		s[row] = MaxScore
		if greatest > 0 {
			s[row] -= scale(score, greatest)
		}
	}
	return s
}

func (s Scores) greatest() int {
	greatest := 0
	for _, score := range s {
		greatest = max(greatest, score)
	}
	return greatest
}

// scale returns score * MaxScore / greatest, even if the product overflows.
func scale(score, greatest int) int {
	const limit = math.MaxInt / MaxScore
	switch {
	case score < -limit:
		// It is out of range after scaling too, and the error should show it.
		return score
	case score > limit:
		high, low := bits.Mul(uint(score), MaxScore)
		quotient, _ := bits.Div(high, low, uint(greatest))
		return int(quotient)
	}
	return score * MaxScore / greatest
}
