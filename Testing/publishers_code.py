"""The publishers' own packages as references, in a process that cannot reach the network.

Run as: python -m Testing.publishers_code JOBS_AS_JSON. Each job is a function of this file and its arguments.
"""

import json
import os
import socket
import sys
from pathlib import Path

# The Makefile puts them here, without their dependencies.
PACKAGES = Path(sys.executable).parents[1] / "publishers"


def command(*jobs):
    return sys.executable, "-m", "Testing.publishers_code", json.dumps(jobs, default=str)


def _without_network():
    connect = socket.socket.connect

    def refuse(*_, **__):
        raise OSError("The references stay off the network.")

    socket.getaddrinfo = refuse
    socket.socket.connect = lambda own, to: connect(own, to) if own.family == socket.AF_UNIX else refuse()


def in_one_thread():
    """The publishers' code takes every core, whatever OMP_NUM_THREADS says."""
    import torch

    torch.set_num_threads(1)
    torch.set_num_threads = lambda count: None


def in_one_process():
    """nnU-Net's own way to predict without workers, each of which would import torch again."""
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    def sequential(self, scans, output, save_probabilities, **_):
        return self.predict_from_files_sequential(scans, output, save_probabilities)

    nnUNetPredictor.predict_from_files = sequential


def totalsegmentator(home, scan, rough, output):
    """`--roi_subset pancreas`. Its 6 mm pass runs, but `rough` stands for the answer, so that the crop is ours."""
    import nibabel

    settings = {"totalseg_id": "", "send_usage_stats": False, "prediction_counter": 0}
    Path(home, "config.json").write_text(json.dumps(settings | {"statistics_disclaimer_shown": True}))
    os.environ["TOTALSEG_HOME_DIR"] = home
    from totalsegmentator import config, python_api

    python_api.download_pretrained_weights = lambda task: None
    config.setup_nnunet()
    from totalsegmentator import nnunet

    predict = nnunet.nnUNet_predict_image

    def with_our_crop(*given, **options):
        return predict(*given, **options | ({"crop": nibabel.load(rough)} if options["crop"] else {}))

    nnunet.nnUNet_predict_image = with_our_crop
    python_api.totalsegmentator(scan, output, ml=True, roi_subset=["pancreas"], device="cpu", quiet=True)
    nnunet.nnUNet_predict_image = predict


def nnunet(folder, checkpoint, scans, output):
    """As nnUNetv2_predict --save_probabilities, with the usual trainer's network."""
    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(folder, None, checkpoint)
    predictor.predict_from_files([scans], [output], save_probabilities=True)


def panorama_score(output):
    """From what `nnunet` wrote: the highest candidate within two voxels of the gland, its tumor and its duct."""
    import numpy as np
    import SimpleITK as sitk
    from report_guided_annotation import extract_lesion_candidates
    from scipy import ndimage

    labels = sitk.GetArrayFromImage(sitk.ReadImage(f"{output}.nii.gz"))
    near = ndimage.binary_dilation(np.isin(labels, (1, 4, 5)), np.ones((5, 5, 5)))
    tumor = np.load(f"{output}.npz")["probabilities"][1] * near
    Path(f"{output}.score").write_text(str(extract_lesion_candidates(tumor)[0].max()))


def picai_network(features):
    from monai import utils

    # Decorators that MONAI has dropped. They only gave the class further names.
    utils.alias = utils.export = lambda *_: lambda kind: kind
    from picai_baseline.unet.training_setup.default_hyperparam import unet_hyperparam
    from picai_baseline.unet.training_setup.neural_networks.unets import UNet

    return UNet(3, 3, 2, features or unet_hyperparam["model_features"], unet_hyperparam["model_strides"])


def picai(checkpoints, scans, output, features=None):
    """Its packages' own steps, in the order of its container. Writes the detection map on the T2's grid."""
    import numpy as np
    import SimpleITK as sitk
    import torch
    from picai_baseline.unet.training_setup.preprocess_utils import z_score_norm
    from picai_prep.preprocessing import PreprocessingSettings, Sample
    from report_guided_annotation import extract_lesion_candidates
    from scipy import ndimage

    images = [sitk.ReadImage(path) for path in scans]
    sample = Sample(list(images), settings=PreprocessingSettings([20, 256, 256], [3.0, 0.5, 0.5]))
    sample.preprocess()
    window = torch.tensor(np.stack([z_score_norm(sitk.GetArrayFromImage(one), 99.5) for one in sample.scans]))[None]
    answers = []
    for path in checkpoints:
        network = picai_network(features).eval()
        network.load_state_dict(torch.load(path)["model_state_dict"])
        with torch.no_grad():
            views = network(window), network(window.flip(4)).flip(4)
        answers += [ndimage.gaussian_filter(view[0, 1].sigmoid().numpy(), 1.5) for view in views]
    mean = sitk.GetImageFromArray(np.mean(answers, 0))
    mean.CopyInformation(sample.scans[0])
    on_t2 = sitk.Resample(mean, images[0], interpolator=sitk.sitkBSpline)
    found = extract_lesion_candidates(sitk.GetArrayFromImage(on_t2), "dynamic")[0]
    detection = sitk.GetImageFromArray(found * (found >= found.max() / 5))
    detection.CopyInformation(images[0])
    sitk.WriteImage(detection, output)


if __name__ == "__main__":
    _without_network()
    sys.path.append(str(PACKAGES))
    for name, *arguments in json.loads(sys.argv[1]):
        globals()[name](*arguments)
