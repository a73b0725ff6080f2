"""The recipe of docs/training.md inside verl: its configuration, loader, reward managers and Ray workers.

python benchmarks/verl_rewards.py VERL_FOLDER [--gpu N]

VERL_FOLDER holds the package `verl`, as a checkout does. Its dependencies must be installed. No model is
trained: three fixed responses are scored. Ray runs in a network namespace that has only a loopback device.
"""

import argparse
import fcntl
import os
import socket
import struct
import sys
import tempfile
from pathlib import Path

from assay.building.cache import default_cache_dir

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = ROOT / "examples/rms_norm"
MANAGERS = {"naive": "verl_async", "dapo": "verl_async", "remote": "verl"}
RECIPE = "import assay\n\ncompute_score = assay.Reward(assay.Judge({})).{}\n"
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def leave_the_network() -> None:
    """Ray's head would ask the cloud's metadata service where it runs."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        if "ASSAY_IN_NAMESPACE" in os.environ:
            sys.exit("Even a new network namespace has more than a loopback device here.")
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        command = ["unshare", "--net", *as_root, sys.executable, *sys.argv]
        os.execvpe(command[0], command, os.environ | {"ASSAY_IN_NAMESPACE": "1"})
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


def byte_tokenizer(folder: Path):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    inner = Tokenizer(models.BPE({each: number for number, each in enumerate(alphabet)}, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<eos>", pad_token="<pad>")
    tokenizer.save_pretrained(folder)
    return tokenizer


def rollouts(tokenizer, responses: list[str]):
    import numpy as np
    import torch
    from verl import DataProto

    count = len(responses)
    encoded = tokenizer([f"{text}<eos>" for text in responses], padding=True, return_tensors="pt")
    prompts = torch.ones(count, 1, dtype=torch.long)
    mask = torch.cat([prompts, encoded["attention_mask"]], 1)
    truth = {"style": "rule", "ground_truth": (EXAMPLE / "problem.py").read_text()}
    return DataProto.from_dict(
        {"prompts": prompts, "responses": encoded["input_ids"], "attention_mask": mask},
        {"data_source": np.array(["kernels"] * count, object), "reward_model": np.array([truth] * count)},
    )


def score(verl: Path, folder: Path, manager: str, judge_arguments: str, data):
    import ray
    from hydra import compose, initialize_config_dir
    from verl.experimental.reward_loop import RewardLoopManager

    (folder / "reward.py").write_text(RECIPE.format(judge_arguments, MANAGERS[manager]))
    overrides = [
        f"actor_rollout_ref.model.path={folder}",
        f"reward.custom_reward_function.path={folder / 'reward.py'}",
        f"reward.reward_manager.name={manager}",
        "reward.num_workers=1",
    ]
    with initialize_config_dir(str(verl / "verl/trainer/config"), version_base=None):
        config = compose("ppo_trainer", overrides)
    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 << 20, log_to_driver=False)
    try:
        return RewardLoopManager(config).compute_rm_score(data)
    finally:
        ray.shutdown()


def check(verl: Path, folder: Path, gpu: int | None) -> bool:
    import ray

    own = (EXAMPLE / ("fused_cpp.py" if gpu is None else "fused_cuda.py")).read_text()
    responses = [f"<think>Fuse it.</think>\n```python\n{own}```", "```python\nModelNew = Model\n```", "No."]
    data = rollouts(byte_tokenizer(folder), responses)
    device = 'target="cpu"' if gpu is None else f"gpu={gpu}"
    holds = True
    for manager in MANAGERS:
        scored = score(verl, folder, manager, f"{device}, time_budget=0", data)
        rewards, accepted = scored.batch["rm_scores"].sum(1).tolist(), scored.non_tensor_batch["acc"].tolist()
        print(f"{manager}: rewards {rewards} and acc {accepted} for a kernel, a copy and prose", flush=True)
        holds &= rewards[0] > 0.3 and rewards[1:] == [0, 0] and accepted == [1, 1, 0]
    try:
        score(verl, folder, "naive", "gpu=99", data)
    except ray.exceptions.RayTaskError as error:
        print(f"gpu=99 stops verl with: {error.cause}")
        return holds and "GPU" in str(error.cause)
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("verl", type=Path)
    parser.add_argument("--gpu", type=int)
    arguments = parser.parse_args()
    leave_the_network()
    verl = arguments.verl.resolve()
    sys.path.insert(0, str(verl))
    with tempfile.TemporaryDirectory(prefix="verl") as folder:
        # With this file in its home, Ray's head does not even try the metadata service.
        Path(folder, "ray_bootstrap_config.yaml").write_text("max_workers: 1\n")
        os.environ |= {
            "ASSAY_CACHE_DIR": str(default_cache_dir()),
            "HOME": folder,
            "PYTHONPATH": os.pathsep.join([str(verl), str(ROOT / "src")]),
            "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # as older versions of Ray, which hide all GPUs
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to 127.0.0.1
            "RAY_TMPDIR": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        sys.exit(not check(verl, Path(folder), arguments.gpu))


if __name__ == "__main__":
    main()
