"""Tests on a made-up trace. Run `python3 -m unittest` in this directory."""

import tempfile
import unittest
from pathlib import Path

import convert
import experiment
from convert import Json, Node, Pod

POD_COLUMNS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"


class TraceTest(unittest.TestCase):
    def write(self, text: str) -> Path:
        path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "trace.csv"
        path.write_text(text)
        return path

    def test_only_nodes_with_gpus_are_kept(self) -> None:
        nodes = convert.read_nodes(self.write("sn,cpu_milli,memory_mib,gpu,model\na,1000,64,0,\nb,2000,128,4,T4\n"))
        self.assertEqual(nodes, [Node("b", 2000, 128, 4, "T4")])
        self.assertEqual(convert.node_manifest(nodes[0])["status"]["allocatable"][convert.GPU], "4000")

    def test_a_pod_asks_for_its_gpus_in_thousandths_and_for_its_models(self) -> None:
        pods = convert.read_pods(self.write(POD_COLUMNS + "a,1,2,0,0,\nb,1,2,1,460,\nc,1,2,4,1000,V100|T4|T4\n"))
        self.assertEqual([pod.milli_gpu for pod in pods], [0, 460, 4000])
        self.assertNotIn("affinity", convert.pod_manifest(1, pods[1])["spec"])
        self.assertIn("'values': ['T4', 'V100']", str(convert.pod_manifest(2, pods[2])["spec"]["affinity"]))

    def test_a_bad_row_is_named_by_line_and_column(self) -> None:
        for row, fault in [
            ("b,lots,2,1,500,", "column cpu_milli"),
            ("b,1,2,2,500,", "column gpu_milli"),
            ("b,1,2", "column num_gpu is missing"),
        ]:
            with self.assertRaisesRegex(convert.TraceError, f"trace.csv:3: {fault}"):
                convert.read_pods(self.write(f"{POD_COLUMNS}a,1,2,1,500,\n{row}\n"))

    def test_every_pod_arrives_before_copies_fill_up_the_load(self) -> None:
        pods = [Pod(cpu, 1, 500, ()) for cpu in range(10)]
        arrived = convert.arrivals(pods, 8200, seed=1)
        self.assertEqual(len(arrived), 16)
        self.assertCountEqual(arrived[:10], pods)
        self.assertEqual(arrived, convert.arrivals(pods, 8200, seed=1))
        self.assertNotEqual(arrived, convert.arrivals(pods, 8200, seed=2))

    def test_the_expected_workload_leaves_out_the_rarest_shapes(self) -> None:
        pods = [Pod(1, 1, 100, ())] * 4 + [Pod(2, 1, 200, ())] * 36 + [Pod(3, 1, 300, ())] * 60
        self.assertEqual([shape["weight"] for shape in convert.typical_workload(pods)], [60, 36])

    def test_allocation_refuses_a_double_booking(self) -> None:
        def report(*devices: str) -> Json:
            placed = [{"node": "a", "annotations": {experiment.DEVICES: device}} for device in devices]
            return {"results": [{"pod": f"default/{convert.pod_name(at)}", **one} for at, one in enumerate(placed)]}

        nodes, pods = [Node("a", 1, 1, 2, "T4")], [Pod(1, 1, 600, ())] * 2
        self.assertEqual(experiment.allocation(nodes, pods, report("0", "1")), 60)
        for devices in [("0", "0"), ("0", "2")]:
            with self.assertRaises(experiment.RunError):
                experiment.allocation(nodes, pods, report(*devices))
