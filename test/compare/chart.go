package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// chart draws each panel as a grid that darkens as the figure gets worse. Lines
// would hide one another, since most arms are at 0 most of the time.
func (r results) chart() string {
	const margin, nameWidth, cellWidth, cellHeight = 16, 120, 70, 22
	var body strings.Builder
	text := func(x, y int, attributes, content string) {
		fmt.Fprintf(&body, `<text x="%d" y="%d" %s>%s</text>`+"\n", x, y+cellHeight*7/10, attributes, html.EscapeString(content))
	}
	column := func(i int) int { return margin + nameWidth + i*cellWidth }
	const centred = `text-anchor="middle"`

	y := margin
	for _, panel := range r.panels() {
		if panel.figure == onOneNode || panel.figure == shortOfPools {
			continue
		}
		text(margin, y, `font-weight="bold" font-size="14"`, panel.title)
		y += cellHeight
		for i, stage := range r.stages {
			text(column(i)+cellWidth/2, y, centred+` fill="#555"`, stage.name)
		}
		// Shade by the distance from the best that is possible.
		best := make([]int, len(r.stages))
		if panel.figure == nodesInUse {
			best = panel.rows[len(panel.rows)-1].values
		}
		worst := 1
		for _, row := range panel.rows {
			worst = max(worst, slices.Max(row.values)-slices.Min(best))
		}
		for _, row := range panel.rows {
			y += cellHeight
			text(margin, y, "", row.name)
			for i, value := range row.values {
				shade := 0.0
				if value > best[i] {
					shade = 0.12 + 0.68*float64(value-best[i])/float64(worst)
				}
				fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="%d" fill="#e8590c" fill-opacity="%.2f" stroke="#ddd"/>`+"\n",
					column(i), y, cellWidth, cellHeight, shade)
				text(column(i)+cellWidth/2, y, centred, fmt.Sprint(value))
			}
		}
		y += 2 * cellHeight
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, column(len(r.stages))+margin, y, body.String())
}
