# OICR on the WSDDN head: VGG16 at stride 8, Selective Search, three refinement stages.
# For one device. Gradients are accumulated over 2 images; 28 epochs equal the paper's 70,000 steps.
_base_ = ["../wsddn/wsddn_vgg16_ss_voc07.py"]

model = dict(
    backbone=dict(
        _delete_=True,
        type="DilatedVGG16",
        frozen_layers=["features.0", "features.2", "features.5", "features.7"],  # conv1 and conv2
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(featmap_strides=[8], offsets=None),
        temperature=1.0,
        spatial_weight=0.0,
        refinement=dict(
            type="RefinementHead", stage_weights=[1.0, 1.0, 1.0], miner=dict(type="OICRMiner")
        ),
    ),
    test_cfg=dict(rcnn=dict(nms=dict(iou_threshold=0.3))),
)

_scales = [(2000, side) for side in (480, 576, 688, 864, 1200)]  # short side, in pixels
train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
tta_pipeline = _base_.tta_pipeline
train_pipeline[2].scales = _scales
test_pipeline[2].scale = _scales[2]
tta_pipeline[-1].transforms[0] = [dict(test_pipeline[2], scale=scale) for scale in _scales]

train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(max_epochs=28, val_interval=28)
_new_layers = ("class_stream", "region_stream", "refinement")
optim_wrapper = dict(
    optimizer=dict(lr=1e-3),
    paramwise_cfg=dict(custom_keys={name: dict(lr_mult=10) for name in _new_layers}),
    accumulative_counts=2,
)
param_scheduler = [dict(type="MultiStepLR", milestones=[16], gamma=0.1)]
