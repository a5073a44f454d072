package settings

const layoutKeys = "distribution stripe-size stripe-count servers copies min-copies inline-size bands band-stripes strips durable pool spill"

// Sections has the keys of every section of the config file, with spaces between
// them, so that each program can check the whole file. They are the flags of the
// section's command, and a test in test/scripts holds them to that.
//
// The Go API checks none of them, since its program may be older than the file.
var Sections = map[string]string{
	"pfs":         "",
	"pfs.backup":  "meta key json list extract no-log",
	"pfs.cp":      "meta key recursive",
	"pfs.damaged": "meta key json",
	"pfs.df":      "meta key json inodes",
	"pfs.drain":   "meta key cancel fewer-copies no-wait",
	"pfs.du":      "meta key json depth by-user",
	"pfs.find": "meta key json print0 delete force name iname type user group larger-than smaller-than " +
		"accessed-after accessed-before modified-after modified-before changed-after changed-before",
	"pfs.fsck":              "meta key json repair delete-newer",
	"pfs.key":               "",
	"pfs.key.issue":         "meta key user groups expires",
	"pfs.key.retire":        "",
	"pfs.key.revoke":        "meta key user",
	"pfs.key.rotate":        "",
	"pfs.key.show":          "json",
	"pfs.keygen":            "",
	"pfs.layout":            "",
	"pfs.layout.get":        "meta key json",
	"pfs.layout.set":        "meta key unset " + layoutKeys,
	"pfs.maintenance":       "meta key",
	"pfs.migrate":           "meta key recursive " + layoutKeys,
	"pfs.quarantine":        "",
	"pfs.quarantine.list":   "meta key json",
	"pfs.quarantine.purge":  "meta key json dry-run",
	"pfs.quota":             "",
	"pfs.quota.clear":       "meta key json pool user group default-usr default-grp",
	"pfs.quota.get":         "meta key json pool user group default-usr default-grp",
	"pfs.quota.list":        "meta key json pool groups",
	"pfs.quota.set":         "meta key json pool user group default-usr default-grp bytes files block-softlimit block-hardlimit block-grace inode-softlimit inode-hardlimit inode-grace",
	"pfs.rebalance":         "meta key",
	"pfs.recover":           "meta key json in-place recursive ignore-down",
	"pfs.remove":            "meta key json lost dry-run yes",
	"pfs.rm":                "meta key recursive force verbose",
	"pfs.scrub":             "meta key json",
	"pfs.snapshot":          "",
	"pfs.snapshot.create":   "meta key json",
	"pfs.snapshot.delete":   "meta key",
	"pfs.snapshot.diff":     "meta key json print0",
	"pfs.snapshot.list":     "meta key json",
	"pfs.snapshot.schedule": "meta key json hourly daily weekly monthly",
	"pfs.status":            "meta key json",
	"pfs.top":               "meta key json count interval by",
	"pfs.trash":             "",
	"pfs.trash.empty":       "meta key json",
	"pfs.trash.list":        "meta key json all",
	"pfs.trash.restore":     "meta key json to id since all",
	"pfs.trash.set":         "meta key json keep",
	"pfs.upgrade":           "meta key json finish",
	"pfsd":                  "",
	"pfsd.io":               "meta key dir listen advertise failure-domain failure-host pool replace metrics log-format",
	"pfsd.meta":             "key dir listen store session-timeout heal-after encrypt restore metrics log-format",
	"pfsmount":              "meta key dir listen subfolder options daemon restart take-over outdated wait timeout hard memory metrics log-format",
}
