# PCL: OICR's network and schedule, with graph centers as seeds and the loss on their clusters.
_base_ = ["../oicr/oicr_vgg16_voc07.py"]

model = dict(
    roi_head=dict(refinement=dict(miner=dict(type="PCLMiner"), cluster_loss=True, ignore_iou=0.1))
)
