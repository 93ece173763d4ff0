# Trains on the tags of VOC 2012 train, and evaluates on its val split. AP is the area under the
# precision-recall curve.
_base_ = ["wsddn_vgg16_voc07.py"]

train_dataloader = dict(dataset=dict(year=2012, split="train"))
val_dataloader = dict(dataset=dict(year=2012, split="val"))
test_dataloader = val_dataloader
val_evaluator = [dict(type="VOCBoxMetric", eval_mode="area"), *_base_.val_evaluator[1:]]
test_evaluator = val_evaluator
