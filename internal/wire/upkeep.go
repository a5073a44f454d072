package wire

// Methods of the metadata server about checks, backups and migration.
var (
	StartBackup = Method[*Empty, *Job]{120, "start-backup"}
	StartFsck   = Method[*FsckRequest, *Job]{121, "start-fsck"}
	PullJob     = Method[*Job, *JobOutput]{122, "pull-job"}
	StopJob     = Method[*Job, *Empty]{123, "stop-job"}
	Swap        = Method[*SwapRequest, *ChangeReply]{124, "swap"}
	NoteBackup  = Method[*BackupNote, *Empty]{134, "note-backup"}
)

// Methods by which an I/O server takes backups of the metadata, and their logs.
var (
	KeepBackup = Method[*BackupPiece, *Empty]{130, "keep-backup"}
	OpenLog    = Method[*OpenLogRequest, *OpenLogReply]{131, "open-log"}
	BeginLog   = Method[*BeginLogRequest, *Empty]{132, "begin-log"}
	AppendLog  = Method[*AppendLogRequest, *Empty]{133, "append-log"}
)

// Remains reports whether the problem is damage that has not been repaired.
func (p *Problem) Remains() bool { return !p.Repaired && p.Kind != ProblemKind_PROBLEM_KIND_NEWER }
