// Package policy is described in ../cases.yaml.
package policy

import (
	"errors"
	"fmt"
	"math/rand"
	"os"
	"time"

	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	types "wasched.io/sdk/contract/wasched_policy_types"
	"wasched.io/sdk/wasched"
)

// Policy holds the arguments.
type Policy struct {
	Act    string `json:"act"`
	Text   string `json:"text"`
	Number int64  `json:"number"`
}

// Validate refuses one act.
func (p *Policy) Validate() error {
	if p.Act == "invalid" {
		return errors.New("no such act")
	}
	return nil
}

// Filter does as it is told.
func (p *Policy) Filter(pod *wasched.Pod, nodes *wasched.Nodes, verdicts *wasched.Verdicts) error {
	cpu := pod.RequestOr("cpu", 0)
	switch p.Act {
	case "read":
		detail := fmt.Sprintf("%s %s %s %d",
			pod.Label("app").Some(), pod.Annotation("owner").Some(), pod.Field("/spec/schedulerName").Some(), cpu)
		for node := range nodes.Each() {
			mayHelp := node.Requested("cpu") > 0
			verdicts.Reject(node, wasched.Rejection{Reason: describe(node), Detail: detail, PreemptionMayHelp: mayHelp})
		}
	case "twice":
		for node := range nodes.Each() {
			for turn := range 2 {
				verdicts.Reject(node, wasched.Rejection{Reason: []string{"even", "odd"}[(node.Row()+turn)%2]})
			}
		}
	case "veto":
		verdicts.RejectPod(wasched.Rejection{Reason: "not today"})
	case "echo":
		verdicts.RejectPod(wasched.Rejection{Reason: fmt.Sprintf("%s %d", p.Text, p.Number)})
	case "raw":
		verdicts.Raw.Only([]string{wasched.AllNodes().At(2).Name()})
		verdicts.Raw.Capacity(nodes.Raw.CountPods(cluster.MakePodQuery(nil)))
		namespaces := cluster.ObjectsGet("Namespace", []types.ObjectName{{Name: "default"}})
		team := namespaces.Text("/metadata/labels/team").Values[0].Some()
		bytes, _ := wasched.ParseQuantity("1.5Ki", 0)
		wasched.Log(fmt.Sprintf("%s %d %t %t", team, bytes, wasched.Reached(0), wasched.Reached(1<<40)))
	case "fit":
		wasched.RowsAreIndependent()
		for node := range nodes.Each() {
			if len(node.Taints()) > 0 {
				verdicts.Reject(node, wasched.Rejection{Reason: "tainted"})
			} else if node.Allocatable("cpu")-node.Requested("cpu") < cpu {
				verdicts.Reject(node, wasched.Rejection{Reason: "full", PreemptionMayHelp: true})
			}
		}
	case "print":
		fmt.Println("printed by the probe")
	case "clock":
		fmt.Println("the time is", time.Now().Unix())
	case "random":
		fmt.Println(rand.Int(), time.Now())
	case "columns":
		for key := range 400 {
			nodes.Raw.Allocatable(fmt.Sprint(key))
			if key%40 == 0 {
				nodes.Raw.Names()
			}
		}
	case "input":
		_, err := os.Stdin.Read(make([]byte, 1))
		return err
	case "error":
		return errors.New("the probe gave up")
	case "crash":
		panic("the probe crashed")
	case "loop":
		for {
			p.Number++
		}
	}
	return nil
}

// Score prefers nodes with room.
func (p *Policy) Score(pod *wasched.Pod, nodes *wasched.Nodes) ([]int, error) {
	if p.Act == "overflow" {
		return nodes.Scores(func(wasched.Node) int { return 300 }), nil
	}
	if p.Act != "fit" {
		return nil, nil
	}
	wasched.RowsAreIndependent()
	cpu := pod.RequestOr("cpu", 0)
	return nodes.Scores(func(node wasched.Node) int {
		return int(max(0, 100-100*(node.Requested("cpu")+cpu)/node.Allocatable("cpu")))
	}), nil
}

// Reserve notes the node on the pod.
func (p *Policy) Reserve(_ *wasched.Pod, node wasched.Node, effects *wasched.Effects) error {
	effects.AnnotatePod("example.com/node", node.Name())
	return nil
}

func describe(node wasched.Node) string {
	orDash := func(text string, ok bool) string {
		if !ok {
			return "-"
		}
		return text
	}
	taint := "-"
	if taints := node.Taints(); len(taints) > 0 {
		taint = taints[0].Key
	}
	return fmt.Sprintf("%s %s %s %s %s %d %d", node.Name(), orDash(node.Label("zone")), orDash(node.Annotation("note")),
		orDash(node.Field("/metadata/name")), taint, node.Allocatable("cpu"), node.Requested("cpu"))
}
