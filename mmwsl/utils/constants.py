"""Constants that several packages use.

This module has no imports, so the CLI can list the recipes and export formats without delay.
"""

from pathlib import Path

EXPORT_FORMATS = "coco", "voc", "yolo", "mmseg", "voc-server"

# Recipe name -> config path, relative to the config directory.
RECIPES = {
    "fast": "fast/fast_vit-s_voc07.py",
    "accurate": "fast/fast_vit-b_voc07.py",
    "wsddn": "wsddn/wsddn_vgg16_voc07.py",
    "wsddn-cpu": "wsddn/wsddn_r50_cpu_voc07.py",
    "mil": "mil/mil_r50_sp-sppxl_voc07.py",
    "oicr": "oicr/oicr_vgg16_voc07.py",
    "pcl": "pcl/pcl_vgg16_voc07.py",
    "mist": "mist/mist_vgg16_voc07.py",
}

# The marker file in each output directory of fit, predict and export. Image discovery skips
# subdirectories that contain it.
OUTPUT_MARK = ".mmwsl-files"

# The mask value of pixels that losses and metrics ignore.
IGNORE_INDEX = 255
SHIPPED_DIRECTORY = Path(__file__).parents[1] / "shipped"
