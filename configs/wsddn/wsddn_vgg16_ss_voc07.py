# Selective Search instead of Edge Boxes. Its scores are only ranks, so box-score scaling is off.
_base_ = ["wsddn_vgg16_voc07.py"]

model = dict(roi_head=dict(box_score_gain=0.0))

_load_proposals = dict(type="ProposalLoader", method="selective-search", min_size=20)
train_pipeline, test_pipeline, tta_pipeline = (
    _base_.train_pipeline,
    _base_.test_pipeline,
    _base_.tta_pipeline,
)
train_pipeline[-2] = test_pipeline[-3] = _load_proposals
tta_pipeline[-1]["transforms"][-3] = [_load_proposals]

train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
