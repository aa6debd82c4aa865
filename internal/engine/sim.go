package engine

import "recua.dev/recua/api/v1alpha1"

// simProtocolFlag, with the value sglang, has sim play SGLang's split in place of vLLM's.
const simProtocolFlag = "--split-protocol"

// sim is held to vLLM's rules and given vLLM's flags, so that what works on it says something about vLLM.
func sim() definition {
	d := vllm()
	d.Title, d.Formats, d.programs, d.images = "the simulated engine", nil, nil, nil
	d.command = simCommand
	return d
}

func simCommand(s Start) Command {
	var c Command
	vllmServer(&c, s)
	if SplitOf(v1alpha1.EngineSim, s.Spec.Engine.Args) == SplitSGLang {
		sglangTransfer(&c, s)
	}
	return c
}
