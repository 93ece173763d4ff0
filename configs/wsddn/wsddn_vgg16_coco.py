# Trains on the tags of COCO train2017, and evaluates on the boxes of val2017.
_base_ = ["wsddn_vgg16_voc07.py"]

model = dict(roi_head=dict(num_classes=80))

_coco = dict(_delete_=True, type="COCOTagDataset", data_root="data/coco")
train_dataloader = dict(dataset=dict(_coco, split="train2017", pipeline=_base_.train_pipeline))
val_dataloader = dict(
    dataset=dict(_coco, split="val2017", test_mode=True, pipeline=_base_.test_pipeline)
)
test_dataloader = val_dataloader
val_evaluator = [dict(type="COCOBoxMetric"), dict(type="CorLocMetric")]
test_evaluator = val_evaluator

train_cfg = dict(max_epochs=8, val_interval=8)
param_scheduler = [dict(type="MultiStepLR", milestones=[6], gamma=0.1)]
