# Trains on the tags of the 10,582 training images of VOC 2012 and SBD, and evaluates on the masks
# of the VOC 2012 segmentation val split.
_base_ = ["mil_r50_voc07.py"]

train_dataloader = dict(dataset=dict(year=2012, split="Segmentation/trainaug"))
val_dataloader = dict(dataset=dict(year=2012, split="Segmentation/val"))
test_dataloader = val_dataloader
