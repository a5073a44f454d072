package wire

// Methods of the metadata server about objects and their files.
var (
	Owners        = Method[*OwnersRequest, *OwnersReply]{180, "owners"}
	ReportDamage  = Method[*DamageReport, *Empty]{181, "report-damage"}
	ListDamage    = Method[*DamageListRequest, *Job]{185, "list-damage"}
	StartForecast = Method[*ForecastRequest, *Job]{186, "start-forecast"}
)

// ReportProgress has the metadata server store an I/O server's progress between two heartbeats.
// Of the request, only the id, folder, instance, history and disk count.
var ReportProgress = Method[*BeatRequest, *Empty]{11, "report-progress"}

// Inspect is the method by which a primary says which of some objects are damaged.
var Inspect = Method[*InspectRequest, *DamageReport]{190, "inspect"}

// QuarantineCopy is a primary's order to move a copy to the quarantine. It leaves an
// object of the request's generation and length whose bytes are all lost, or none for 0.
var QuarantineCopy = Method[*ShapeRequest, *Empty]{199, "quarantine-copy"}
