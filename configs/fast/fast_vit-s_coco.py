# Trains on the tags of COCO train2017, and evaluates on the boxes of val2017. The features of all
# the images take 180 GB; those that exceed model.backbone.cache_gb are recomputed in each epoch.
_base_ = ["fast_vit-s_voc07.py"]

model = dict(roi_head=dict(num_classes=80))

_coco = dict(_delete_=True, type="COCOTagDataset", data_root="data/coco")
train_dataloader = dict(dataset=dict(_coco, split="train2017", pipeline=_base_.train_pipeline))
val_dataloader = dict(
    dataset=dict(_coco, split="val2017", test_mode=True, pipeline=_base_.test_pipeline)
)
test_dataloader = val_dataloader
val_evaluator = [dict(type="COCOBoxMetric"), dict(type="CorLocMetric")]
test_evaluator = val_evaluator

custom_hooks = [
    dict(
        type="StageHook", stages=[dict(stage, epochs=1) for stage in _base_.custom_hooks[0].stages]
    )
]
train_cfg = dict(max_epochs=3, val_interval=3)
