# MIST: OICR's network and schedule, with several seeds per class and box regression in every stage.
_base_ = ["../oicr/oicr_vgg16_voc07.py"]

model = dict(
    roi_head=dict(
        refinement=dict(
            miner=dict(type="MISTMiner"), stage_weights=[3.0, 1.0, 1.0], box_stages=[0, 1, 2]
        )
    )
)
