# The default recipe: the no-prior recipe with a foreground prior, class maps from three depths of
# the backbone, and seeds that separate adjacent instances.
_base_ = ["fast_vit-s_no-prior_voc07.py"]

# The backbone outputs blocks 5, 9 and 12, and then the foreground prior.
_features = dict(in_index=[0, 1, 2], in_channels=[384, 384, 384])
model = dict(
    backbone=dict(type="ForegroundViT", out_indices=[4, 8, 11]),
    neck=dict(in_channels=[*_features["in_channels"], None]),
    mask_head=dict(
        _features,
        edge_side=192,
        tag_head=dict(
            _delete_=True, type="PriorTagHead", in_channels=384, in_index=[0, 1, 2], r=[1, 1, 1]
        ),
        masker=dict(in_channels=None, similar_in=[0, 1, 2], threshold=0.45),
    ),
    split_instances=True,
    mask_proposals=100,
    roi_head=dict(neck=_features),
)

custom_hooks = [
    dict(
        type="StageHook",
        stages=[
            dict(train=["masks.tag_head"], epochs=2, lr=3e-3),
            dict(train=["masks.student"], epochs=2, lr=2e-3),
            dict(train=["roi_head"], epochs=4, lr=1e-3),
        ],
    )
]
train_cfg = dict(max_epochs=8, val_interval=8)
