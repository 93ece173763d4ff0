# WSDDN for two CPU cores: a frozen ResNet-50 whose features are cached, one scale, the top 300 Edge
# Boxes, and a small, randomly initialized head.
# For one device. Gradients are accumulated over 4 images.
_base_ = ["wsddn_vgg16_voc07.py"]

model = dict(
    backbone=dict(
        _delete_=True,
        type="FrozenTimmTrunk",
        model_name="resnet50.tv_in1k",
        model_args=dict(output_stride=16),
        out_indices=[4],
        cache_gb=30,
    ),
    neck=[
        dict(type="Standardize", in_channels=[2048]),
        dict(type="ChannelMapper", in_channels=[2048], out_channels=64, kernel_size=1),
    ],
    roi_head=dict(
        bbox_roi_extractor=dict(levels=[3], offsets=(8, -24)),
        region_mlp=dict(in_features=64 * 3 * 3, out_features=192, dropout=0.2, model_name=None),
        dropout=0.2,
    ),
)

_transforms = [
    *_base_.train_pipeline[:2],
    dict(type="Resize", scale=(400, 400), keep_ratio=True),
    dict(type="ProposalLoader", method="edge-boxes", min_size=20, max_proposals=300),
]
train_pipeline = [*_transforms, _base_.train_pipeline[-1]]
test_pipeline = [*_transforms, *_base_.test_pipeline[-2:]]
tta_pipeline = _base_.tta_pipeline
tta_pipeline[-1].transforms[0] = [dict(_transforms[2], scale=(side, side)) for side in (400, 560)]
tta_pipeline[-1].transforms[2] = [_transforms[3]]

train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(max_epochs=3, val_interval=3)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=3e-4, weight_decay=0.05), accumulative_counts=4
)
param_scheduler = [dict(type="CosineAnnealingLR", convert_to_iter_based=True)]
default_hooks = dict(logger=dict(interval=500))
log_processor = dict(window_size=500)
