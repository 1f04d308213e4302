package price

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxPrice is far above any machine's in any currency, and keeps sums from overflowing.
const maxPrice = 1e7

// hoursIn has the words with which a price may say how long it pays for.
var hoursIn = map[string]float64{"": 1, "hourly": 1, "daily": 24, "weekly": 7 * 24, "monthly": 730, "annually": 365 * 24}

var (
	// priceForm has a currency's sign before or after the number, and then perhaps a word.
	priceForm = regexp.MustCompile(`^((?:[A-Z]{0,2}\p{Sc})?)\p{Zs}*(` + grouped + `|\d*[.,]?\d+(?:[eE][-+]?\d+)?)\p{Zs}*(\p{Sc}?)(?:\p{Zs}+(\pL+))?$`)
	// maybeThousands is a number whose comma could be either kind of separator.
	maybeThousands = regexp.MustCompile(`^\D*[1-9]\d{0,2},\d{3}\D*$`)
)

// grouped is a number such as 1,234.5, whose point leaves no doubt about its commas.
const grouped = `\d{1,3}(?:,\d{3})+\.\d+`

// parse reads a price such as "0.384", "0,384 €" or "$280 monthly". It returns the price for an hour, and the
// currency's sign, which is "" if there is none.
func parse(text string) (_ Hourly, currency string, _ error) {
	if !utf8.ValidString(text) {
		return 0, "", fmt.Errorf("%.40q is not in UTF-8; save the file as CSV UTF-8, or leave the currency's sign out", text)
	}
	// The parts are: 1, a sign before the number; 2, the number; 3, a sign after it; 4, the period.
	parts := priceForm.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil || hoursIn[strings.ToLower(parts[4])] == 0 {
		return 0, "", fmt.Errorf("%.40q is no price; write what the whole machine costs for an hour, as in 0.384 or 0,384", text)
	}
	number := parts[2]
	period := strings.ToLower(parts[4])
	// A price list that names the period may write 1,250 for a round sum, but a person may mean 1.25.
	if period != "" && maybeThousands.MatchString(number) {
		return 0, "", errDoubtfulComma(text)
	}
	// Beside a point, commas mark thousands. Without one, a comma is the decimal sign.
	if strings.Contains(number, ".") {
		number = strings.ReplaceAll(number, ",", "")
	}
	value, err := strconv.ParseFloat(strings.Replace(number, ",", ".", 1), 64)
	value /= hoursIn[period]
	if err != nil || value > maxPrice {
		return 0, "", fmt.Errorf("%.40q is over the limit of %.0f; write what an hour costs", text, maxPrice)
	}
	return Hourly(math.Round(value * million)), cmp.Or(parts[1], parts[3]), nil
}

func errDoubtfulComma(text string) error {
	return fmt.Errorf("the comma in %.40q could mark thousands or decimals; leave it out, or write a point", text)
}
