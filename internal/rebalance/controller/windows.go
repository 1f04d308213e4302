package controller

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The image has no files but the programs.
)

var weekdays = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}

// A window is some hours of each week. One that ends no later in the day than it begins runs into the next day.
type window struct {
	// days is those on which it begins, by time.Weekday.
	days [7]bool
	// from and to are minutes since midnight, as the clock on the wall shows them.
	from, to int
	location *time.Location
}

// windows is open at all times if it is empty.
type windows []window

func parseWindows(texts []string) (all windows, _ error) {
	for _, text := range texts {
		w, err := parseWindow(text)
		if err != nil {
			return nil, fmt.Errorf(`the window %q %w; write it like "Mon-Fri,Sun 22:00-06:00 Europe/Berlin"`, text, err)
		}
		all = append(all, w)
	}
	return all, nil
}

// parseWindow reads text like "Mon-Fri,Sun 22:00-06:00 Europe/Berlin". Its errors continue the words "the window".
func parseWindow(text string) (w window, err error) {
	fields := strings.Fields(text)
	if len(fields) != 3 {
		return w, fmt.Errorf("has %d parts instead of days, hours and a time zone", len(fields))
	}
	for span := range strings.SplitSeq(strings.ToLower(fields[0]), ",") {
		first, last, isSpan := strings.Cut(span, "-")
		if !isSpan {
			last = first
		}
		day, end := slices.Index(weekdays, first), slices.Index(weekdays, last)
		if day < 0 || end < 0 {
			return w, fmt.Errorf("has the unknown days %q", span)
		}
		// A span may run over the weekend, as Fri-Mon does.
		w.days[end] = true
		for ; day != end; day = (day + 1) % len(weekdays) {
			w.days[day] = true
		}
	}
	from, to, _ := strings.Cut(fields[1], "-")
	start, startErr := time.Parse("15:04", from)
	end, endErr := time.Parse("15:04", strings.Replace(to, "24:00", "00:00", 1))
	if startErr != nil || endErr != nil {
		return w, fmt.Errorf("has the unknown hours %q", fields[1])
	}
	w.from, w.to = minuteOf(start), minuteOf(end)
	if w.location, err = time.LoadLocation(fields[2]); err != nil {
		return w, fmt.Errorf("has the unknown time zone %q", fields[2])
	}
	return w, nil
}

func minuteOf(t time.Time) int { return t.Hour()*60 + t.Minute() }

// has reports whether the window is open at a given time.
func (w window) has(now time.Time) bool {
	now = now.In(w.location)
	today := w.days[now.Weekday()]
	yesterday := w.days[(now.Weekday()+6)%7]
	minute := minuteOf(now)
	if w.from < w.to {
		return today && w.from <= minute && minute < w.to
	}
	// The window runs past midnight, so it may have opened today or yesterday.
	return (today && w.from <= minute) || (yesterday && minute < w.to)
}

func (all windows) areOpen(now time.Time) bool {
	return len(all) == 0 || slices.ContainsFunc(all, func(w window) bool { return w.has(now) })
}

// openFor returns how long the windows stay open from now, up to a limit. It tries each minute, since windows may overlap.
func (all windows) openFor(now time.Time, limit time.Duration) time.Duration {
	for at := now.Truncate(time.Minute); at.Before(now.Add(limit)); at = at.Add(time.Minute) {
		if !all.areOpen(at) {
			return max(0, at.Sub(now))
		}
	}
	return limit
}
