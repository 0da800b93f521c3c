"""What release 0.2.0 adds to the program. It uses the helpers of command_line_v1."""

import json
import math
import re
from pathlib import Path

from program import NUMBER, ON_CUDA, ProgramTest, read, sample, tensor

OPTIONS = json.loads(Path(__file__).with_name("options.json").read_text())
MODEL = "data/torch_v2/saved"
CPU = "--device cpu --threads 1"


class Additions(ProgramTest):
    def test_every_command_keeps_its_options(self):
        for command, options in OPTIONS.items():
            offered = re.findall(r"-[\w-]+", self.kiln(f"{command} --help"))
            self.assertLessEqual(set(options.split()), set(offered), command)

    def test_products_and_lookups(self):
        matrix = [6, -1.5, 0, 2] * 8 + [0, 6, 3, -4] * 8
        self.kiln(f"quantize {tensor('w', matrix, [2, 32])} --format mxfp4 -o q.safetensors")
        (layer,) = self.json("inspect q.safetensors")
        self.has(layer, bits_per_weight=4.25, bytes=int, native=dict)
        x = tensor("x", [1] * 9 * 32, [9, 32])
        self.kiln(f"run gemm --x {x} --weights q.safetensors {CPU} -o y.npy")
        self.assertEqual(read("y.npy"), ("F32", [9, 2], [52, 40] * 9))
        ids = tensor("ids", [1], [1, 1], "I32")
        self.kiln(f"run embedding --x {ids} --weights q.safetensors {CPU} -o y.npy")
        self.assertEqual(read("y.npy")[2], matrix[32:])

    def test_rows(self):
        x = tensor("x", [1, 3, 0, 2], [1, 4])
        self.kiln(f"run norm --x {x} --epsilon 0.5 {CPU} -o y.npy")
        self.near(read("y.npy")[2], [0.5, 1.5, 0, 1])
        self.kiln(f"run argmax --x {x} {CPU} -o y.npy")
        self.assertEqual(read("y.npy")[2], [1])
        self.kiln(
            f"run route --x {x} --top-k 2 --renormalize --routing-output r.npy {CPU} -o y.npy"
        )
        self.assertEqual(read("y.npy")[2], [1, 3])
        self.near(read("r.npy")[2], [1 / (1 + math.exp(-1)), 1 / (1 + math.exp(1))])

    def test_experts_scale_with_their_routing(self):
        x, ids = tensor("x", sample(64, 1) * 2, [2, 64]), tensor("ids", [2, 2], [2, 1], "I32")
        routing = tensor("routing", [1, 3], [2, 1])
        self.kiln(
            f"run experts --x {x} --ids {ids} --routing {routing} --weights {MODEL} {CPU} -o y.npy"
        )
        _, shape, y = read("y.npy")
        self.assertTrue(shape == [2, 64] and all(y))
        self.near(y[64:], [3 * value for value in y[:64]])

    def test_a_model_from_a_bundle(self):
        self.kiln(f"cache export-model --weights {MODEL} --context 8 --target cpu -o m.bundle")
        bare = {
            "KILN_BUNDLE_PATH": "m.bundle",
            "KILN_NO_COMPILE": "1",
            "KILN_CACHE_DIR": "/dev/null",
        }
        command = f"run model --weights {MODEL} --context 8 --tokens 5,9,2 --generate 2 {CPU}"
        tokens = [int(each) for each in self.kiln(f"{command} -o y.npy", **bare).split(",")]
        dtype, shape, logits = read("y.npy")
        self.assertEqual((dtype, shape), ("F32", [4, 32]))
        rows = logits[64:96], logits[96:]
        self.assertEqual(tokens, [row.index(max(row)) for row in rows])

        timed = self.json(f"bench model --weights {MODEL} --prompt 2 --tokens 8 {CPU}")
        for row, workload in zip(timed, ("prompt", "token"), strict=True):
            self.has(row, workload=workload, device=str, context=int)
            self.has(row, milliseconds=NUMBER, tokens_per_second=NUMBER)

    def test_a_tuning_table_of_version_2(self):
        command = "compile gemv --n 64 --k 256 --format q4_k --dtype f32 --target x86:avx2"
        self.has(self.json(f"{command} --tuning data/tuning/table_v2.json"), tuning="applied")
        command = "compile gemm --n 4096 --k 4096 --m 128 --tuning data/tuning/table_v2.json"
        for cache in ("miss", "hit"):
            report = self.json(f"{command} --target h100", **ON_CUDA)
            self.has(report, tuning="applied", cache=cache, milliseconds=NUMBER)
        self.kiln(f"{command} --target h100 -o gemm.cubin", status=2, **ON_CUDA)
