package cluster

import "strings"

// A Result is what a program printed, and how it ended.
type Result struct {
	Stdout, Stderr string
	// Status is -1 if the program could not start, or a signal ended it.
	Status int
}

// Try runs a program to its end, in the sandbox's folder and with the commands
// on its PATH. Any goroutine may call it. To set variables, run env.
func (s *Sandbox) Try(args ...string) Result {
	p := s.Daemon(strings.Join(args, " "), "", args...)
	var stdout strings.Builder
	if err := p.launch(&stdout); err != nil {
		return Result{Stderr: err.Error(), Status: -1}
	}
	status := p.Wait()
	return Result{Stdout: stdout.String(), Stderr: p.Log(), Status: status}
}

// Run is Try for a program that must succeed. It returns the standard output.
func (s *Sandbox) Run(args ...string) string {
	s.t.Helper()
	r := s.Try(args...)
	if r.Status != 0 {
		s.t.Fatalf("%s: status %d\n%s%s", strings.Join(args, " "), r.Status, r.Stdout, r.Stderr)
	}
	return r.Stdout
}
