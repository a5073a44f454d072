// Package top has the command pfs top.
package top
