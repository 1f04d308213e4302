package render

import (
	"fmt"
	"math"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cli/assess"
)

// hoursInMonth is what clouds bill by.
const hoursInMonth = 730

// monthly returns a worth as a monthly cost, in whole units of currency. Callers subtract these rounded
// figures from each other, so that what is printed adds up.
func monthly(r *assess.Report, w assess.Worth) int {
	// Without prices, the worth is a share of the cluster's estimated cost.
	hourly := ptr.Deref(w.Hourly, w.Share*r.EstimatedCost)
	return int(math.Round(hoursInMonth * hourly))
}

// monthlyNow returns what all of today's machines cost a month.
func monthlyNow(r *assess.Report) int {
	if r.Cost == nil {
		return monthly(r, assess.Worth{Share: 1})
	}
	return monthly(r, assess.Worth{Hourly: &r.Cost.Now})
}

// money formats an amount in the report's currency, such as "-$1,200". Estimates are in dollars.
func money(r *assess.Report, units int) string {
	sign, currency := "", "$"
	if units < 0 {
		sign = "-"
	}
	if r.Cost != nil {
		currency = r.Cost.Currency
	}
	return sign + currency + message.NewPrinter(language.English).Sprintf("%d", max(units, -units))
}

// aMonth words a monthly amount for a sentence, and says so if it is only an estimate.
func aMonth(r *assess.Report, units int) string {
	if r.Cost == nil {
		return "an estimated " + money(r, units) + " a month"
	}
	return money(r, units) + " a month"
}

// costHeading returns the heading of a column of monthly costs, which says so if they are only estimates.
func costHeading(r *assess.Report) string {
	if r.Cost == nil {
		return "Est. a month"
	}
	return "A month"
}

// percent formats a share from 0 to 1, with one decimal place below 10%.
func percent(share float64) string {
	// Anything that would round to 10.0% is shown as 10%.
	if share > 0 && share < 0.0995 {
		return fmt.Sprintf("%.1f%%", 100*share)
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}
