package host

import (
	"os"

	"golang.org/x/sys/unix"
)

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

func processIDs() []int {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
	pids := make([]int, len(all))
	for i := range all {
		pids[i] = int(all[i].Proc.P_pid)
	}
	return pids
}

func inspect(pid int) (process, bool) {
	const zombie = 5 // SZOMB in sys/proc.h
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || int(info.Proc.P_pid) != pid || info.Proc.P_stat == zombie {
		return process{}, false
	}
	session, _ := unix.Getsid(pid)
	return process{identity{PID: pid, Born: uint64(info.Proc.P_starttime.Nano())}, session}, true
}

// environment returns the arguments and variables that a process started with, each ended by a zero byte.
func environment(pid int) []byte {
	variables, _ := unix.SysctlRaw("kern.procargs2", pid)
	return variables
}
