# WSDDN's best single model: VGG16, Edge Boxes with their scores, and the spatial regularizer.
# For one device, with one image per step.
_base_ = [
    "../_base_/det_runtime.py",
    "../_base_/datasets/voc07_det.py",
    "mmdet::_base_/schedules/schedule_1x.py",
]

model = dict(
    type="FastRCNN",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(type="TimmTrunk", model_name="vgg16.tv_in1k", out_indices=[4]),  # conv5_3
    roi_head=dict(
        type="WSDDNRoIHead",
        num_classes=20,
        bbox_roi_extractor=dict(
            type="SPPRoIExtractor", levels=[7], featmap_strides=[16], offsets=(2, -18)
        ),
        region_mlp=dict(type="RegionMLP", in_features=512 * 7 * 7, model_name="vgg16.tv_in1k"),
        temperature=2.0,
        box_score_gain=10.0,
        spatial_weight=1e-4,
    ),
    train_cfg=None,
    test_cfg=dict(rcnn=dict(score_thr=1e-4, nms=dict(iou_threshold=0.4), max_per_img=300)),
)

_scales = [(side, side) for side in (480, 576, 688, 864, 1200)]  # long side, in pixels
_load_image = [dict(type="LoadImageFromFile"), dict(type="KeepOriginal")]
_load_proposals = dict(type="ProposalLoader", method="edge-boxes", min_size=20)
_load_annotations = dict(type="LoadAnnotations")
_pack = dict(type="PackDetInputs")

train_pipeline = [
    *_load_image,
    dict(type="RandomChoiceResize", scales=_scales, keep_ratio=True),
    dict(type="RandomFlip", prob=0.5),
    _load_proposals,
    dict(type="PackDetInputs", meta_keys=("img_path", "img_shape", "tags")),
]
test_pipeline = [
    *_load_image,
    dict(type="Resize", scale=(688, 688), keep_ratio=True),
    _load_proposals,
    _load_annotations,
    _pack,
]
tta_model = dict(type="RegionAverage")
tta_pipeline = [
    *_load_image,
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="Resize", scale=scale, keep_ratio=True) for scale in _scales],
            [dict(type="RandomFlip", prob=prob) for prob in (0.0, 1.0)],
            [_load_proposals],
            [_load_annotations],
            [_pack],
        ],
    ),
]

train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(max_epochs=20, val_interval=20)
optim_wrapper = dict(optimizer=dict(lr=1e-5, weight_decay=5e-4))
param_scheduler = [dict(type="MultiStepLR", milestones=[10], gamma=0.1)]
auto_scale_lr = dict(base_batch_size=1)
