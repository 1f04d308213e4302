package placement

// A domainID is the small number that stands for one zone or one pool.
type domainID int32

// unlabelled is the domain of the nodes that carry none of the labels.
const unlabelled domainID = 0

// domains numbers the values that nodes have for one term, so that per-domain
// counts can be slices. A number is reused once its last node has gone.
type domains struct {
	ids  map[string]domainID
	byID []domain
	free []domainID
	// numbered is how many of the values are bare numbers.
	numbered int
}

type domain struct {
	name     string
	isNumber bool
	nodes    int
}

func newDomains() domains {
	return domains{ids: map[string]domainID{}, byID: make([]domain, unlabelled+1)}
}

// labelled returns the number of distinct label values in use.
func (d *domains) labelled() int { return len(d.ids) }

// join counts one more node for the named domain and returns the domain's ID, which it allocates for a new name.
// The name "" gives unlabelled, whose nodes are not counted.
func (d *domains) join(name string) domainID {
	if name == "" {
		return unlabelled
	}
	id, known := d.ids[name]
	if !known {
		id = allocate(&d.byID, &d.free)
		d.ids[name] = id
		d.byID[id] = domain{name: name, isNumber: isNumber(name)}
		d.numbered += int(bit(d.byID[id].isNumber))
	}
	d.byID[id].nodes++
	return id
}

// leave counts one node fewer for the domain, and frees its ID if that was the last.
func (d *domains) leave(id domainID) {
	if id == unlabelled {
		return
	}
	d.byID[id].nodes--
	if d.byID[id].nodes == 0 {
		delete(d.ids, d.byID[id].name)
		d.numbered -= int(bit(d.byID[id].isNumber))
		d.free = append(d.free, id)
	}
}

// allocate returns an unused index of items. It takes the last index off the free list, or extends items if that
// list is empty.
func allocate[ID ~int32, T domain | node](items *[]T, free *[]ID) ID {
	if last := len(*free) - 1; last >= 0 {
		id := (*free)[last]
		*free = (*free)[:last]
		return id
	}
	var zero T
	*items = append(*items, zero)
	return ID(len(*items) - 1)
}
