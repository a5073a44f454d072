package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
)

// senderVariable makes this program the far end of a bare copy, at that address.
const senderVariable = "BENCH_SENDER"

// sendIfAsked does not return in a process that startSender started.
func sendIfAsked() {
	if addr := os.Getenv(senderVariable); addr != "" {
		log.Fatal(serveBare(addr))
	}
}

// serveBare sends from memory to each who connects, until they hang up.
func serveBare(addr string) error {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	block := content(0, mib)
	fmt.Println("listening")
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		for err == nil {
			_, err = conn.Write(block)
		}
		conn.Close()
	}
}

// startSender starts another process to copy from, and returns its address.
func startSender(t *trial) string {
	self, err := os.Executable()
	t.check(err)
	box := newSandbox(t)
	sender, addr := box.Daemon("sender", "listening", self), box.FreeAddr()
	sender.Env = []string{senderVariable + "=" + addr}
	sender.Start()
	return addr
}

// copyBare fills buf from the sender up to limit times, and returns how often.
func (t *trial) copyBare(addr string, buf []byte, limit int) int {
	conn, err := net.Dial("tcp", addr)
	t.check(err)
	defer conn.Close()
	return t.repeat(limit, func(int) {
		_, err := io.ReadFull(conn, buf)
		t.check(err)
	})
}
