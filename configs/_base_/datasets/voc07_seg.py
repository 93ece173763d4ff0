# Trains on the tags of VOC 2007 trainval, and evaluates on the masks of its test split.
# Each method's config adds the pipelines.
_voc07 = dict(type="VOCTagDataset", data_root="data/VOCdevkit", year=2007, segmentation=True)

train_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(_voc07, split="trainval"),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(_voc07, split="Segmentation/test", test_mode=True),
)
test_dataloader = val_dataloader

val_evaluator = dict(type="IoUMetric")
test_evaluator = val_evaluator
