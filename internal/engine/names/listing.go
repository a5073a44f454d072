package names

// An Entry is a name in a listing.
type Entry struct {
	Name string
	Ino  uint64
	// Type has the type bits of a mode.
	Type uint32
	// Cookie is above 2, rises through the listing, and lasts as long as the name.
	Cookie uint64
}

// A Page is a part of a listing. It is shared, and must not be changed.
type Page struct {
	Entries []Entry
	Last    bool
	// Entries made after the page was read have cookies above Newest.
	Newest uint64
}

// Listing returns a folder's whole listing, if it is cached as one page.
func (n *Node[T]) Listing() *Page { return n.asFolder().page }

// RecordPage notes the page that follows a cookie in the folder as it is now. cachedAll
// says that Record has taken each of its entries.
func (n *Node[T]) RecordPage(page *Page, after uint64, cachedAll bool) {
	f, end := n.asFolder(), after
	if len(page.Entries) > 0 {
		end = page.Entries[len(page.Entries)-1].Cookie
	}
	if cachedAll && after <= f.listed {
		f.listed, f.complete = max(f.listed, end), f.complete || page.Last
	}
	if after == 0 && page.Last {
		f.page = page
		n.inode.Reweigh()
	}
}

// Cookie returns that of the name that the inode was last found by, or 0.
func (n *Node[T]) Cookie() uint64 { return n.cookie }

// SetCookie records where in its folder's listing the inode was found.
func (n *Node[T]) SetCookie(cookie uint64) { n.cookie = cookie }
