# The paper's architecture: a frozen backbone, a few trained convolutions, and LSE with r = 5.
_base_ = ["mil_r50_voc12.py"]

model = dict(
    backbone=dict(model_name="vgg16.tv_in1k", model_args=None),  # conv5_3
    neck=dict(in_channels=[512]),
    decode_head=dict(
        in_channels=512, channels=256, num_convs=2, dropout_ratio=0.5, pooling=dict(r=5.0)
    ),
)
