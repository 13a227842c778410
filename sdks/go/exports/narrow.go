package exports

import (
	"encoding/binary"
	"fmt"

	"wasched.io/sdk/wasched"
)

// narrow turns scores into the bytes that the host takes. In Go's wasm a turn of a loop costs more than one score does,
// so it takes eight at a time, up to the first eight of which one is out of range.
func narrow(scores []int) ([]uint8, error) {
	const eachByte = 0x0101010101010101
	bytes := make([]uint8, len(scores))
	row := 0
	for ; row+8 <= len(scores); row += 8 {
		s := (*[8]int)(scores[row:])
		packed := uint64(s[0] | s[1]<<8 | s[2]<<16 | s[3]<<24 | s[4]<<32 | s[5]<<40 | s[6]<<48 | s[7]<<56)
		areBelow128 := uint(s[0]|s[1]|s[2]|s[3]|s[4]|s[5]|s[6]|s[7]) < 128
		// The sum sets the top bit of each byte that is over the greatest score.
		if !areBelow128 || (packed+(127-wasched.MaxScore)*eachByte)&(128*eachByte) != 0 {
			break
		}
		binary.LittleEndian.PutUint64(bytes[row:], packed)
	}
	for ; row < len(scores); row++ {
		if uint(scores[row]) > wasched.MaxScore {
			return nil, fmt.Errorf("score %d for row %d is not from 0 to 100", scores[row], row)
		}
		bytes[row] = uint8(scores[row])
	}
	return bytes, nil
}
