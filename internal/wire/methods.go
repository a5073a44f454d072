package wire

import "google.golang.org/protobuf/proto"

// Op is a method's number in a frame. Numbers are never reused.
type Op uint16

// A Method ties an Op to the types of its request and reply.
type Method[Request, Reply proto.Message] struct {
	Op   Op
	Name string
}

// Methods of the metadata server about the cluster.
var (
	Register     = Method[*RegisterRequest, *RegisterReply]{1, "register"}
	Beat         = Method[*BeatRequest, *BeatReply]{2, "beat"}
	GetMap       = Method[*Empty, *ClusterMap]{3, "map"}
	Status       = Method[*Empty, *StatusReply]{4, "status"}
	Member       = Method[*MemberRequest, *Empty]{5, "member"}
	Drain        = Method[*DrainRequest, *Empty]{6, "drain"}
	RemoveServer = Method[*RemoveServerRequest, *Empty]{7, "remove-server"}
	Maintenance  = Method[*MaintenanceRequest, *Empty]{8, "maintenance"}
	Rebalance    = Method[*Empty, *RebalanceReply]{9, "rebalance"}
	GetMapSince  = Method[*MapRequest, *ClusterMap]{10, "map-since"}
)

// Methods of the metadata server about sessions, leases and locks.
var (
	OpenSession  = Method[*OpenSessionRequest, *OpenSessionReply]{20, "open-session"}
	CloseSession = Method[*Caller, *Empty]{21, "close-session"}
	Poll         = Method[*PollRequest, *PollReply]{22, "poll"}
	Reclaim      = Method[*ReclaimRequest, *Empty]{23, "reclaim"}
	Acquire      = Method[*AcquireRequest, *AcquireReply]{24, "acquire"}
	Release      = Method[*ReleaseRequest, *Empty]{25, "release"}
	SetLock      = Method[*LockRequest, *LockReply]{26, "lock"}
	// Interrupt makes the caller's request of that slot and number fail with
	// EINTR, unless it has been answered.
	Interrupt = Method[*Caller, *Empty]{27, "interrupt"}
	Inherit   = Method[*InheritRequest, *InheritReply]{28, "inherit"}
)

// Methods of the metadata server about the namespace.
var (
	Lookup    = Method[*LookupRequest, *LookupReply]{40, "lookup"}
	ReadDir   = Method[*ReadDirRequest, *ReadDirReply]{41, "readdir"}
	Create    = Method[*CreateRequest, *ChangeReply]{42, "create"}
	Link      = Method[*LinkRequest, *ChangeReply]{43, "link"}
	Remove    = Method[*RemoveRequest, *ChangeReply]{44, "remove"}
	Rename    = Method[*RenameRequest, *ChangeReply]{45, "rename"}
	SetAttr   = Method[*SetAttrRequest, *ChangeReply]{46, "setattr"}
	SetXattr  = Method[*SetXattrRequest, *ChangeReply]{47, "setxattr"}
	SetLayout = Method[*SetLayoutRequest, *ChangeReply]{48, "set-layout"}
	Commit    = Method[*CommitRequest, *ChangeReply]{49, "commit"}
)

// Methods of an I/O server.
var (
	Read  = Method[*ReadRequest, *ObjectState]{80, "read"}
	Write = Method[*WriteRequest, *ObjectState]{81, "write"}
	Stat  = Method[*ObjectRequest, *ObjectState]{82, "stat"}
	Sync  = Method[*ObjectRequest, *ObjectState]{83, "sync"}
	Space = Method[*SpaceRequest, *ObjectState]{84, "space"}
	Seek  = Method[*SeekRequest, *SeekReply]{85, "seek"}
)

// Methods of an I/O server about the copies of a group.
var (
	DoChores  = Method[*ChoreRequest, *Empty]{100, "chores"}
	List      = Method[*ListRequest, *ListReply]{101, "list"}
	GetDigest = Method[*DigestRequest, *Digest]{102, "digest"}
	Shape     = Method[*ShapeRequest, *Empty]{103, "shape"}
	Check     = Method[*CheckRequest, *CheckReply]{104, "check"}
	// Measure returns, as used, the bytes of disk that a group's copy takes.
	Measure = Method[*ListRequest, *ObjectState]{105, "measure"}
)
