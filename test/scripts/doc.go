// Package scripts tests what the commands print and how they fail. Each file in
// testdata is a script of github.com/rogpeppe/go-internal/testscript, and a subtest:
//
//	go test ./test/scripts -run TestScripts/status
//
// A script runs in a folder of its own, with pfs, pfsd and pfsmount on its PATH and
// an empty $HOME. No daemon or mount outlives it. Beside the usual commands it has:
//
//	need root|fuse|PROGRAM...
//		Skip the script where one is missing, or fail under CI.
//	cluster SERVERS [FLAG...]
//		Start the daemons meta (with the flags), io1, io2 and so on. Set $PFS_META
//		and $PFS_KEY, and $META and $KEY to the same, for scripts that clear those.
//		$IO1 and so on are the servers' addresses, and $IO1_DIR and $META_DIR their folders.
//	addio [FLAG...]
//		Start one more I/O server.
//	mount FOLDER [FLAG...]
//		Mount that cluster, with a daemon that is named like the folder.
//	freeaddr VARIABLE...
//		Set each to a loopback address whose port is the script's own.
//	daemon NAME READY PROGRAM [ARG...]
//		Start any daemon, and wait until it has printed the text READY.
//	process start|stop|kill|freeze|thaw|log NAME...
//		Act on daemons. log makes what they have printed the standard output.
//	[!] as UID PROGRAM [ARG...]
//		exec as another user, whose only group has the same number.
//	[!] await PATTERN PROGRAM [ARG...]
//		Run a program until its output matches, or no longer does, whatever its status.
//	[!] terminal COMMAND
//		Run a shell command on a terminal of 100 columns. All it prints is standard output.
package scripts
