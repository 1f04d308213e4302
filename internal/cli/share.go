package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A share is a flag's value from 0 to 1, which is written in percent. The flag may also be a switch.
type share float64

func (s *share) String() string { return fmt.Sprintf("%g%%", 100*float64(*s)) }

func (*share) Type() string { return "percent" }

// Set parses a percentage such as "50%". It also takes a boolean, where true means 100% and false 0%.
func (s *share) Set(text string) error {
	if isOn, err := strconv.ParseBool(text); err == nil {
		text = map[bool]string{false: "0%", true: "100%"}[isOn]
	}
	number, isPercent := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(number, 64)
	isInRange := percent >= 0 && percent <= 100
	if err != nil || !isPercent || !isInRange {
		return errors.New("write a share from 0% to 100%, such as 50%")
	}
	*s = share(percent / 100)
	return nil
}
