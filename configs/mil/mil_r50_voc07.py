# LSE pooling and the image-level prior on a frozen ResNet-50, whose features are cached.
# For one device. Gradients are accumulated over 8 images.
_base_ = ["../_base_/seg_runtime.py", "../_base_/datasets/voc07_seg.py"]

model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size_divisor=1,
    ),
    backbone=dict(
        type="FrozenTimmTrunk",
        model_name="resnet50.tv_in1k",
        model_args=dict(output_stride=16),
        out_indices=[4],
        cache_gb=30,
    ),
    neck=dict(type="Standardize", in_channels=[2048]),
    decode_head=dict(
        type="ILPDecodeHead",
        num_classes=21,
        in_channels=2048,
        channels=2048,
        num_convs=0,  # hidden layers overfit on a few thousand images
        dropout_ratio=0,
        pooling=dict(type="LSEPool", r=1.0),
        thresholds=0.25,
    ),
    test_cfg=dict(mode="whole"),
)

_load_image = [dict(type="LoadImageFromFile"), dict(type="KeepOriginal")]
_resize = dict(type="Resize", scale=(400, 400), keep_ratio=True)
_load_annotations = dict(type="LoadAnnotations")
_geometry_keys = ("ori_shape", "img_shape", "flip", "flip_direction")
_pack = dict(type="PackSegInputs", meta_keys=("img_path", "original_rgb", *_geometry_keys))

# One view per image, so that its features are computed once.
train_pipeline = [
    _load_image[0],
    _resize,
    dict(type="PackSegInputs", meta_keys=("img_path", "tags")),
]
test_pipeline = [*_load_image, _resize, _load_annotations, _pack]
tta_pipeline = [
    *_load_image,
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(_resize, scale=(side, side)) for side in (400, 560)],
            [dict(type="RandomFlip", prob=prob) for prob in (0.0, 1.0)],
            [_load_annotations],
            [_pack],
        ],
    ),
]

train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(max_epochs=3, val_interval=3)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=5e-4, weight_decay=0.05), accumulative_counts=8
)
param_scheduler = [dict(type="CosineAnnealingLR", convert_to_iter_based=True)]
default_hooks = dict(logger=dict(interval=500))
log_processor = dict(window_size=500)
