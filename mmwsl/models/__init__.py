"""Registered model components.

They unpack data samples, call `mmwsl.ops` and pack the results. A run directory may name every
class that is exported here (see `mmwsl.registry`), so base classes are not exported.
"""

from mmwsl.models.backbones.foreground_vit import ForegroundViT
from mmwsl.models.backbones.frozen_timm_backbone import FrozenTimmTrunk, FrozenTimmTrunks
from mmwsl.models.backbones.timm_backbone import DilatedVGG16, TimmTrunk
from mmwsl.models.decode_heads.ensemble_tag_head import TagHeadMean
from mmwsl.models.decode_heads.ilp_head import ILPDecodeHead
from mmwsl.models.decode_heads.prior_tag_head import PriorTagHead
from mmwsl.models.decode_heads.self_training_head import SelfTrainedHead
from mmwsl.models.detectors.mask_seeded_detector import MaskSeededDetector
from mmwsl.models.layers.drop_block import LearnedDropBlock
from mmwsl.models.layers.global_pooling import LSEPool, MaxPool, MeanPool
from mmwsl.models.necks.linear_projection import Project
from mmwsl.models.necks.standardize import Standardize
from mmwsl.models.roi_heads.ensemble_roi_head import RoIHeadEnsemble
from mmwsl.models.roi_heads.refinement_head import RefinementHead
from mmwsl.models.roi_heads.region_mlp import RegionMLP
from mmwsl.models.roi_heads.roi_extractors import GridRoIExtractor, SPPRoIExtractor
from mmwsl.models.roi_heads.seeded_roi_head import SeededRoIHead
from mmwsl.models.roi_heads.wsddn_roi_head import WSDDNRoIHead
from mmwsl.models.task_modules.pseudo_mask_generator import PseudoMasker
from mmwsl.models.task_modules.seed_miners import MISTMiner, OICRMiner, PCLMiner
from mmwsl.models.task_modules.smoothing_priors import BoxPrior, SegmentPrior, SuperpixelPrior
from mmwsl.models.test_time_augs.region_tta import RegionAverage

__all__ = [
    "BoxPrior",
    "DilatedVGG16",
    "ForegroundViT",
    "FrozenTimmTrunk",
    "FrozenTimmTrunks",
    "GridRoIExtractor",
    "ILPDecodeHead",
    "LSEPool",
    "LearnedDropBlock",
    "MISTMiner",
    "MaskSeededDetector",
    "MaxPool",
    "MeanPool",
    "OICRMiner",
    "PCLMiner",
    "PriorTagHead",
    "Project",
    "PseudoMasker",
    "RefinementHead",
    "RegionAverage",
    "RegionMLP",
    "RoIHeadEnsemble",
    "SPPRoIExtractor",
    "SeededRoIHead",
    "SegmentPrior",
    "SelfTrainedHead",
    "Standardize",
    "SuperpixelPrior",
    "TagHeadMean",
    "TimmTrunk",
    "WSDDNRoIHead",
]
