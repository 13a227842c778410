// Package policy is described in ../cases.yaml, and in the files of cases beside it.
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
	Act    string `json:"act" wasched:"required"`
	Text   string `json:"text"`
	Number int64  `json:"number"`
	Shapes Shapes `json:"shapes"`
}

// Validate refuses one act.
func (p *Policy) Validate() error {
	if p.Act == "invalid" {
		return errors.New("no such act")
	}
	return nil
}

// Describe omits a hook for one act, and needs a kind or a published value for others.
func (p *Policy) Describe(description *wasched.Description) {
	switch p.Act {
	case "scorer":
		description.OmitHook("filter")
	case "needy":
		description.NeedsKind("ConfigMap")
	case "published":
		description.NeedsPublished("devices")
	}
}

// Derive joins the key to a label of the namespace.
func (p *Policy) Derive(key string) ([]byte, error) {
	if p.Text == "fail" {
		return nil, errors.New("nothing to derive")
	}
	team, _ := wasched.GetObject("Namespace", "", "default").Label("team")
	return []byte(key + " of " + team), nil
}

// Filter does as it is told.
func (p *Policy) Filter(pod *wasched.Pod, nodes *wasched.Nodes, verdicts *wasched.Verdicts) error {
	cpu := pod.Request("cpu")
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
	case "parts":
		checkParts(verdicts)
	case "apart":
		verdicts.Check(func(node wasched.Node) *wasched.Rejection {
			return &wasched.Rejection{Reason: describe(node), Detail: fmt.Sprint(node.Row())}
		})
	case "column":
		verdicts.Check(p.byOneColumn)
	case "mixed":
		verdicts.Reject(nodes.At(0), wasched.Rejection{Reason: "before"})
		verdicts.Check(p.byOneColumn)
		verdicts.Reject(nodes.At(0), wasched.Rejection{Reason: "after"})
	case "escape":
		var kept wasched.Node
		verdicts.Check(func(node wasched.Node) *wasched.Rejection {
			kept = node
			return nil
		})
		kept.Label("zone")
	case "object":
		verdicts.RejectPod(wasched.Rejection{Reason: readObject()})
	case "published":
		verdicts.Check(func(node wasched.Node) *wasched.Rejection {
			devices, _ := node.Published("devices")
			return &wasched.Rejection{Reason: fmt.Sprint(wasched.KubernetesMinorVersion(), " ", devices)}
		})
	case "pods":
		logPods(pod)
	case "derive":
		verdicts.RejectPod(wasched.Rejection{Reason: string(wasched.Derived("é"))})
	case "veto", "scorer":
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
		p.spin()
	}
	return nil
}

// Score prefers nodes with room.
func (p *Policy) Score(pod *wasched.Pod, nodes *wasched.Nodes) ([]int, error) {
	if p.Act == "parts" {
		return nodes.ScoreBy(func(node wasched.Node) int { return int(node.Allocatable("cpu")) }).Normalize(), nil
	}
	if p.Act == "reversed" {
		return nodes.ScoreBy(func(node wasched.Node) int { return int(node.Allocatable("cpu") << 50) }).NormalizeReversed(), nil
	}
	if p.Act == "numbered" {
		return nodes.ScoreBy(func(node wasched.Node) int {
			if node.Row() == 5 {
				return int(p.Number)
			}
			return node.Row()
		}), nil
	}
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

// AssignGroup groups pods by their team.
func (p *Policy) AssignGroup(pod *wasched.Pod, membership *wasched.Membership) error {
	switch team, ok := pod.Label("team").Get(); {
	case team == "held":
		membership.Hold("its coach is late")
	case team == "refused":
		membership.Refuse("no such sport")
	case ok:
		membership.Join("/metadata/labels/team", "team-"+team, "Team.example.com", int(p.Number))
		membership.EvictTogether()
	}
	return nil
}

// ProposeDomains proposes two zones.
func (p *Policy) ProposeDomains(pod *wasched.Pod, nodes *wasched.Nodes, proposals *wasched.Proposals) error {
	switch group := pod.Group().Some(); group.Value {
	case "rejected":
		members, _ := wasched.PlacedMembers(pod)
		proposals.RejectGroup(fmt.Sprintf("%s %s %d %d %d %d",
			group.Name, group.Kind.Some(), group.Minimum, members.Count(), proposals.Pending().Len(), proposals.Needed()))
	case "demanding":
		proposals.RequireMembers(2)
	}
	byZone := map[string][]wasched.Node{}
	for node := range nodes.Each() {
		zone, _ := node.Label("zone")
		byZone[zone] = append(byZone[zone], node)
	}
	proposals.Domain("zone 1", byZone["zone-1"], 1)
	proposals.Domain("zone 2", byZone["zone-2"], wasched.NoLimit)
	return nil
}

//go:noinline
func (p *Policy) spin() {
	for {
		p.Number++
	}
}

func (p *Policy) byOneColumn(node wasched.Node) *wasched.Rejection {
	var reason string
	switch p.Text {
	case "annotation":
		reason, _ = node.Annotation("example.com/note")
	case "field":
		reason, _ = node.Field("/metadata/labels/zone")
	case "json":
		reason, _ = node.FieldJSON("/metadata/labels/zone")
	case "name":
		reason = node.Name()
	case "taints":
		if taints := node.Taints(); len(taints) > 0 {
			reason = taints[0].Key
		}
	case "requested":
		if node.Requested("cpu") > 0 {
			reason = "requested"
		}
	case "count":
		tiered := wasched.AllPods().Matching(wasched.Requirement{Key: "tier", Operator: "Exists"})
		if node.Count(tiered.WithLabel("app", "web")) < node.Count(tiered.WithLabel("app", "db")) {
			reason = "counted"
		}
	case "row":
		if node.Row() == 2 {
			reason = "third"
		}
	}
	if reason == "" {
		return nil
	}
	return &wasched.Rejection{Reason: reason}
}

func readObject() string {
	sizes := wasched.GetObject("ConfigMap", "default", "sizes")
	other := wasched.GetObject("ConfigMap", "default", "other")
	small, _ := sizes.Data("small")
	bytes, _ := sizes.Quantity("/data/small")
	note, _ := sizes.Annotation("example.com/a~b")
	var name string
	if _, err := sizes.JSON("/metadata/name", &name); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%t %t %s %d %s %q", sizes.Exists(), other.Exists(), small, bytes, note, name)
}

func checkParts(verdicts *wasched.Verdicts) {
	runs := 0
	verdicts.Check(func(node wasched.Node) *wasched.Rejection {
		runs++
		zone, hasZone := node.Label("zone")
		if zone == "zone-1" {
			return &wasched.Rejection{Reason: "in zone-1", Detail: fmt.Sprint(node.Allocatable("cpu"))}
		}
		if !hasZone && node.Count(wasched.AllPods()) > 0 {
			return &wasched.Rejection{Reason: "has pods", PreemptionMayHelp: true}
		}
		return nil
	})
	fmt.Println("the rule ran", runs, "times")
}

func logPods(pod *wasched.Pod) {
	replicas := wasched.Replicas(pod)
	ofApp := wasched.AllPods().WithLabel("app", "web").Request("cpu")
	ofNamespace := wasched.PodsIn("default").Request("cpu")
	team, _ := wasched.GetObject("Namespace", "", "default").Field("/metadata/labels/team")
	fmt.Println(pod.Workload(), replicas.Count(), replicas.CountBy("zone")["zone-1"], replicas.CountOn("zone", "zone-2"),
		ofApp, ofNamespace, team)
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
