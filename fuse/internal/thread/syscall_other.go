//go:build !amd64

package thread

var olderPathCalls []int
