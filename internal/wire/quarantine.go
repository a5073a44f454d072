package wire

// Methods of an I/O server about its quarantine.
var (
	ListQuarantine  = Method[*QuarantineListRequest, *QuarantineList]{191, "list-quarantine"}
	ReadQuarantine  = Method[*QuarantineReadRequest, *QuarantineData]{192, "read-quarantine"}
	PurgeQuarantine = Method[*QuarantinePurgeRequest, *Empty]{193, "purge-quarantine"}
)

// FindPaths is the metadata server's method that names the files of quarantined objects.
var FindPaths = Method[*PathsRequest, *PathsReply]{194, "find-paths"}

// Object returns the name of the object that an entry was.
func (k *QuarantineKey) Object() *Object { return &Object{Ino: k.Ino, Index: k.Index, Group: k.Group} }
