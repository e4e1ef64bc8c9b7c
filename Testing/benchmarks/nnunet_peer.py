"""nnU-Net's own planner, trainer and predictor with their defaults, and a schedule shortened to a number of steps.

Run as: python -m Testing.benchmarks.nnunet_peer FOLDER STEPS [cuda]

FOLDER holds raw/Dataset001_Peer, with imagesTs. The predictions go to FOLDER/predicted. With 0 steps, it times three.
"""

import json
import os
import sys
import time
from pathlib import Path

_EPOCHS = 10


def _time_steps(trainer):
    trainer.on_train_start()
    trainer.on_train_epoch_start()
    for _ in range(3):
        started = time.perf_counter()
        batch = next(trainer.dataloader_train)
        loaded, cpu = time.perf_counter(), time.process_time()
        trainer.train_step(batch)
        print(
            f"A step took {time.perf_counter() - loaded:.1f} s ({time.process_time() - cpu:.1f} CPU s), "
            f"and its batch {loaded - started:.1f} s more."
        )


def main(folder, steps, device="cpu"):
    for name in ("raw", "preprocessed", "results"):
        os.environ[f"nnUNet_{name}"] = str(Path(folder, name))
    os.environ["nnUNet_compile"] = "false"  # noqa: SIM112

    import torch
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

    planning.extract_fingerprints([1], num_processes=1)
    planning.plan_experiments([1])
    planning.preprocess([1], configurations=["3d_fullres"], num_processes=[1])
    prepared = Path(folder, "preprocessed", "Dataset001_Peer")
    plans = json.loads((prepared / "nnUNetPlans.json").read_text()) | {"continue_training": False}
    dataset = json.loads((prepared / "dataset.json").read_text())
    torch.manual_seed(0)
    os.environ.setdefault("nnUNet_n_proc_DA", "0")
    trainer = nnUNetTrainer(plans, "3d_fullres", "all", dataset, device=torch.device(device))
    if not int(steps):
        _time_steps(trainer)
        return
    trainer.num_epochs = _EPOCHS
    trainer.num_iterations_per_epoch = -(-int(steps) // _EPOCHS)
    trainer.num_val_iterations_per_epoch = 1
    trainer.run_training()
    predictor = nnUNetPredictor(device=torch.device(device))
    predictor.initialize_from_trained_model_folder(trainer.output_folder_base, ["all"])
    scans = Path(folder, "raw", "Dataset001_Peer", "imagesTs")
    Path(folder, "predicted").mkdir()
    predictor.predict_from_files_sequential(str(scans), str(Path(folder, "predicted")))


if __name__ == "__main__":
    main(*sys.argv[1:])
