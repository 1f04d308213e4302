package price

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/scenery"
)

func TestAFaultyRowMattersOnlyToTheNodesThatUseIt(t *testing.T) {
	const good = "instanceType,hourlyPrice,capacityType\nm6i.large,$1\nStandard_D4,2\n"
	for rest, fault := range map[string]string{
		"TYPE,on request":   `line 4: "on request" is no price`,
		"TYPE,":             `"" is no price`,
		"TYPE,0,5":          "more cells",
		"0,5,TYPE,spot":     "more cells",
		`TYPE,"1,250"`:      "thousands or decimals",
		"TYPE,1,reserved":   "capacityType cannot be",
		"TYPE,£1,spot":      "one currency",
		"TYPE,1\nTYPE,3":    "another price",
		"# old\nTYPE,1\"\n": "line 5: bare \"",
	} {
		if p, notes, err := find(t, fleet(), good+strings.ReplaceAll(rest, "TYPE", "unused")); err != nil || p.text() != "$1 1 2" {
			t.Errorf("%q, unused: got %s, with the notes %q and %v", rest, p.text(), notes, err)
		}
		// The controller has no one to refuse a file to, and goes on with a guess.
		p, notes, err := find(t, fleet(), good+strings.ReplaceAll(rest, "TYPE", "m6i.large"))
		if err == nil || !strings.Contains(err.Error(), fault) || !strings.Contains(notes, fault) || len(p.Guessed) == 0 {
			t.Errorf("%q, used: got %v, the notes %q and the guesses %v; want %q", rest, err, notes, p.Guessed, fault)
		}
	}
}

func TestRowsThatAreOutrankedAreNotUsed(t *testing.T) {
	c := fleet()
	scenery.Find[*v1.Node](c, "a3").Annotations = map[string]string{Annotation: "7"}
	for _, text := range []string{
		"instanceType,region,hourlyPrice\nm6i.large,us-1,?\nm6i.large,,?\nm6i.large,eu-1,1\nStandard_D4,,?\n,,12 in all",
		openCost + ",gone,,node,metadata.name,m6i.large,?,\n,gone2,,node,spec.other,m6i.large,3,\n,a1,,node,metadata.name,m6i.large,1,",
	} {
		if p, _, err := find(t, c, text); err != nil || p.text() != "$1 1 7" {
			t.Errorf("%q: got %s and %v", text, p.text(), err)
		}
	}
}

func TestAnOpenQuoteCannotHideOtherRows(t *testing.T) {
	if _, _, err := find(t, fleet(), "instanceType,hourlyPrice\nm6i.large,1\n\"unused,1\nStandard_D4,2\n"); err == nil || !strings.Contains(err.Error(), "take the quotes out") {
		t.Errorf("got %v", err)
	}
}

func TestEachGPUIsAddedToItsNode(t *testing.T) {
	const machines = openCost + ",a1,,node,metadata.name,,1,\n,a2,,node,metadata.name,,1,\n"
	const a3 = ",a3,,node,metadata.name,,2,\n"
	for name, tc := range map[string]struct{ rows, cards, annotation, want, note string }{
		"a gpu row":        {rows: a3 + ",t4,,gpu,gpu.example.com/Model,,0.5,", cards: "2", want: "$1 1 3"},
		"a gpulabel row":   {rows: a3 + ",T4,eu-1,gpulabel,gpu.example.com/model,,0.5,", cards: "4", want: "$1 1 4"},
		"an annotation":    {rows: ",T4,,gpu,gpu.example.com/model,,0.5,", cards: "2", annotation: "5", want: "$1 1 5"},
		"no row of a node": {rows: ",T4,,gpu,gpu.example.com/model,,50,", cards: "2", want: "$1 1 101.6522", note: "no price for the node a3"},
		"another card":     {rows: a3 + ",L4,,gpu,gpu.example.com/model,,0.5,", cards: "2", want: "$1 1 2", note: "fits the node a3, so nothing is added"},
		"no capacity":      {rows: a3 + ",T4,,gpu,gpu.example.com/model,,0.5,", cards: "0", want: "$1 1 2", note: "whose capacity has no GPU"},
		"an unknown class": {rows: a3 + ",T4,,tpu,gpu.example.com/model,,0.5,", cards: "2", want: "$1 1 2", note: "AssetClass tpu are not read"},
	} {
		c := fleet()
		node := scenery.Find[*v1.Node](c, "a3")
		node.Labels["gpu.example.com/model"] = "T4"
		node.Status.Capacity = nil
		node.Status.Allocatable["nvidia.com/gpu"] = resource.MustParse(tc.cards)
		if tc.annotation != "" {
			node.Annotations = map[string]string{Annotation: tc.annotation}
		}
		if p, notes, err := find(t, c, machines+tc.rows); err != nil || p.text() != tc.want || !strings.Contains(notes, tc.note) {
			t.Errorf("%s: got %s, with the notes %q and %v", name, p.text(), notes, err)
		}
	}
}

func TestSpotPricesThatFitNoNodeAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"instanceType,capacityType,hourlyPrice\nother,spot,1\nm6i.large,,3\nm6i.large,spot,1\nStandard_D4,,2": "spot price of m6i.large (line 4), other (line 2).",
		"API Name,On Demand,Linux Spot Average cost\nother,2,1\nm6i.large,3,1\nStandard_D4,2,":                "spot price of m6i.large (line 3).",
	} {
		c := fleet()
		node := scenery.Find[*v1.Node](c, "a2")
		delete(node.Labels, placement.CapacityTypeLabel)
		if p, notes, _ := find(t, c, text); p.text() != "$3 3 2" || !strings.Contains(notes, want) || !strings.Contains(notes, "label node.kubernetes.io/lifecycle=spot") {
			t.Errorf("got %s, with the notes %q; want %q", p.text(), notes, want)
		}
		node.Labels["node.kubernetes.io/lifecycle"] = "spot"
		if p, notes, _ := find(t, c, text); p.text() != "$3 1 2" || strings.Contains(notes, "m6i.large") {
			t.Errorf("with the label, got %s and the notes %q", p.text(), notes)
		}
	}
}

func TestASpotNodeDoesNotGetASitesOnDemandPrice(t *testing.T) {
	p, notes, err := find(t, fleet(), "API Name,On Demand\nm6i.large,$2 hourly\nStandard_D4,$2 hourly")
	if err != nil || p.text() != "$2 0.4211 2" || !strings.Contains(notes, "m6i.large as spot") {
		t.Errorf("got %s, with the notes %q and %v", p.text(), notes, err)
	}
}

func TestATypesRowMayComeBeforeOrAfterThatOfAMachine(t *testing.T) {
	const machine, ofType, other = ",a1,,node,metadata.name,m6i.large,5,\n", ",,,node,,m6i.large,1,\n", ",a3,,node,metadata.name,,2,\n"
	for _, rows := range []string{machine + ofType, ofType + machine} {
		if p, _, err := find(t, fleet(), openCost+rows+other); err != nil || p.text() != "$5 1 2" {
			t.Errorf("%q: got %s and %v", rows, p.text(), err)
		}
	}
}
