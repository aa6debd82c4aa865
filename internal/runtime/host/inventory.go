package host

// GPUs returns the devices that a recua up with this process's environment would hand out.
func GPUs() []string { return findGPUs().names }
