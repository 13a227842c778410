// Go lets only this package give methods to its Pod, so this file stands beside the generated one.

package wasched_policy_cluster

// Request returns the pod's effective request for one resource: millicores for cpu, whole units otherwise.
func (pod *Pod) Request(resource string) int64 { return pod.RequestOr(resource, 0) }
