# The 'accurate' recipe: ViT-S and ViT-B backbones, each with a tag head and an RoI head. The
# student reads the ViT-B features, and is supervised by the pseudo-masks from both backbones.
_base_ = ["fast_vit-s_no-prior_voc07.py"]

_backbones = [
    dict(model_name=f"vit_{size}_patch14_reg4_dinov2.lvd142m", out_indices=[8, 11])
    for size in ("small", "base")
]
_vit_s_inputs = dict(in_index=[0, 1], in_channels=[384, 384])
_vit_b_inputs = dict(in_index=[2, 3], in_channels=[768, 768])

# With a higher r, ViT-B localizes only a part of a frequent class, such as a person's face.
_tag_head = dict(_base_.model.mask_head.tag_head, pooling=dict(type="LSEPool", r=0.5))
_tag_heads = [
    dict(_tag_head, in_index=index, in_channels=num_channels, channels=num_channels)
    for index, num_channels in ((1, 384), (3, 768))
]
_roi_head = dict(_base_.model.roi_head, rescored=200)
_roi_heads = [
    dict(
        _roi_head,
        neck=dict(inputs, type="Project", out_channels=num_channels),
        region_mlp=dict(
            _roi_head["region_mlp"], in_features=num_channels * 6 * 6, out_features=width
        ),
    )
    for inputs, num_channels, width in ((_vit_s_inputs, 48, 256), (_vit_b_inputs, 64, 384))
]
model = dict(
    backbone=dict(_delete_=True, type="FrozenTimmTrunks", trunks=_backbones, cache_gb=30),
    neck=dict(in_channels=_vit_s_inputs["in_channels"] + _vit_b_inputs["in_channels"]),
    mask_head=dict(
        _vit_b_inputs,
        tag_head=dict(_delete_=True, type="TagHeadMean", heads=_tag_heads),
        masker=dict(similar_in=[1, 3], steps=6, threshold=0.53),
    ),
    roi_head=dict(_delete_=True, type="RoIHeadEnsemble", num_classes=20, heads=_roi_heads),
    test_cfg=dict(rcnn=dict(nms=dict(sigma=0.3))),
)

# Testing uses twice as many proposals as training.
test_pipeline, tta_pipeline = _base_.test_pipeline, _base_.tta_pipeline
test_pipeline[3].max_proposals = tta_pipeline[-1].transforms[2][0].max_proposals = 2000
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
