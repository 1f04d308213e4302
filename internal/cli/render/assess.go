package render

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/spreadpack/spreadpack/internal/cli/assess"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// Assessment renders the answer of assess, which alone has the format "html".
func (o Output) Assessment(r *assess.Report) ([]byte, error) {
	a := &assessment{r, o.nextSteps(r)}
	switch {
	case o.Format == "html":
		return o.assessmentPage(r)
	case o.Format == "" && !o.AllRows:
		return o.briefAssessment(a), nil
	}
	return render(o, a, (*printer).wholeAssessment)
}

// An assessment is the report of assess, with the steps that lead to its result.
type assessment struct {
	*assess.Report
	Next []nextStep `json:"next"`
}

const (
	// briefLines is what the brief text must fit. The answer comes first, then the next steps, and the notes get the rest.
	briefLines = 60
	// briefRows bounds its table of machines, and the commands of one step.
	briefRows = 5
)

// briefAssessment returns the default text of assess. The answer and the first step are always printed.
// The next step or two and the notes follow as far as briefLines allows, and closing lines say what was left out.
func (o Output) briefAssessment(a *assessment) []byte {
	p := &printer{Output: o}
	p.answer(a.Report, briefRows)
	// This many lines are kept free to close the steps, and as many again to close the text.
	const closingLines = 2
	if len(a.Next) > 0 {
		p.heading(bold, "Next")
		p.step(1, a.Next[0], briefRows)
		// Two steps are shown, because the second completes the first, as deleting the nodes completes the drain.
		// A step that adds machines comes before those two, and is shown as well.
		further := a.Next[1:]
		maxFurther := min(len(further), 1+len(addSteps(a.Report)))
		// Steps count from 1, so further[0] is step 2.
		printed := p.asManyAsFit(maxFurther, briefLines-2*closingLines, func(i int) { p.step(i+2, further[i], briefRows) })
		if printed < len(further) {
			p.paragraph("  ", "Then run assess again, or pass --all-rows for "+phrase.Count(len(further)-printed, "more step")+".")
		}
	}
	p.blank()
	notesShown := p.asManyAsFit(len(o.Notes), briefLines-closingLines, func(i int) { p.paragraph("", "Note: "+o.Notes[i]) })
	hint := "--all-rows names the nodes and the workloads"
	if notesShown < len(o.Notes) {
		hint += ", and has " + phrase.Count(len(o.Notes)-notesShown, "more note")
	}
	p.paragraph("", hint+". Scheduler config: "+o.Config)
	return p.Bytes()
}

// lines counts the lines that have been printed so far.
func (p *printer) lines() int { return bytes.Count(p.Bytes(), []byte("\n")) }

// asManyAsFit prints items in order while the whole text stays within maxLines, and returns how many it has
// printed. The first item that does not fit is taken back.
func (p *printer) asManyAsFit(items, maxLines int, printItem func(int)) int {
	for i := range items {
		before := p.Len()
		printItem(i)
		if p.lines() > maxLines {
			p.Truncate(before)
			return i
		}
	}
	return items
}

// answer prints what both the brief and the whole text begin with: the headline, the choices, the machines and the risks.
func (p *printer) answer(r *assess.Report, maxMachineRows int) {
	p.heading(bold, headline(r))
	p.paragraph("  ", strings.Join(conditions(r), " "))
	p.titled(choiceTable(r), maxRows)
	p.paragraph("  ", strings.Join(choiceRemarks(r), " "))
	p.titled(machineTable(r), maxMachineRows)
	if all := risks(r); len(all) > 0 {
		p.heading(bold, "Risks")
		for _, sentence := range all {
			p.paragraph("  ", sentence)
		}
	}
}

// titled prints a table under its title, cut to limit rows. It prints nothing if the table has no rows.
func (p *printer) titled(t titledTable, limit int) {
	if len(t.Rows) == 0 {
		return
	}
	p.heading(bold, t.Title)
	var headings []string
	for _, heading := range t.Headings {
		headings = append(headings, strings.ToUpper(heading))
	}
	p.table(append([][]string{headings}, t.Rows[:p.shown(len(t.Rows), limit)]...))
	p.more(len(t.Rows), limit)
}

// step prints a numbered step, with at most maxCommands of its commands.
func (p *printer) step(number int, step nextStep, maxCommands int) {
	p.paragraph("  ", fmt.Sprintf("%d. %s", number, step.Text))
	for _, command := range step.Commands[:p.shown(len(step.Commands), maxCommands)] {
		p.command("     ", command)
	}
	p.more(len(step.Commands), maxCommands)
}

// wholeAssessment prints the text of assess --all-rows.
func (p *printer) wholeAssessment(a *assessment) {
	r := a.Report
	p.answer(r, maxRows)
	for _, t := range nodeTables(r) {
		p.titled(t, maxRows)
	}
	p.titled(lossTable(r), maxRows)
	p.namedLists(riskLists(r))

	p.heading(bold, "What it takes")
	for _, sentence := range slices.Concat(effort(r), boundOf(r)) {
		p.paragraph("  ", sentence)
	}
	p.namedLists(harmLists(r))
	for _, w := range r.Stuck {
		p.heading(red, w.String()+" was left out, because its rollout would not finish")
		p.causes(w.Causes, true)
	}
	p.left(r.Left)
	if len(a.Next) > 0 {
		p.heading(bold, "Next")
	}
	for i, step := range a.Next {
		p.step(i+1, step, maxRows)
	}
}

func (p *printer) namedLists(lists []namedList) {
	for _, list := range lists {
		p.paragraph("  ", list.Title+": "+strings.Join(list.Names, ", ")+".")
	}
}
