package collective

// SetBudget makes rounds small, so that little data takes many.
func (f *File) SetBudget(n int64) { f.budget = n }
