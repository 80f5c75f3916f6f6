# The benchmark's cleanup decision, written for OPA.
package cleanup

default delete := false

delete if {
	input.status.phase == "Succeeded"
	every container in input.status.containerStatuses {
		time.now_ns() - time.parse_rfc3339_ns(container.state.terminated.finishedAt) >= 1e9
	}
}
