# Tags, masks and boxes on a frozen DINOv2 ViT-S, whose features are cached, with no foreground
# prior. It is the base of the other recipes, and the prior is learned with it.
# For one device. Gradients are accumulated over 4 images.
_base_ = ["../_base_/det_runtime.py", "../_base_/datasets/voc07_det.py"]

_channels = [384, 384]
model = dict(
    type="MaskSeededDetector",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(
        type="FrozenTimmTrunk",
        model_name="vit_small_patch14_reg4_dinov2.lvd142m",
        out_indices=[8, 11],
        cache_gb=30,
    ),
    neck=dict(type="Standardize", in_channels=_channels),
    mask_head=dict(
        type="SelfTrainedHead",
        in_channels=_channels,
        tag_head=dict(
            type="ILPDecodeHead",
            in_channels=384,
            channels=384,
            num_convs=0,
            dropout_ratio=0,
            pooling=dict(type="LSEPool", r=1.0),
        ),
        masker=dict(type="PseudoMasker", in_channels=384),
    ),
    roi_head=dict(
        type="SeededRoIHead",
        num_classes=20,
        neck=dict(type="Project", in_channels=_channels, out_channels=48),
        bbox_roi_extractor=dict(type="GridRoIExtractor", stride=14, bins=6),
        region_mlp=dict(type="RegionMLP", in_features=48 * 6 * 6, out_features=256, dropout=0.1),
        refinement=dict(type="RefinementHead", box_stages=[0], regress_iou=0.4),
    ),
    train_cfg=None,
    test_cfg=dict(rcnn=dict(score_thr=2e-3, nms=dict(sigma=0.15), vote_iou=0.6, max_per_img=100)),
)

_load_image = [dict(type="LoadImageFromFile"), dict(type="KeepOriginal")]
_resize = dict(type="ResizeToGrid", long_side=504, cell=14)
_load_proposals = dict(type="ProposalLoader", method="edge-boxes", max_proposals=1000)
_load_annotations = dict(type="LoadAnnotations")
_image_keys = ("ori_shape", "img_shape", "scale_factor", "flip", "flip_direction", "original_rgb")
_evaluation_keys = ("img_id", "img_path", "tags", "true_mask")
_pack = dict(type="PackDetInputs", meta_keys=_image_keys + _evaluation_keys)

# One view per image, so that its features are computed once. The RoI head augments the feature map.
train_pipeline = [
    *_load_image,
    _resize,
    _load_proposals,
    dict(type="PackDetInputs", meta_keys=("img_path", "img_shape", "img", "tags")),
]
test_pipeline = [*_load_image, _resize, _load_proposals, _load_annotations, _pack]
tta_model = dict(type="RegionAverage")
tta_pipeline = [
    *_load_image,
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(_resize, long_side=side) for side in (504, 644)],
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
val_evaluator = [*_base_.val_evaluator, dict(type="MaskIoUMetric"), dict(type="TagAPMetric")]
test_evaluator = val_evaluator

custom_hooks = [
    dict(
        type="StageHook",
        stages=[
            dict(train=["masks.tag_head"], epochs=2, lr=3e-3),
            dict(train=["masks.masker"], epochs=1, lr=3e-3),
            dict(train=["masks.student"], epochs=2, lr=2e-3),
            dict(train=["roi_head"], epochs=4, lr=1e-3),
        ],
    )
]
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=9, val_interval=9)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
optim_wrapper = dict(optimizer=dict(type="AdamW", weight_decay=0.05), accumulative_counts=4)
find_unused_parameters = True
default_hooks = dict(
    logger=dict(interval=500),
    checkpoint=dict(save_param_scheduler=False),
    visualization=dict(score_thr=0.3),
)
log_processor = dict(window_size=500)
