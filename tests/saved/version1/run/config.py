_channels = [
    64,
    64,
]
_data = dict(data_root='', metainfo=dict(classes=()))
_frame = (
    'ori_shape',
    'img_shape',
    'scale_factor',
    'flip',
    'flip_direction',
    'original_rgb',
)
_load = [
    dict(type='LoadImageFromFile'),
    dict(type='KeepOriginal'),
]
_pack = dict(
    meta_keys=(
        'ori_shape',
        'img_shape',
        'scale_factor',
        'flip',
        'flip_direction',
        'original_rgb',
        'img_id',
        'img_path',
        'tags',
        'true_mask',
    ),
    type='PackDetInputs')
_proposals = dict(
    max_proposals=1000, method='edge-boxes', type='ProposalLoader')
_resize = dict(cell=14, long_side=504, type='ResizeToGrid')
_scoring = (
    'img_id',
    'img_path',
    'tags',
    'true_mask',
)
_truth = dict(type='LoadAnnotations')
_voc07 = dict(data_root='data/VOCdevkit', type='VOCTagDataset', year=2007)
custom_hooks = [
    dict(
        stages=[
            dict(epochs=1, lr=0.003, train=[
                'masks.tag_head',
            ]),
            dict(epochs=1, lr=0.003, train=[
                'masks.masker',
            ]),
            dict(epochs=1, lr=0.002, train=[
                'masks.student',
            ]),
            dict(epochs=1, lr=0.001, train=[
                'roi_head',
            ]),
        ],
        type='StageHook'),
]
custom_imports = dict(imports=[
    'mmwsl',
])
default_hooks = dict(
    checkpoint=dict(
        _scope_='mmdet',
        interval=1,
        max_keep_ckpts=2,
        save_param_scheduler=False,
        type='CheckpointHook'),
    logger=dict(_scope_='mmdet', interval=500, type='LoggerHook'),
    param_scheduler=dict(_scope_='mmdet', type='ParamSchedulerHook'),
    sampler_seed=dict(_scope_='mmdet', type='DistSamplerSeedHook'),
    timer=dict(_scope_='mmdet', type='IterTimerHook'),
    visualization=dict(
        _scope_='mmdet', score_thr=0.3, type='DetVisualizationHook'))
default_scope = 'mmdet'
env_cfg = dict(
    cudnn_benchmark=False,
    dist_cfg=dict(backend='nccl'),
    mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0))
find_unused_parameters = True
load_from = None
log_level = 'INFO'
log_processor = dict(
    _scope_='mmdet', by_epoch=True, type='LogProcessor', window_size=500)
model = dict(
    backbone=dict(
        cache_gb=30,
        model_name='test_vit',
        out_indices=[
            1,
            2,
        ],
        type='FrozenTimmTrunk',
        weights='backbone.safetensors'),
    data_preprocessor=dict(
        bgr_to_rgb=True,
        mean=[
            123.675,
            116.28,
            103.53,
        ],
        std=[
            58.395,
            57.12,
            57.375,
        ],
        type='DetDataPreprocessor'),
    mask_head=dict(
        channels=4,
        edge_side=24,
        in_channels=[
            64,
            64,
        ],
        masker=dict(in_channels=64, type='PseudoMasker'),
        tag_head=dict(
            channels=64,
            dropout_ratio=0,
            in_channels=64,
            num_convs=0,
            pooling=dict(r=1.0, type='LSEPool'),
            type='ILPDecodeHead'),
        type='SelfTrainedHead'),
    neck=dict(in_channels=[
        64,
        64,
    ], type='Standardize'),
    roi_head=dict(
        bbox_roi_extractor=dict(bins=6, stride=16, type='GridRoIExtractor'),
        neck=dict(in_channels=[
            64,
            64,
        ], out_channels=2, type='Project'),
        num_classes=2,
        refinement=dict(
            box_stages=[
                0,
            ], regress_iou=0.4, type='RefinementHead'),
        region_mlp=dict(
            dropout=0.1, in_features=72, out_features=4, type='RegionMLP'),
        type='SeededRoIHead'),
    test_cfg=dict(
        rcnn=dict(
            max_per_img=100,
            nms=dict(sigma=0.15),
            score_thr=0.002,
            vote_iou=0.6)),
    train_cfg=None,
    type='MaskSeededDetector')
optim_wrapper = dict(
    accumulative_counts=4, optimizer=dict(type='AdamW', weight_decay=0.05))
randomness = dict(seed=0)
resume = False
runner_type = 'WeakRunner'
test_cfg = None
test_dataloader = None
test_evaluator = None
test_pipeline = [
    dict(max_aspect=None, type='LoadPhoto'),
    dict(cell=16, long_side=96, type='ResizeToGrid'),
    dict(max_proposals=1000, method='edge-boxes', type='ProposalLoader'),
    dict(
        meta_keys=(
            'ori_shape',
            'img_shape',
            'scale_factor',
            'flip',
            'flip_direction',
            'original_rgb',
            'img_id',
            'img_path',
            'tags',
            'true_mask',
        ),
        type='PackDetInputs'),
]
train_cfg = dict(max_epochs=4, type='EpochBasedTrainLoop', val_interval=9)
train_dataloader = dict(
    batch_size=1,
    dataset=dict(
        data_root='run/train.json',
        images='run',
        metainfo=dict(classes=(
            'dots',
            'rings',
        )),
        pipeline=[
            dict(max_aspect=None, type='LoadPhoto'),
            dict(cell=16, long_side=96, type='ResizeToGrid'),
            dict(
                max_proposals=1000, method='edge-boxes',
                type='ProposalLoader'),
            dict(
                meta_keys=(
                    'img_path',
                    'img_shape',
                    'img',
                    'tags',
                ),
                type='PackDetInputs'),
        ],
        segmentation=False,
        type='TaggedDataset'),
    num_workers=0,
    persistent_workers=False,
    sampler=dict(shuffle=True, type='DefaultSampler'))
train_pipeline = [
    dict(max_aspect=None, type='LoadPhoto'),
    dict(cell=16, long_side=96, type='ResizeToGrid'),
    dict(max_proposals=1000, method='edge-boxes', type='ProposalLoader'),
    dict(
        meta_keys=(
            'img_path',
            'img_shape',
            'img',
            'tags',
        ),
        type='PackDetInputs'),
]
val_cfg = None
val_dataloader = None
val_evaluator = None
vis_backends = [
    dict(_scope_='mmdet', type='LocalVisBackend'),
]
visualizer = dict(
    _scope_='mmdet',
    name='visualizer',
    type='DetLocalVisualizer',
    vis_backends=[
        dict(type='LocalVisBackend'),
    ])
work_dir = 'work_dirs/run'
