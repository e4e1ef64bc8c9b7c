"""A U-Net on an ImageNet ResNet-18 that works slice by slice and can look at neighbouring slices."""

import torch
from monai.networks.nets.resnet import ResNetBlock
from torch import Tensor, nn
from torch.nn import functional

from ..core.errors import InputError

PRETRAINED_ENCODER = "timm/resnet18.a1_in1k"


def resnet_stage(channels_in: int, channels_out: int) -> nn.Sequential:
    stride = 1
    shortcut = None
    if channels_in != channels_out:
        stride = 2
        shortcut = nn.Sequential(nn.Conv2d(channels_in, channels_out, 1, 2, bias=False), nn.BatchNorm2d(channels_out))
    return nn.Sequential(
        ResNetBlock(channels_in, channels_out, spatial_dims=2, stride=stride, downsample=shortcut),
        ResNetBlock(channels_out, channels_out, spatial_dims=2),
    )


def convolution(channels_in: int, channels_out: int, size: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


class ResNetEncoder(nn.Module):
    """ResNet-18 without its last stage, which holds three quarters of the weights. Names follow the published file."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = resnet_stage(64, 64)
        self.layer2 = resnet_stage(64, 128)
        self.layer3 = resnet_stage(128, 256)

    def stem(self, images: Tensor) -> Tensor:
        return functional.relu(self.bn1(self.conv1(images.contiguous(memory_format=torch.channels_last))))

    def load_pretrained(self) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        try:
            published = load_file(hf_hub_download(PRETRAINED_ENCODER, "model.safetensors"))
        except OSError as error:
            raise InputError(
                f"Cannot download the encoder {PRETRAINED_ENCODER} from huggingface.co. Check the network and retry."
            ) from error
        self.load_state_dict({name: published[name] for name in self.state_dict()})


class SliceMixer(nn.Module):
    """Adds what the slices above and below show at the same place. It starts as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.across = nn.Conv2d(channels, channels, (3, 1), padding=(1, 0), bias=False)
        self.norm = nn.BatchNorm2d(channels)
        nn.init.zeros_(self.norm.weight)

    def forward(self, features: Tensor, slices: int) -> Tensor:
        _, channels, height, width = features.shape
        columns = features.permute(0, 2, 3, 1).reshape(-1, slices, height * width, channels).permute(0, 3, 1, 2)
        mixed = self.norm(self.across(columns)).permute(0, 2, 3, 1).reshape(-1, height, width, channels)
        return functional.relu(features + mixed.permute(0, 3, 1, 2))


class UpStage(nn.Module):
    def __init__(self, channels_in: int, channels_skip: int, channels_out: int) -> None:
        super().__init__()
        self.from_below = convolution(channels_in, channels_out, 1)
        self.from_skip = convolution(channels_skip, channels_out, 1)
        self.merge = convolution(channels_out, channels_out)

    def forward(self, below: Tensor, skip: Tensor) -> Tensor:
        return self.merge(functional.interpolate(self.from_below(below), scale_factor=2) + self.from_skip(skip))


class SliceUNet(nn.Module):
    """Maps (stacks, slices, height, width) to logits (stacks x slices, classes, height, width).

    Height and width are multiples of 16.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoder = ResNetEncoder()
        self.mixers = nn.ModuleList(SliceMixer(channels) for channels in (128, 256, 96))
        self.up = nn.ModuleList([UpStage(256, 128, 96), UpStage(96, 64, 48), UpStage(48, 64, 16)])
        self.head = nn.Conv2d(16, classes, 1)

    def forward(self, stacks: Tensor) -> Tensor:
        def mix(index: int, features: Tensor) -> Tensor:
            return self.mixers[index](features, stacks.shape[1])

        below = torch.cat([stacks[:, :1], stacks[:, :-1]], 1)
        above = torch.cat([stacks[:, 1:], stacks[:, -1:]], 1)
        half = self.encoder.stem(torch.stack([below, stacks, above], 2).flatten(0, 1))
        quarter = self.encoder.layer1(functional.max_pool2d(half, 3, 2, 1))
        eighth = mix(0, self.encoder.layer2(quarter))
        sixteenth = mix(1, self.encoder.layer3(eighth))
        features = self.up[2](self.up[1](mix(2, self.up[0](sixteenth, eighth)), quarter), half)
        return functional.interpolate(self.head(features).float().contiguous(), scale_factor=2, mode="bilinear")
