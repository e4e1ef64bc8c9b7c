"""Train a small model with nnU-Net's own planner, preprocessor and trainer, and predict with its own predictor.

Run as: python -m Testing.train_nnunet SCANS_FOLDER PREDICTIONS_FOLDER, with nnU-Net's three folder variables set.
"""

import json
import multiprocessing.dummy
import os
import shutil
import sys
from pathlib import Path

import torch


def main(scans, predictions):
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

    # Its three pools would each start a Python that imports torch again, to read seven tiny scans.
    multiprocessing.get_context = lambda method=None: multiprocessing.dummy
    planning.extract_fingerprints([1], num_processes=1, check_dataset_integrity=True)
    planning.plan_experiments([1])
    (prepared,) = Path(os.environ["nnUNet_preprocessed"]).iterdir()  # noqa: SIM112
    plans = json.loads((prepared / "nnUNetPlans.json").read_text())
    configuration = plans["configurations"]["3d_fullres"]
    layers = configuration["architecture"]["arch_kwargs"]
    layers["features_per_stage"], configuration["batch_size"] = [8] * layers["n_stages"], 2
    (prepared / "nnUNetPlans.json").write_text(json.dumps(plans))
    planning.preprocess([1], configurations=["3d_fullres"], num_processes=[1])
    shutil.copy(Path(os.environ["nnUNet_raw"], prepared.name, "splits_final.json"), prepared)  # noqa: SIM112
    dataset = json.loads((prepared / "dataset.json").read_text())
    torch.manual_seed(0)
    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112
    trainer = nnUNetTrainer(plans | {"continue_training": False}, "3d_fullres", 0, dataset, device=torch.device("cpu"))
    trainer.num_epochs, trainer.num_iterations_per_epoch, trainer.num_val_iterations_per_epoch = 1, 150, 1
    trainer.initial_lr = 0.03
    trainer.run_training()
    predictor = nnUNetPredictor(device=torch.device("cpu"))
    predictor.initialize_from_trained_model_folder(trainer.output_folder_base, [0])
    predictor.predict_from_files_sequential(scans, predictions)


if __name__ == "__main__":
    main(*sys.argv[1:])
