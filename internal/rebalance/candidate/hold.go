package candidate

import (
	"cmp"
	"slices"
)

// A Hold is why something stays. The zero Hold holds nothing.
type Hold struct {
	Reason Reason `json:"reason"`
	// Detail names the object, label or value behind the reason.
	Detail string `json:"detail,omitempty"`
}

// Holds reports whether there is a reason to stay. It is false for the zero Hold.
func (h Hold) Holds() bool { return h.Reason != "" }

// is reports whether the hold's reason has any of the given traits.
func (h Hold) is(t trait) bool { return reasons[h.Reason].traits&t != 0 }

// Lasts reports whether the hold stays until someone changes something.
func (h Hold) Lasts() bool { return h.is(lasts) }

// IsSureToEnd reports whether the hold ends by itself, and within a bound.
func (h Hold) IsSureToEnd() bool { return h.is(ends) }

// IsLikelyToEnd reports whether the hold is worth waiting for, though no plan may count on its end.
func (h Hold) IsLikelyToEnd() bool { return h.is(ends | mayEnd) }

// MayBeLag reports whether the hold may only show that a controller has yet to catch up with a move.
func (h Hold) MayBeLag() bool { return h.is(lags) }

// CallsForRestart reports whether the hold only rules out a surge pod, so that a restart might still move the pod.
func (h Hold) CallsForRestart() bool { return h.is(noSurge) }

// LacksPermission reports whether a flag would end the hold.
func (h Hold) LacksPermission() bool { return h.is(byFlag) }

// likeliestToLast returns the first of the holds that lasts, or else the first that is not zero.
func likeliestToLast(holds ...Hold) Hold {
	if i := slices.IndexFunc(holds, Hold.Lasts); i >= 0 {
		return holds[i]
	}
	return cmp.Or(holds...)
}
