package host

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}

func processIDs() []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func inspect(pid int) (process, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, false
	}
	// The fields follow the program's name, which may hold spaces and parentheses. See proc_pid_stat(5).
	const state, session, threads, startTime = 0, 3, 17, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	// A process shows as a zombie once its first thread has ended, while the others may still hold its memory.
	if len(fields) <= startTime || fields[state] == "X" || fields[state] == "Z" && (fields[threads] == "1" || fields[threads] == "0") {
		return process{}, false
	}
	p := process{identity: identity{PID: pid}}
	p.session, _ = strconv.Atoi(fields[session])
	p.Born, _ = strconv.ParseUint(fields[startTime], 10, 64)
	return p, true
}

// environment returns the variables that a process started with, each ended by a zero byte.
func environment(pid int) []byte {
	variables, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return variables
}
